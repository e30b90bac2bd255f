"""Actions that wait for a person."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from ._models import _optional_time, _time
from ._transport import Message, Transport
from ._waiting import await_decision

ApprovalState = Literal["pending", "approved", "rejected", "timed_out"]


@dataclass(frozen=True)
class Approval:
    id: str
    state: ApprovalState
    action: str
    summary: str
    sandbox_id: str | None
    actor_kind: str
    actor_id: str
    details: list[tuple[str, str]]
    """All that will happen, by name, with secrets masked. Only `Approvals.get` has them."""
    digest: str
    rule: str
    reason: str
    covers: str | None
    """What an approval for a time would let the sandbox do."""
    not_owner: bool
    created_at: datetime
    expires_at: datetime
    decided_at: datetime | None
    decided_by: str | None
    note: str
    covers_until: datetime | None
    used_at: datetime | None
    """When the action went ahead."""

    @classmethod
    def _parse(cls, m: Message) -> Approval:
        return cls(
            id=m["id"],
            state=m["state"],
            action=m["action"],
            summary=m["summary"],
            sandbox_id=m["sandboxId"] or None,
            actor_kind=m["actorKind"],
            actor_id=m["actorId"],
            details=[(d["name"], d["value"]) for d in m["details"]],
            digest=m["digest"],
            rule=m["rule"],
            reason=m["reason"],
            covers=m["covers"] or None,
            not_owner=m["notOwner"],
            created_at=_time(m["createdAt"]),
            expires_at=_time(m["expiresAt"]),
            decided_at=_optional_time(m.get("decidedAt")),
            decided_by=m["decidedBy"] or None,
            note=m["note"],
            covers_until=_optional_time(m.get("coversUntil")),
            used_at=_optional_time(m.get("usedAt")),
        )


class Approvals:
    """The project's requests. Listing and deciding take a personal token; a key can get and wait for its own."""

    def __init__(self, *, url: str | None = None, api_key: str | None = None) -> None:
        self._transport = Transport.as_person(url, api_key)

    def list(self, state: ApprovalState | None = "pending", *, sandbox_id: str | None = None) -> Iterator[Approval]:
        """Yields them, newest first. The state None is any."""
        request = {"state": state, "sandboxId": sandbox_id}
        return map(Approval._parse, self._transport.pages("ApprovalService/ListApprovals", request, "approvals"))

    def get(self, id: str) -> Approval:
        return Approval._parse(self._transport.call("ApprovalService/GetApproval", {"id": id}))

    def wait(self, id: str, timeout: float | None = None) -> Approval:
        """Returns it once it has ended, or as pending after the timeout."""
        await_decision(self._transport.call, id, timeout)
        return self.get(id)

    def approve(self, id: str, *, for_seconds: float = 0, note: str = "") -> Approval:
        """Lets the action go ahead once, and its sandbox do what ``covers`` says for that long."""
        return self._decide(id, "approve", note, math.ceil(for_seconds))

    def reject(self, id: str, reason: str = "") -> Approval:
        """Refuses the action. The agent receives the reason."""
        return self._decide(id, "reject", reason, 0)

    def _decide(self, id: str, decision: str, note: str, seconds: int) -> Approval:
        request = {"id": id, "decision": decision, "note": note, "forSeconds": seconds}
        return Approval._parse(self._transport.call("ApprovalService/DecideApproval", request))
