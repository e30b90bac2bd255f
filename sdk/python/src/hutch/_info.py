"""What Hutch says about a sandbox."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from ._errors import warn
from ._models import Kept, NetworkRules, _optional_time, _time
from ._revisions import AttachedWorkspace
from ._volumes import VolumeMount
from ._wire import Message

OnTimeout = Literal["pause", "terminate"]


@dataclass(frozen=True)
class Pause:
    """Why a sandbox is paused, what is kept of it, and for how long."""

    reason: Literal["requested", "timeout", "idle", "suspended", "not_resumed", "drain", "restored"]
    kept: Kept
    paused_at: datetime
    stored: bool
    """It is safe in the store, and survives the loss of its node. The kernel runtime's memory never does."""
    delete_at: datetime
    """When it is terminated, unless it is resumed first."""
    noticed_at: datetime | None
    """Set once notice of that has been given."""

    @classmethod
    def _parse(cls, m: Message) -> Pause:
        return cls(
            reason=m["reason"],
            kept=m["kept"],
            paused_at=_time(m["pausedAt"]),
            stored=m["stored"],
            delete_at=_time(m["deleteAt"]),
            noticed_at=_optional_time(m.get("noticedAt")),
        )


@dataclass(frozen=True)
class Move:
    """The last time that the drain of a node moved a sandbox to another."""

    moved_at: datetime
    kept: Kept
    count: int
    """How often it has been moved."""

    @classmethod
    def _parse(cls, m: Message) -> Move:
        return cls(moved_at=_time(m["movedAt"]), kept=m["kept"], count=m["count"])


@dataclass(frozen=True)
class Loss:
    """Since when a sandbox is lost, and what `restore` would start it from."""

    reason: Literal["unreachable", "missing"]
    """No replica hears from its node, or that answers and doesn't have it."""
    since: datetime
    restorable_at: datetime
    """When its node's lease is out."""
    source: Literal["checkpoint", "snapshot", "pause", "fork"] | None
    """None if there is nothing to restore it from."""
    source_id: str | None
    source_at: datetime | None
    delete_at: datetime | None
    """When it is terminated, unless it is restored or back by then."""

    @classmethod
    def _parse(cls, m: Message) -> Loss:
        return cls(
            reason=m["reason"],
            since=_time(m["since"]),
            restorable_at=_time(m["restorableAt"]),
            source=m.get("source") or None,
            source_id=m.get("sourceId") or None,
            source_at=_optional_time(m.get("sourceAt")),
            delete_at=_optional_time(m.get("deleteAt")),
        )


@dataclass(frozen=True)
class SandboxInfo:
    """A sandbox, as it was when it was read."""

    id: str
    project: str
    state: Literal["starting", "running", "pausing", "paused", "resuming", "terminating", "terminated"]
    end_reason: Literal["requested", "timeout", "retention", "start_failed", "lost"] | None
    template: str
    template_digest: str
    runtime: str
    tier: str
    vcpu: int
    memory_mib: int
    disk_mib: int
    metadata: dict[str, str]
    created_at: datetime
    expires_at: datetime | None
    """When its timeout passes. None while it is paused."""
    ended_at: datetime | None
    restarts: int
    """How often it was started again from its files, which ends its processes."""
    capabilities: list[str] = field(default_factory=list)
    """What it can do: any of "linux", "own_kernel", "mount", "namespaces", "net_admin" and "docker"."""
    network: NetworkRules | None = None
    secrets: list[str] = field(default_factory=list)
    """The names of those that it was lent."""
    image: str | None = None
    """What it was created from, if not a template."""
    on_timeout: OnTimeout | None = None
    idle: int = 0
    """Seconds of idleness after which it is paused. Zero is never."""
    retention: int = 0
    """Seconds for which it is kept while paused."""
    pause: Pause | None = None
    restored: Kept | None = None
    """What its last resume, rollback, fork or start from a snapshot began with."""
    restored_note: str | None = None
    """Why that was files alone."""
    parent_id: str | None = None
    """The sandbox that it is a fork of."""
    snapshot_id: str | None = None
    workspace: AttachedWorkspace | None = None
    volumes: list[VolumeMount] = field(default_factory=list)
    fork_budget: int = 0
    """How many more forks it and its descendants may make from inside."""
    save_error: str | None = None
    """Why it is still terminating: its workspace or a volume could not be saved yet. Hutch tries again."""
    auto_resume: bool = True
    """Whether a preview's visitor wakes it."""
    suspended_at: datetime | None = None
    """Set while it is suspended. If its state is "running", it is frozen."""
    last_move: Move | None = None
    loss: Loss | None = None
    """Set while it is lost. Its state stays what it was."""
    restored_at: datetime | None = None
    """When it was last restored after a loss."""
    checkpoint: int = 0
    """Seconds between its checkpoints. Zero is never."""
    checkpoint_at: datetime | None = None
    """Its files as they were then are in the store."""
    checkpoint_error: str | None = None
    """Why the last try failed."""

    @classmethod
    def _parse(cls, m: Message) -> SandboxInfo:
        return cls(
            id=m["id"],
            project=m["project"],
            state=m["state"],
            end_reason=m["endReason"] or None,
            template=m["template"],
            template_digest=m["templateDigest"],
            runtime=m["runtime"],
            tier=m["tier"],
            vcpu=m["vcpu"],
            memory_mib=m["memoryMib"],
            disk_mib=m["diskMib"],
            metadata=m["metadata"],
            created_at=_time(m["createdAt"]),
            expires_at=_optional_time(m.get("expiresAt")),
            ended_at=_optional_time(m.get("endedAt")),
            restarts=m["restarts"],
            capabilities=m.get("capabilities", []),
            network=NetworkRules._parse(m["network"]) if "network" in m else None,
            secrets=[secret["name"] for secret in m.get("secrets", [])],
            image=m.get("image") or None,
            on_timeout=m.get("onTimeout") or None,
            idle=m.get("idleSeconds", 0),
            retention=m.get("retentionSeconds", 0),
            pause=Pause._parse(m["pause"]) if "pause" in m else None,
            restored=m.get("restored") or None,
            restored_note=m.get("restoredNote") or None,
            parent_id=m.get("parentId") or None,
            snapshot_id=m.get("snapshotId") or None,
            workspace=AttachedWorkspace._parse(m["workspace"]) if "workspace" in m else None,
            volumes=[VolumeMount._parse(mount) for mount in m.get("volumes", [])],
            fork_budget=m.get("forkBudget", 0),
            save_error=m.get("saveError") or None,
            auto_resume=m.get("autoResume", True),
            suspended_at=_optional_time(m.get("suspendedAt")),
            last_move=Move._parse(m["lastMove"]) if "lastMove" in m else None,
            loss=Loss._parse(m["loss"]) if "loss" in m else None,
            restored_at=_optional_time(m.get("restoredAt")),
            checkpoint=m.get("checkpointSeconds", 0),
            checkpoint_at=_optional_time(m.get("checkpointAt")),
            checkpoint_error=m.get("checkpointError") or None,
        )


def warn_of_deletion(info: SandboxInfo) -> SandboxInfo:
    if info.pause and info.pause.noticed_at:
        when = f"{info.pause.delete_at:%Y-%m-%d %H:%M} UTC"
        warn(f"the paused sandbox {info.id} will be deleted at {when}, unless it is resumed")
    return info


def warn_of_unsaved_work(info: SandboxInfo) -> SandboxInfo:
    # Quoted, as a guest or a git remote may have written part of either.
    if info.workspace and info.workspace.left_out:
        warn(f"the workspace of the sandbox {info.id} is committed without {list(info.workspace.left_out)!r}")
    if info.save_error and info.state == "terminated":
        warn(f"the sandbox {info.id} has ended, and could not be saved as usual: {info.save_error!r}")
    elif info.save_error:
        warn(
            f"the sandbox {info.id} is not saved yet, so its files are kept and Hutch tries again: {info.save_error!r}"
        )
    if info.workspace and info.workspace.push_error:
        warn(f"the workspace of the sandbox {info.id} is committed, but not pushed: {info.workspace.push_error!r}")
    return info
