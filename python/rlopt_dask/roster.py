"""Keeps track of which of the cluster's workers may compile for this trainer."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from distributed import Client

from rlopt_dask import worker
from rlopt_dask.worker import Session

POLL_SECONDS = 0.5
# How long the scheduler may be silent, and how long a run waits for a worker.
SILENCE_SECONDS, VACANCY_SECONDS = 60, 30 * 60
# While there are only refused workers, how long others have to appear.
REFUSED_SECONDS = 5


class Broken(Exception):
    """Why the cluster is of no more use."""


@dataclass
class Member:
    name: str
    threads: int
    is_admitted: bool = False
    refusal: str | None = None


class Roster:
    def __init__(self, client: Client, session: Session, tell: Callable[..., None]) -> None:
        self.client, self.session, self.tell = client, session, tell
        self.members: dict[str, Member] = {}
        # For each worker, the tasks that it still runs though another has finished them.
        self.overdue = Counter[str]()
        self.is_staffed = asyncio.Event()

    def admitted(self) -> set[str]:
        return {address for address, member in self.members.items() if member.is_admitted}

    def idle(self, running: dict[str, list[str]]) -> set[str]:
        """Those with a thread to spare, given each one's tasks."""
        usable = self.admitted() - set(+self.overdue)
        return {it for it in usable if len(running.get(it, [])) < self.members[it].threads}

    def preferred(self, avoided: set[str]) -> list[str] | None:
        """Where a task should go. None if any worker will do."""
        admitted = self.admitted()
        best = admitted - avoided - set(+self.overdue) or admitted
        return None if len(best) == len(self.members) else sorted(best)

    def refuse(self, address: str, cause: str) -> None:
        member = self.members.get(address)
        if member and member.refusal is None:
            member.is_admitted, member.refusal = False, f"the worker {member.name}: {cause}"
            self.tell(type="note", text=f"warning: refused {member.refusal}")
            self.announce()

    def announce(self) -> None:
        slots = sum(self.members[address].threads for address in self.admitted())
        self.tell(type="slots", count=slots)
        if slots:
            self.is_staffed.set()
        else:
            self.is_staffed.clear()

    async def admit(self, address: str, member: Member) -> None:
        try:
            answers = await self.client.run(worker.admit, self.session, workers=[address])
        except Exception as error:  # noqa: BLE001
            # One that has just left is no news.
            await asyncio.sleep(4 * POLL_SECONDS)
            return self.refuse(address, f"it does not run the bridge: {error!r}")
        name, refusal = answers[address]
        member.name = name if name == address else f"{name} ({address})"
        if refusal:
            return self.refuse(address, refusal)
        member.is_admitted = member.refusal is None
        self.announce()

    async def threads(self) -> dict[str, int]:
        try:
            found: dict[str, int] = await asyncio.wait_for(self.client.nthreads(), SILENCE_SECONDS)
        except Exception as error:
            raise Broken("the scheduler is lost") from error
        return found

    async def watch(self, group: asyncio.TaskGroup) -> None:
        """Ends only by raising."""
        staffed_at, has_said = time.monotonic(), False
        while True:
            threads = await self.threads()
            for address in self.members.keys() - threads.keys():
                if (lost := self.members.pop(address)).is_admitted:
                    self.tell(type="note", text=f"note: the worker {lost.name} has left")
                    self.announce()
            for address in threads.keys() - self.members.keys():
                self.members[address] = Member(address, threads[address])
                group.create_task(self.admit(address, self.members[address]))

            refusals = [member.refusal for member in self.members.values()]
            if self.is_staffed.is_set():
                staffed_at, has_said = time.monotonic(), False
            elif not refusals and not has_said:
                self.tell(type="note", text="Waiting for a worker to join the cluster.")
                has_said = True
            vacant = time.monotonic() - staffed_at
            if refusals and all(refusals) and vacant > REFUSED_SECONDS:
                raise Broken(f"every worker is refused, such as {refusals[0]}")
            if vacant > VACANCY_SECONDS:
                raise Broken(f"it has had no worker for {VACANCY_SECONDS // 60} minutes")
            await asyncio.sleep(POLL_SECONDS)
