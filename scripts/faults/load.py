"""Clients that change the drive at random, and know what it may hold after a fault."""

import os
import random
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from threading import Event

from .client import Client
from .expect import Failure, Tree, digest, eventually, expect, expect_tree

WRITERS = 4

# From empty to several chunks.
SIZES = [0, 100, 100, 5_000, 5_000, 5_000, 70_000, 70_000, 300_000, 2_500_000]


@dataclass(frozen=True)
class Change:
    description: str
    send: Callable[[Client], None]
    after: Tree


class Writer:
    """Makes one change at a time in its own folder, so that only the last can be in doubt."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.files: Tree = {}
        self.in_doubt: Change | None = None
        self.acknowledged = 0
        self.contents: set[str] = set()
        self._numbers = count()

    def create(self) -> Change:
        return self._write(self._some_path())

    def overwrite(self) -> Change:
        return self._write(self._some_file())

    def rename(self) -> Change:
        """Sometimes onto another file."""
        source = self._some_file()
        target = f"{os.path.dirname(self._some_file())}/{self._some_name()}"
        return self.create() if source == target else self._move(source, target)

    def rename_folder(self) -> Change:
        return self._move(os.path.dirname(self._some_file()), f"{self.folder}/moved-{next(self._numbers)}")

    def delete(self) -> Change:
        path = self._some_file()
        after = {other: sha256 for other, sha256 in self.files.items() if other != path}
        return Change(f"delete {path}", lambda drive: drive.remove(path), after)

    def _write(self, path: str) -> Change:
        content = os.urandom(random.choice(SIZES))
        after = self.files | {path: digest(content)}
        return Change(f"write {path}", lambda drive: drive.put(path, content), after)

    def _move(self, source: str, target: str) -> Change:
        moved = [path for path in self.files if f"{path}/".startswith(f"{source}/")]
        after = {path: sha256 for path, sha256 in self.files.items() if path not in moved}
        after |= {target + path.removeprefix(source): self.files[path] for path in moved}
        return Change(f"move {source} to {target}", lambda drive: drive.move(source, target), after)

    def _some_file(self) -> str:
        return random.choice(list(self.files))

    def _some_name(self) -> str:
        """Few, so that names are used again after a delete or a rename."""
        return f"file-{random.randrange(6)}"

    def _some_path(self) -> str:
        return f"{self.folder}/folder-{random.randrange(3)}/{self._some_name()}"

    def work(self, drive: Client, kinds: "Kinds", fault: Event) -> None:
        while not fault.is_set():
            self.in_doubt = random.choice(kinds)(self) if self.files else self.create()
            try:
                self.in_doubt.send(drive)
            except Failure:
                if fault.is_set():
                    return
                raise
            self.files, self.in_doubt = self.in_doubt.after, None
            self.contents.update(self.files.values())
            self.acknowledged += 1

    def check(self, what: str, tree: Tree) -> Tree:
        """Returns its part of the tree, where the change in doubt must be whole or absent."""
        own = {path: sha256 for path, sha256 in tree.items() if path.startswith(f"{self.folder}/")}
        if not self.in_doubt:
            expect_tree(what, own, self.files)
        elif own != self.in_doubt.after:
            expect_tree(f"{what}, with '{self.in_doubt.description}' unanswered", own, self.files)
        return own


Kinds = Sequence[Callable[[Writer], Change]]

WRITES: Kinds = [Writer.create, Writer.overwrite]
ALL_KINDS: Kinds = [*WRITES, *WRITES, Writer.rename, Writer.rename, Writer.rename_folder, Writer.delete]


class Load:
    def __init__(self, kinds: Kinds) -> None:
        self._kinds = kinds
        self._writers = [Writer(f"/writer-{number}") for number in range(WRITERS)]

    def acknowledged(self) -> int:
        return sum(writer.acknowledged for writer in self._writers)

    def in_doubt(self) -> int:
        return sum(writer.in_doubt is not None for writer in self._writers)

    def contents(self) -> set[str]:
        """The digest of everything that was ever acknowledged."""
        return {sha256 for writer in self._writers for sha256 in writer.contents}

    @contextmanager
    def midway(self, drive: Client) -> Iterator[None]:
        """Runs the load for a while, and enters the block with changes still on their way."""
        fault, goal = Event(), self.acknowledged() + random.randrange(20, 100)
        with ThreadPoolExecutor(WRITERS) as pool:
            jobs = [pool.submit(writer.work, drive, self._kinds, fault) for writer in self._writers]
            try:
                eventually(
                    lambda: expect(
                        self.acknowledged() >= goal or any(job.done() for job in jobs), "the load is stuck"
                    )
                )
            finally:
                fault.set()
            yield
            for job in jobs:
                job.result()

    def check(self, what: str, tree: Tree) -> None:
        known = {path for writer in self._writers for path in writer.check(what, tree)}
        expect(known == tree.keys(), f"{what}: nobody wrote {tree.keys() - known}")

    def carry_on_from(self, tree: Tree) -> None:
        """Takes what became of the changes in doubt as final."""
        for writer in self._writers:
            writer.files, writer.in_doubt = writer.check("the drive", tree), None
