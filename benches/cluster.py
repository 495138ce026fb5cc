"""Times training on a local cluster against local workers, a task's cost, and a large corpus.

Usage: cluster.py CORPUS
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from distributed import Client

ROUNDS, ITERATIONS, MIN_SHARE = 2, 20, 0.85
MANY, TASKS = 30_000, 1000


def run(*command: str | Path) -> tuple[float, int]:
    """Its wall-clock time and its peak memory in MiB."""
    start = time.monotonic()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    assert child.stderr
    errors = child.stderr.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(errors.decode())
    return time.monotonic() - start, usage.ru_maxrss >> 10


def copies(corpus: Path, module: str, count: int, folder: Path) -> Path:
    """A corpus of links to one module."""
    folder.mkdir()
    names = [f"m{index}" for index in range(count)]
    for name in names:
        for ending in ("bc", "cmd"):
            (folder / f"{name}.{ending}").symlink_to(corpus / f"{module}.{ending}")
    (folder / "corpus_description.json").write_text(json.dumps({"modules": names}))
    return folder


def throughput(corpus: Path, address: str, work: Path) -> float:
    """The cluster's share of local throughput. The two take turns, on the same seed."""
    times = [0.0, 0.0]
    for turn in range(2 * ROUNDS):
        where = ["--cluster", address] if turn % 2 else []
        settings = ["--from=heuristic", f"--set=iterations={ITERATIONS}", *where]
        times[turn % 2] += run("trainer", "train", corpus, f"--run={work}/{turn}", *settings)[0]
    print(
        f"training takes {times[0] / ROUNDS:.1f} s here, {times[1] / ROUNDS:.1f} s on the cluster"
    )
    return times[0] / times[1]


def task_costs(corpus: Path, address: str, scheduler: psutil.Process, work: Path) -> None:
    """Each process's CPU time over the middle of a survey, for each module of it."""
    command = ["trainer", "train", str(corpus), f"--run={work}/tasks", f"--cluster={address}"]
    trainer = psutil.Popen([*command, "--algo=bc"], stdout=subprocess.DEVNULL)
    with Client(address) as client:

        def await_tasks(count: int) -> int:
            while True:
                found = int(client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks))
                if found >= count:
                    return found
                if trainer.poll() is not None:
                    sys.exit("the trainer has ended early")
                time.sleep(1)

        first = await_tasks(await_tasks(0) + TASKS // 10)
        processes = {"trainer": trainer, "bridge": trainer.children()[0], "scheduler": scheduler}
        before = {name: sum(it.cpu_times()[:2]) for name, it in processes.items()}
        tasks = await_tasks(first + TASKS // 2) - first
        for name, process in processes.items():
            spent = sum(process.cpu_times()[:2]) - before[name]
            print(f"{1000 * spent / tasks:.1f} ms a task in the {name}")
    trainer.terminate()
    trainer.wait()


def main() -> None:
    corpus = Path(sys.argv[1]).resolve()
    modules = json.loads((corpus / "corpus_description.json").read_text())["modules"]
    modules.sort(key=lambda name: (corpus / f"{name}.bc").stat().st_size)
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        for index, module in enumerate([modules[len(modules) // 4], modules[len(modules) // 2]]):
            large = copies(corpus, module, MANY, work / f"large{index}")
            settings = ["--algo=bc", "--set=survey=2", "--set=cloning.steps=1"]
            seconds, memory = run("trainer", "train", large, f"--run={large}/run", *settings)
            size = MANY * (corpus / f"{module}.bc").stat().st_size / 2**30
            print(f"{MANY} modules, {size:.1f} GiB: a run starts in {seconds:.1f} s, {memory} MiB")

        cluster = psutil.Popen(["rlopt", "cluster", "--port=0"], stdout=subprocess.PIPE, text=True)
        try:
            address = cluster.stdout.readline().strip()
            share = throughput(corpus, address, work)
            print(f"that is {share:.0%} of local throughput (target {MIN_SHARE:.0%})")
            typical = copies(corpus, modules[len(modules) // 2], TASKS, work / "typical")
            task_costs(typical, address, cluster, work)
        finally:
            cluster.terminate()
            cluster.wait()
    if share < MIN_SHARE:
        sys.exit("the target was missed")


if __name__ == "__main__":
    main()
