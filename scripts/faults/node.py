"""One `covey serve` process on its own host."""

import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .client import PASSWORD, Client
from .expect import Failure, Tree, digest, eventually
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
    process: subprocess.Popen[bytes] = field(init=False)

    @property
    def name(self) -> str:
        return self.host.name

    @property
    def drive(self) -> Client:
        return Client(self.name, f"{self.host.address}:{PORT}")

    def start(self, *flags: str) -> None:
        """Returns once the node serves."""
        command = [*self.host.enter(), str(self.covey), "--json", "serve", f"--data={self.data}", *flags]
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

    def command(self, *arguments: str) -> str:
        return run(self.covey, "--data", self.data, *arguments)

    def plain_files(self) -> Tree:
        """The files on the volume, as someone without Covey would find them."""
        return {path: sha256 for path, sha256 in self.all_files().items() if not path.startswith("/.covey/")}

    def all_files(self) -> Tree:
        """The files on the volume, Covey's own among them."""
        if not self.volume:
            return {}
        try:
            files = [path for path in self.volume.rglob("*") if path.is_file()]
            return {f"/{path.relative_to(self.volume)}": digest(path.read_bytes()) for path in files}
        except FileNotFoundError as error:
            raise Failure(f"the volume of {self.name} is still changing: {error}") from None
