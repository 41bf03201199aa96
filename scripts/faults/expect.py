"""Checks, and waiting for them to pass."""

import hashlib
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

PATIENCE_SECONDS = 60

T = TypeVar("T")

Tree = dict[str, str]
"""The SHA-256 of each file, by its path."""


class Failure(Exception):
    """Something is not as it should be, or not yet."""


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise Failure(otherwise)


def expect_equal(what: str, got: T, expected: T) -> None:
    expect(got == expected, f"{what}: expected {expected!r}, got {got!r}")


def expect_tree(what: str, got: Tree, expected: Tree) -> None:
    lines = [
        f"\n  {path}: expected {expected.get(path, 'nothing'):.12}, got {got.get(path, 'nothing'):.12}"
        for path in sorted(got.keys() | expected.keys())
        if got.get(path) != expected.get(path)
    ]
    expect(not lines, f"{what}: {len(lines)} files differ{''.join(lines[:20])}")


def eventually(check: Callable[[], T]) -> T:
    """Repeats a check until it raises no `Failure`."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            return check()
        except Failure:
            time.sleep(0.1)
    return check()


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def tree_of(files: Mapping[str, bytes]) -> Tree:
    return {path: digest(content) for path, content in files.items()}
