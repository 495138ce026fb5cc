"""A scheduler and workers on this machine, which listen only on loopback."""

import logging
import signal
import sys
import threading

import dask
from distributed import LocalCluster

LOOPBACK = "127.0.0.1"
# Dask's watching of itself would take a few percent of each core from the compilers.
QUIET = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.system-monitor.gil.enabled": False,
}


def main(port: int, workers: int, threads: int) -> None:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: stop.set())
    dask.config.set(QUIET)
    try:
        cluster = LocalCluster(
            host=LOOPBACK,
            scheduler_port=port,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},
            n_workers=workers,
            threads_per_worker=threads,
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        )
    except RuntimeError as error:
        sys.exit(f"error: cannot start a cluster on port {port}: {error.__cause__ or error}")
    with cluster:
        print(cluster.scheduler_address, flush=True)
        print("Pass that address to --cluster. Ctrl-C stops the cluster.", file=sys.stderr)
        stop.wait()
