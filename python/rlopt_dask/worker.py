"""Runs in a Dask worker, and hands its tasks to a long-lived `rlopt worker`."""

import asyncio
import itertools
import os
import subprocess
import tempfile
import threading
from concurrent.futures import Future
from typing import NamedTuple

from distributed import Worker, get_worker

from rlopt_dask import wire

# The events by which workers ask trainers for files.
TOPIC = "rlopt-files"


class Session(NamedTuple):
    """A trainer, the version of its clang if any, and what a worker must say to serve it."""

    name: str
    clang: str
    identity: str


class Refusal(Exception):
    """A worker that cannot serve a session: its address, and why."""


class Fault(Exception):
    """A worker's own failure at a task: its address, and the cause."""


class Process:
    """An `rlopt worker`, which all threads of a Dask worker share."""

    def __init__(self, worker: Worker, clang: str) -> None:
        self.worker, self.lock, self.ids = worker, threading.Lock(), itertools.count()
        self.tasks: dict[int, tuple[Session, Future[bytes]]] = {}
        self.has_ended = False
        command = [os.environ.get("RLOPT_COMMAND") or "rlopt", "worker", f"--prefer={clang}"]
        with tempfile.TemporaryFile(dir=worker.local_directory) as errors:
            self.child = subprocess.Popen(
                [*command, f"--folder={worker.local_directory}"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
            )
            assert self.child.stdin and self.child.stdout
            self.requests, self.replies = self.child.stdin, self.child.stdout
            ready = wire.receive(self.replies)
            if ready is None:
                self.child.wait()
                errors.seek(0)
                raise OSError(errors.read().decode(errors="replace").strip())
        self.identity: str = ready["identity"]
        threading.Thread(target=self.listen, daemon=True).start()

    def send(self, **message: object) -> None:
        with self.lock:
            wire.send(self.requests, **message)

    def run(self, session: Session, task: bytes) -> bytes:
        number, outcome = next(self.ids), Future[bytes]()
        self.tasks[number] = session, outcome
        try:
            if self.has_ended:
                raise OSError("its rlopt has ended")
            self.send(type="run", id=number, task=task)
            return outcome.result()
        finally:
            del self.tasks[number]

    def listen(self) -> None:
        while message := wire.receive(self.replies):
            if message["type"] == "want":
                asked = sorted({session.name for session, _ in list(self.tasks.values())})
                want = {"sessions": asked, "worker": self.worker.address, "hash": message["hash"]}
                self.worker.log_event(TOPIC, want)
            elif message["type"] == "done":
                self.tasks[message["id"]][1].set_result(message["outcome"])
            else:
                self.tasks[message["id"]][1].set_exception(OSError(message["cause"]))
        self.has_ended = True
        status = self.child.wait()
        for _, outcome in list(self.tasks.values()):
            if not outcome.done():
                outcome.set_exception(OSError(f"its rlopt has ended with status {status}"))


_processes: dict[tuple[str, str], Process] = {}
_starting = threading.Lock()


def process(worker: Worker, session: Session) -> Process:
    """The worker's process for the session's compiler, which is started again if it has ended."""
    key = worker.address, session.clang
    with _starting:
        if key not in _processes or _processes[key].has_ended:
            try:
                _processes[key] = Process(worker, session.clang)
            except OSError as error:
                raise Refusal(worker.address, f"it cannot run `rlopt worker`: {error}") from None
        found = _processes[key]
    if found.identity != session.identity:
        raise Refusal(worker.address, f"it has {found.identity}, not {session.identity}")
    return found


async def admit(session: Session, dask_worker: Worker) -> tuple[str, str | None]:
    """The worker's name, and why it cannot serve, if so."""
    try:
        await asyncio.to_thread(process, dask_worker, session)
    except Refusal as refusal:
        return str(dask_worker.name), refusal.args[1]
    return str(dask_worker.name), None


async def deliver(session: Session, file: wire.Message, dask_worker: Worker) -> None:
    await asyncio.to_thread(lambda: process(dask_worker, session).send(**file))


def execute(session: Session, task: bytes) -> bytes:
    """A Dask task."""
    worker = get_worker()
    try:
        return process(worker, session).run(session, task)
    except OSError as error:
        raise Fault(worker.address, str(error)) from None
