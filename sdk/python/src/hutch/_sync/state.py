# Code generated from ../_async/state.py by ./task generate. DO NOT EDIT.
"""Keeping a sandbox's state, and going back to it."""

from __future__ import annotations

from .._errors import UnavailableError
from .._info import Pause, SandboxInfo
from .._revisions import Commit
from .._snapshots import Snapshot
from .code import Interpreter


class Stateful(Interpreter):
    """The part of `Sandbox` that pauses, snapshots and commits."""

    def pause(self, memory: bool | None = None, wait_stored: bool = False) -> Pause:
        """Stops the sandbox until a call needs it. It is harmless twice.

        ``memory=True`` insists on keeping processes, and False keeps files only. Default: the most that can be kept.
        With ``wait_stored``, it returns only once the pause would survive the loss of its node.
        """
        m = self._call("SandboxService/PauseSandbox", memory=memory, waitStored=wait_stored)
        if "pause" not in m:
            raise UnavailableError("the pause is over", "sandbox_busy", "Another call ended it.", "Pause it again.")
        return Pause._parse(m["pause"])

    def resume(self, memory: bool | None = None) -> SandboxInfo:
        """Wakes the sandbox, as any call into it does. ``memory`` insists on its processes, or does without them."""
        return SandboxInfo._parse(self._call("SandboxService/ResumeSandbox", memory=memory))

    def snapshot(self, name: str, memory: bool | None = None) -> Snapshot:
        """Keeps the sandbox's state in the store, and lets it go on. ``memory`` is as for `pause`."""
        return Snapshot._parse(self._call("SnapshotService/CreateSnapshot", name=name, memory=memory))

    def roll_back(self, snapshot: str, memory: bool | None = None, *, inherit_secrets: bool = False) -> SandboxInfo:
        """Goes back to one of its own snapshots. ``memory`` is as for `resume`, and ``inherit_secrets`` for `fork`."""
        m = self._call(
            "SandboxService/RollBackSandbox", snapshot=snapshot, memory=memory, inheritSecrets=inherit_secrets
        )
        return SandboxInfo._parse(m)

    def restore(self, memory: bool | None = None, *, inherit_secrets: bool = False) -> SandboxInfo:
        """Starts a lost sandbox again from its newest snapshot or checkpoint, without what it did since.

        Before ``info().loss.restorable_at`` the error is ``lease_holds``. For one that is not lost, it is `resume`.
        """
        m = self._call("SandboxService/RestoreSandbox", memory=memory, inheritSecrets=inherit_secrets)
        return SandboxInfo._parse(m)

    def commit(self, message: str = "", force: bool = False, snapshot: str | None = None) -> Commit:
        """Stores /workspace as a revision, paired with a new snapshot if ``snapshot`` names one.

        If the head has moved, it is kept as a side revision and `ConflictError` is raised, unless ``force`` is set.
        """
        m = self._call("WorkspaceService/CommitWorkspace", message=message, force=force, snapshot=snapshot)
        return Commit._parse(m)
