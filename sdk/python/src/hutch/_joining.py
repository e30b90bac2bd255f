"""The tokens with which nodes join."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from ._models import _optional_time, _time
from ._placement import Tier
from ._wire import Message


@dataclass(frozen=True)
class JoinToken:
    """A token with which one node can join."""

    id: str
    state: Literal["open", "used", "expired", "withdrawn"]
    max_tier: Tier
    """The highest that the node is believed to have."""
    name: str | None
    """None if the node chooses."""
    address: str | None
    """None if the node chooses."""
    replace: bool
    labels: dict[str, str]
    org_id: str | None
    """The org that the node is dedicated to."""
    created_at: datetime
    expires_at: datetime
    used_at: datetime | None
    used_by: str | None
    """The name of the node that joined with it."""
    secret: str | None = field(default=None, repr=False)
    """What goes in the node's token file. Only a new token has it."""

    @classmethod
    def _parse(cls, m: Message, secret: str | None = None) -> JoinToken:
        return cls(
            **{name: m[name] for name in ("id", "state", "replace", "labels")},
            max_tier=m["maxTier"],
            name=m["name"] or None,
            address=m["address"] or None,
            org_id=m["orgId"] or None,
            created_at=_time(m["createdAt"]),
            expires_at=_time(m["expiresAt"]),
            used_at=_optional_time(m.get("usedAt")),
            used_by=m["usedBy"] or None,
            secret=secret,
        )
