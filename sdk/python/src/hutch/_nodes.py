"""What the operator sees of the nodes."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from ._models import _optional_time, _time
from ._wire import Message


@dataclass(frozen=True)
class NodeStatus:
    """What a node says of itself."""

    version: str | None
    """Of Hutch. None if that is too old to say."""
    runtime: str
    tier: str
    cpus: int
    memory_mib: int
    max_sandboxes: int
    committed_vcpu: int
    committed_memory_mib: int
    short_of_memory: bool
    short_of_disk: bool
    cores: int
    """Zero unless it pins CPUs."""
    free_cores: int

    @classmethod
    def _parse(cls, m: Message) -> NodeStatus:
        return cls(
            version=m["version"] or None,
            runtime=m["runtime"],
            tier=m["tier"],
            cpus=m["cpus"],
            memory_mib=m["memoryMib"],
            max_sandboxes=m["maxSandboxes"],
            committed_vcpu=int(m["committedVcpu"]),
            committed_memory_mib=int(m["committedMemoryMib"]),
            short_of_memory=m["shortOfMemory"],
            short_of_disk=m["shortOfDisk"],
            cores=m["cores"],
            free_cores=m["freeCores"],
        )


@dataclass(frozen=True)
class StuckSandbox:
    """One that a drain could not move at its last try."""

    sandbox_id: str
    org_id: str
    reason: str


@dataclass(frozen=True)
class Drain:
    """How far a node's drain has come."""

    started_at: datetime
    allow_restart: bool
    done: bool
    """Nothing is left that needs the node."""
    sandboxes_left: int
    snapshots_left: int
    stuck: int
    stuck_sandboxes: list[StuckSandbox]
    """The first 100. A list of nodes leaves them out."""

    @classmethod
    def _parse(cls, m: Message) -> Drain:
        return cls(
            started_at=_time(m["startedAt"]),
            allow_restart=m["allowRestart"],
            done=m["done"],
            sandboxes_left=m["sandboxesLeft"],
            snapshots_left=m["snapshotsLeft"],
            stuck=m["stuck"],
            stuck_sandboxes=[StuckSandbox(s["sandboxId"], s["orgId"], s["reason"]) for s in m["stuckSandboxes"]],
        )


@dataclass(frozen=True)
class Node:
    """A host of sandboxes."""

    name: str
    address: str
    labels: dict[str, str]
    org_id: str | None
    """The org that it is dedicated to."""
    org_name: str | None
    cap: int | None
    sandboxes: int
    """Those that it runs, or holds frozen."""
    sandboxes_on_shared_nodes: int
    """Of the org that it is dedicated to. A list of nodes leaves this zero."""
    status: NodeStatus | None
    """None unless it answers."""
    cordoned_at: datetime | None
    drain: Drain | None
    created_at: datetime
    max_tier: str | None
    revoked_at: datetime | None
    certificate_expires_at: datetime | None
    heard_at: datetime | None
    lost_at: datetime | None

    @classmethod
    def _parse(cls, m: Message) -> Node:
        return cls(
            name=m["name"],
            address=m["address"],
            labels=m["labels"],
            org_id=m["orgId"] or None,
            org_name=m["orgName"] or None,
            cap=m["cap"] or None,
            sandboxes=m["sandboxes"],
            sandboxes_on_shared_nodes=m["sandboxesOnSharedNodes"],
            status=NodeStatus._parse(m["status"]) if "status" in m else None,
            cordoned_at=_optional_time(m.get("cordonedAt")),
            drain=Drain._parse(m["drain"]) if "drain" in m else None,
            created_at=_time(m["createdAt"]),
            max_tier=m["maxTier"] or None,
            revoked_at=_optional_time(m.get("revokedAt")),
            certificate_expires_at=_optional_time(m.get("certificateExpiresAt")),
            heard_at=_optional_time(m.get("heardAt")),
            lost_at=_optional_time(m.get("lostAt")),
        )
