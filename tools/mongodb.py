"""A throwaway MongoDB on loopback, for ./run cluster and for tests. It runs in the "python" environment."""

from __future__ import annotations

import contextlib
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pymongo
from pymongo.errors import PyMongoError

from tools import environment
from tools.shell import StepError

_PATIENCE_SECONDS = 180

# Put before a command, it has the process killed when the thread that started it ends, however that happens.
ENDING_WITH_PARENT = ["setpriv", "--pdeathsig", "KILL"] if shutil.which("setpriv") else []


class Node:
    """One mongod or mongos. It keeps its port and its data when started again."""

    def __init__(self, folder: Path, program: str, *arguments: str | Path) -> None:
        folder.mkdir(parents=True)
        # Held, unlistening, for as long as the node exists, so that nothing else is given the port while it is down.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind(("127.0.0.1", 0))
        port = self._reservation.getsockname()[1]
        self.address = f"127.0.0.1:{port}"
        self.log = folder / "log"
        self.process: subprocess.Popen[bytes] | None = None
        self._command: list[str | Path] = [
            *(environment.ensure("mongodb").program(program), *arguments),
            *("--bind_ip", "127.0.0.1", "--port", str(port), "--nounixsocket", "--quiet", "--slowms", "5000"),
            *("--setParameter", "diagnosticDataCollectionEnabled=false"),
        ]
        if program == "mongod":
            self._command += ["--dbpath", folder, "--wiredTigerCacheSizeGB", "0.5", "--oplogSize", "500"]

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*ENDING_WITH_PARENT, *self._command], stdout=log, stderr=log, start_new_session=True
            )

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def kill(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    def close(self) -> None:
        self.kill()
        self._reservation.close()

    def connect(self, **options: Any) -> pymongo.MongoClient[dict[str, Any]]:
        return pymongo.MongoClient(self.address, directConnection=True, **options)

    def command(self, command: dict[str, Any]) -> dict[str, Any]:
        """Runs an administrative command, waiting for the node to start listening."""
        _wait_for(self._is_listening, f"MongoDB at {self.address} to start; see {self.log}")
        with self.connect() as client:
            return client.admin.command(command)

    def _is_listening(self) -> bool:
        if not self.running:
            raise StepError(f"MongoDB at {self.address} has ended:\n{self.log.read_text(errors='replace')[-3000:]}")
        with socket.socket() as probe:
            return probe.connect_ex(self._reservation.getsockname()) == 0


class ReplicaSet:
    def __init__(self, folder: Path, name: str, size: int, *arguments: str | Path) -> None:
        self.name = name
        self.members = [Node(folder / f"{name}-{i}", "mongod", "--replSet", name, *arguments) for i in range(size)]
        self.seed = f"{name}/{','.join(member.address for member in self.members)}"

    def initiate(self) -> None:
        for member in self.members:
            member.command({"ping": 1})
        members = [{"_id": i, "host": member.address} for i, member in enumerate(self.members)]
        # An election after 4 s of silence, where MongoDB would wait 10.
        settings = {"electionTimeoutMillis": 4000, "heartbeatIntervalMillis": 1000}
        self.members[0].command({"replSetInitiate": {"_id": self.name, "members": members, "settings": settings}})

    def primary(self) -> Node:
        """Waits until there is one."""

        def find() -> Node | None:
            return next((m for m in self.members if m.running and m.command({"hello": 1})["isWritablePrimary"]), None)

        found: Node = _wait_for(find, f"the replica set {self.name} to elect a primary")
        return found


class LocalMongoDb:
    """A sharded cluster with a shard of each of the sizes in `shards`; with none, a replica set of one member.

    `arguments` go to every process. Leaving the context kills all processes, so the data is of no use afterwards.
    """

    def __init__(self, folder: Path, shards: Sequence[int] = (), arguments: Sequence[str | Path] = ()) -> None:
        self.shards = [ReplicaSet(folder, f"shard{i}", n, "--shardsvr", *arguments) for i, n in enumerate(shards)]
        if shards:
            config = ReplicaSet(folder, "config", 1, "--configsvr", *arguments)
            self._sets = [*self.shards, config]
            self.entry = Node(folder / "mongos", "mongos", "--configdb", config.seed, *arguments)
        else:
            self._sets = [ReplicaSet(folder, "single", 1, *arguments)]
            self.entry = self._sets[0].members[0]
        self._members = [member for replicas in self._sets for member in replicas.members]
        self.nodes = self._members + ([self.entry] if shards else [])

    def uri(self, database: str = "outfeed") -> str:
        return f"mongodb://{self.entry.address}/{database}"

    def __enter__(self) -> LocalMongoDb:
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for node in self.nodes:
            node.close()

    def _start(self) -> None:
        for member in self._members:
            member.start()
        for replicas in self._sets:
            replicas.initiate()
        self._sets[-1].primary()
        if self.shards:
            self.entry.start()
        for shard in self.shards:
            shard.primary()
            self.entry.command({"addShard": shard.seed})


def _wait_for(condition: Callable[[], Any], what: str) -> Any:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(PyMongoError):
            if value := condition():
                return value
        time.sleep(0.1)
    raise StepError(f"Gave up waiting for {what}.")
