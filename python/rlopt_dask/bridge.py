"""Runs beside the trainer, and turns its requests into Dask tasks."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import signal
import sys
import tempfile
import threading
import time
import uuid
import zipfile
from collections import deque
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any, NoReturn

from distributed import Client, Future, KilledWorker

from rlopt_dask import wire, worker
from rlopt_dask.roster import SILENCE_SECONDS, Broken, Roster
from rlopt_dask.worker import Fault, Refusal, Session

CONNECT_SECONDS = 5
# How often a task may fail through a worker's fault.
ATTEMPTS = 4
# A task straggles after this many times the longest of the recent ones, and no sooner than that.
STRAGGLER_FACTOR, STRAGGLER_SECONDS, RECENT = 3, 5.0, 256


class Bridge:
    def __init__(self, client: Client, session: Session, roster: Roster) -> None:
        self.client, self.session, self.roster = client, session, roster
        self.tell = roster.tell
        self.group = asyncio.TaskGroup()
        self.recent: deque[float] = deque([STRAGGLER_SECONDS / STRAGGLER_FACTOR], RECENT)

    async def serve(self) -> None:
        """Ends only by raising."""
        self.client.subscribe_topic(worker.TOPIC, self.on_want)
        requests = read_requests()
        async with self.group:
            self.group.create_task(self.roster.watch(self.group))
            while request := await requests.get():
                self.group.create_task(
                    self.run(request) if request["type"] == "run" else self.deliver(request)
                )
            raise Broken("the trainer has ended")

    def on_want(self, event: tuple[float, dict[str, Any]]) -> None:
        want = event[1]
        if self.session.name in want["sessions"]:
            self.tell(type="want", worker=want["worker"], hash=want["hash"])

    async def deliver(self, file: wire.Message) -> None:
        # The tasks of a worker that has left go to another, which asks for itself.
        with contextlib.suppress(Exception):
            await self.client.run(worker.deliver, self.session, file, workers=[file["worker"]])

    async def run(self, request: wire.Message) -> None:
        """Dask itself retries the tasks of a lost worker. This retries those of a faulty one."""
        faults: list[str] = []
        avoided: set[str] = set()
        while len(faults) < ATTEMPTS:
            await self.roster.is_staffed.wait()
            try:
                outcome = await self.race(request["task"], avoided)
            except Refusal as refusal:
                self.roster.refuse(*refusal.args)
            except Fault as fault:
                avoided.add(fault.args[0])
                faults.append("the worker {}: {}".format(*fault.args))
            except KilledWorker:
                faults.append("its workers died")
            else:
                return self.tell(type="done", id=request["id"], outcome=outcome)
        raise Broken(f"a task has failed {ATTEMPTS} times, last because {faults[-1]}")

    def submit(self, task: bytes, avoided: set[str]) -> tuple[Future[bytes], asyncio.Future[bytes]]:
        workers = self.roster.preferred(avoided)
        future = self.client.submit(
            worker.execute,
            self.session,
            task,
            key=f"rlopt-{uuid.uuid4().hex}",
            workers=workers,
            allow_other_workers=workers is not None,
        )
        return future, asyncio.ensure_future(future)

    async def race(self, task: bytes, avoided: set[str]) -> bytes:
        """A straggler gets a rival on an idle worker. They agree, so the first one counts."""
        started = time.monotonic()
        patience = max(STRAGGLER_SECONDS, STRAGGLER_FACTOR * max(self.recent))
        future, first = self.submit(task, avoided)
        while not (await asyncio.wait([first], timeout=patience))[0]:
            running = await self.client.processing()
            slow = {address for address, keys in running.items() if future.key in keys}
            if slow and self.roster.idle(running) - slow:
                started = time.monotonic()
                _, rival = self.submit(task, avoided | slow)
                await asyncio.wait([first, rival], return_when=asyncio.FIRST_COMPLETED)
                if first.done():
                    self.group.create_task(self.outlast(rival, set()))
                else:
                    self.group.create_task(self.outlast(first, slow))
                    first = rival
                break
        outcome = await first
        self.recent.append(time.monotonic() - started)
        return outcome

    async def outlast(self, loser: asyncio.Future[bytes], slow: set[str]) -> None:
        """Dask cannot interrupt a task, so a straggler's worker gets no others until it ends."""
        self.roster.overdue.update(slow)
        with contextlib.suppress(Exception):
            await loser
        self.roster.overdue.subtract(slow)


def read_requests() -> asyncio.Queue[wire.Message | None]:
    """A thread reads them at all times, so that neither end can block the other."""
    loop, requests = asyncio.get_running_loop(), asyncio.Queue[wire.Message | None]()

    def read() -> None:
        while request := wire.receive(sys.stdin.buffer):
            loop.call_soon_threadsafe(requests.put_nowait, request)
        loop.call_soon_threadsafe(requests.put_nowait, None)

    threading.Thread(target=read, daemon=True).start()
    return requests


async def connect(address: str) -> Client:
    """Also gives this package to the scheduler, and through it to all workers, now and later."""
    try:
        client = Client(address, asynchronous=True, timeout=CONNECT_SECONDS, set_as_default=False)
        await asyncio.wait_for(client, CONNECT_SECONDS + 1)
    except Exception as error:
        cause = str(error.__cause__ or error).rpartition(">: ")[2] or "no answer"
        raise Broken(f"cannot reach its scheduler: {cause}") from error
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "rlopt_dask.zip")
        with zipfile.ZipFile(archive, "w") as package:
            for module in Path(__file__).parent.glob("*.py"):
                package.write(module, f"rlopt_dask/{module.name}")
        await asyncio.wait_for(client.upload_file(str(archive)), SILENCE_SECONDS)
    return client


async def bridge(address: str, session: Session) -> NoReturn:
    replies = os.fdopen(os.dup(1), "wb")
    # Whatever a library prints must not land among the replies.
    os.dup2(2, 1)

    def tell(**message: object) -> None:
        with contextlib.suppress(BrokenPipeError):
            wire.send(replies, **message)

    try:
        client = await connect(address)
        await Bridge(client, session, Roster(client, session, tell)).serve()
    except BaseException as error:  # noqa: BLE001
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        cause = str(error) if isinstance(error, Broken) else f"Dask has failed: {error!r}"
        if isinstance(error, OSError | CancelledError):
            cause = f"the scheduler is lost: {error!r}"
        tell(type="broken", id=None, cause=cause)
    # The scheduler drops the tasks of a client that is gone. Closing in order could wait on it.
    os._exit(0)


def main(address: str, clang: str, identity: str) -> None:
    # The trainer reports what matters, and its end is the end of this process.
    logging.disable(logging.CRITICAL)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    asyncio.run(bridge(address, Session(uuid.uuid4().hex, clang, identity)))
