"""Snapshots: named states of sandboxes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from ._models import Kept, _time
from ._transport import Message, Transport


@dataclass(frozen=True)
class Snapshot:
    id: str
    name: str
    """Empty for a fork's, which is kept while one of its children lives."""
    sandbox_id: str
    kept: Kept
    runtime: str
    template: str
    image: str | None
    size_bytes: int
    """Before compression and sharing. Zero until it is stored."""
    stored: bool
    has_secrets: bool
    """Its sandbox was handed a secret's value, so using it takes ``inherit_secrets``."""
    created_at: datetime

    @classmethod
    def _parse(cls, m: Message) -> Snapshot:
        return cls(
            id=m["id"],
            name=m["name"],
            sandbox_id=m["sandboxId"],
            kept=m["kept"],
            runtime=m["runtime"],
            template=m["template"],
            image=m["image"] or None,
            size_bytes=int(m["sizeBytes"]),
            stored=m["stored"],
            has_secrets=m["hasSecrets"],
            created_at=_time(m["createdAt"]),
        )


class Snapshots:
    """The project's snapshots, by name or id. `Sandbox.snapshot` makes one."""

    def __init__(self, *, url: str | None = None, api_key: str | None = None) -> None:
        self._transport = Transport(url, api_key)

    def get(self, snapshot: str) -> Snapshot:
        return Snapshot._parse(self._transport.call("SnapshotService/GetSnapshot", {"snapshot": snapshot}))

    def list(self, sandbox_id: str | None = None) -> Iterator[Snapshot]:
        """Yields the named ones, or those of one sandbox, newest first."""
        pages = self._transport.pages("SnapshotService/ListSnapshots", {"sandboxId": sandbox_id}, "snapshots")
        return map(Snapshot._parse, pages)

    def delete(self, snapshot: str) -> None:
        """Removes one. Sandboxes that started from it go on running."""
        self._transport.call("SnapshotService/DeleteSnapshot", {"snapshot": snapshot})
