"""What a scenario starts with: a folder, a network, and a way to make a cluster."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from .expect import Tree, eventually, expect, expect_equal, expect_tree
from .network import Host, Network
from .node import Node

QUICK = {
    "heartbeat": "500ms",
    "online_window": "3s",
    "offline_window": "6s",
    "connect_timeout": "2s",
    "request_timeout": "15s",
    "lease": "3s",
    "lease_renew": "1s",
    "plan": "1s",
    "settle": "200ms",
    "volume_refresh": "1s",
}


class Lab:
    def __init__(self, folder: Path, covey: Path) -> None:
        self.folder = folder
        self.covey = covey
        self._nodes: list[Node] = []
        self.network = Network()

    def node(
        self,
        name: str,
        *,
        data_on: Path | None = None,
        volume_on: Path | None = None,
        gateway: bool = False,
        timing: Mapping[str, str] = QUICK,
        environment: Mapping[str, str] = {},
        flags: Sequence[str] = (),
        host: Host | None = None,
    ) -> Node:
        """Starts a node, which founds the cluster or joins it. A gateway has no volume."""
        volume = None if gateway else (volume_on or self.folder) / f"volume-{name}"
        if volume:
            volume.mkdir()
        data = (data_on or self.folder) / f"data-{name}"
        host, log = host or self.network.add_host(name), self.folder / f"{name}.log"
        node = Node(self.covey, host, log, data, volume, timing, dict(environment), list(flags))
        node.start(*([f"--join={self._nodes[0].command('token').strip()}"] if self._nodes else []))
        self._nodes.append(node)
        self.converge()
        return node

    def hidden_node(
        self, name: str, timing: Mapping[str, str] = QUICK, environment: Mapping[str, str] = {}
    ) -> Node:
        """Starts a node that has no URL, on a host that no other can connect to."""
        host = self.network.add_host(name)
        host.refuse_connections()
        return self.node(name, host=host, flags=["--no-url"], timing=timing, environment=environment)

    def converge(self) -> None:
        """Waits until all nodes see each other and every volume, and hold the same rows."""
        eventually(self._check_agreement)

    def _check_agreement(self) -> None:
        volumes = sum(node.volume is not None for node in self._nodes)
        digests = set()
        for node in self._nodes:
            status = node.drive.status()
            # A busy machine makes its node "degraded".
            present = [peer for peer in status["nodes"] if peer["state"] in ("online", "degraded")]
            expect_equal(f"nodes that {node.name} sees", len(present), len(self._nodes))
            usable = [volume for volume in status["volumes"] if volume["capacity"] and not volume["missing"]]
            expect_equal(f"volumes that {node.name} sees", len(usable), volumes)
            digests.add(status["index"]["digest"])
        expect(len(digests) == 1, f"the indexes differ: {digests}")

    def expect_everywhere(self, tree: Tree) -> None:
        """Waits until the nodes agree, and then every one must serve exactly these files."""
        self.converge()
        for node in self._nodes:
            expect_tree(f"the drive through {node.name}", node.drive.tree(), tree)

    def expect_mirrored(self, tree: Tree) -> None:
        """Waits until every volume has exactly these plain files."""
        eventually(lambda: self._check_volumes(tree))

    def _check_volumes(self, tree: Tree) -> None:
        for node in self._nodes:
            if node.volume:
                expect_tree(f"the volume of {node.name}", node.plain_files(), tree)
