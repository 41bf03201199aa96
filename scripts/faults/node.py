"""One `covey serve` process on its own host."""

import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .client import PASSWORD, Client
from .expect import Failure, Tree, digest, eventually, expect
from .network import Host
from .system import run

PORT = 8080


@dataclass
class Node:
    covey: Path
    host: Host
    log: Path
    data: Path
    volume: Path | None
    timing: Mapping[str, str]
    environment: dict[str, str]
    flags: list[str]
    process: subprocess.Popen[bytes] = field(init=False)

    @property
    def name(self) -> str:
        return self.host.name

    @property
    def drive(self) -> Client:
        return Client(self.name, f"{self.host.address}:{PORT}")

    def start(self, *flags: str) -> None:
        """Returns once the node serves."""
        command = [*self.host.enter(), str(self.covey), "--json", "serve", f"--data={self.data}"]
        command += [*self.flags, *flags]
        command += [f"--hostname={self.name}", f"--host={self.host.address}", f"--port={PORT}"]
        command += [f"--volume={self.volume}"] if self.volume else []
        command += [f"--timing={name}={span}" for name, span in self.timing.items()]
        environment = {"PATH": os.environ["PATH"], "COVEY_ADMIN_PASSWORD": PASSWORD, **self.environment}
        with self.log.open("a") as log:
            self.process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=log)
        if not (self.process.stdout and self.process.stdout.readline()):
            raise Failure(f"{self.name} did not start: it ended with {self.process.wait()}")
        eventually(self.drive.status)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def route_to(self, other: "Node") -> str:
        """How a call to the other node travels, with a relay's name for its id."""
        ids = {node["name"]: node["id"] for node in self.drive.call("GET", "nodes")}
        probe = self.drive.call("POST", f"nodes/{ids[other.name]}/probe")
        expect(not probe["error"], f"{self.name} cannot call {other.name}: {probe['error']}")
        return " ".join(next((name for name in ids if ids[name] == it), it) for it in probe["route"].split())

    def command(self, *arguments: str) -> str:
        return run(self.covey, "--data", self.data, *arguments)

    def plain_files(self, *, and_own: bool = False) -> Tree:
        """The files on the volume, as someone without Covey would find them. `and_own` adds `.covey`."""
        if not self.volume:
            return {}
        try:
            files = {f"/{file.relative_to(self.volume)}": file for file in self.volume.rglob("*")}
            return {
                path: digest(file.read_bytes())
                for path, file in files.items()
                if (and_own or not path.startswith("/.covey/")) and file.is_file()
            }
        except FileNotFoundError as error:
            raise Failure(f"the volume of {self.name} is still changing: {error}") from None
