"""The org's audit trail, and sandboxes' receipts."""

from __future__ import annotations

import json
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime, timezone
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from . import _tree
from ._models import _time
from ._transport import Message, Transport

RecordKind = Literal["intent", "outcome", "event", "checkpoint"]


@dataclass(frozen=True)
class AuditFilter:
    """Chooses the records that match all of its fields that are set."""

    since: datetime | None = None
    until: datetime | None = None
    """Not included. As everywhere in Python, a naive time is local."""
    actor: str | None = None
    """A credential's or a sandbox's id, or ``system``. An email address also finds what that person's agents did."""
    sandbox: str | None = None
    action: str | None = None
    """A name, or ``category.*``."""
    outcome: str | None = None
    kind: RecordKind | None = None
    request: str | None = None
    project: str | None = None
    after: int | None = None
    """Leaves out the records up to this one."""

    def _message(self) -> dict[str, str]:
        return {
            name: value.astimezone(timezone.utc).isoformat() if isinstance(value, datetime) else str(value)
            for name, value in vars(self).items()
            if value is not None
        }


@dataclass(frozen=True)
class AuditRecord:
    seq: int
    at: datetime
    kind: RecordKind
    action: str
    actor: dict[str, Any]
    """Has ``type``, ``kind``, ``id`` and ``delegation``."""
    sandbox: str | None
    request: str | None
    outcome: str | None
    tier: str | None
    rule: str | None
    policies: list[str]
    approval: str | None
    details: dict[str, Any]
    line: str = field(repr=False)
    """Exactly as it is hashed."""

    @classmethod
    def _parse(cls, line: str) -> AuditRecord:
        m = json.loads(line)
        return cls(
            seq=m["seq"],
            at=_time(m["at"]),
            kind=m["kind"],
            action=m["action"],
            actor=m.get("actor", {}),
            sandbox=m.get("sandbox"),
            request=m.get("request"),
            outcome=m.get("outcome"),
            tier=m.get("tier"),
            rule=m.get("rule"),
            policies=m.get("policies", []),
            approval=m.get("approval"),
            details=m.get("details", {}),
            line=line,
        )


@dataclass(frozen=True)
class AuditEntry:
    record: AuditRecord
    """An intent or an event, or what the filter's ``kind`` asks for."""
    outcome: AuditRecord | None
    """An intent's, once it has one."""

    @classmethod
    def _parse(cls, m: Message) -> AuditEntry:
        return cls(AuditRecord._parse(m["record"]), AuditRecord._parse(m["outcome"]) if m["outcome"] else None)


@dataclass(frozen=True)
class AuditStatus:
    first: int
    last: int
    retention_days: int
    prune_through: int | None
    """While a warning stands, the records up to this one go at ``prune_at``."""
    prune_at: datetime | None
    problem: str | None
    """Why nothing is being added to the chain, if that is so."""

    @classmethod
    def _parse(cls, m: Message) -> AuditStatus:
        return cls(
            first=int(m["first"]),
            last=int(m["last"]),
            retention_days=m["retentionDays"],
            prune_through=int(m["pruneThrough"]) or None,
            prune_at=_time(m["pruneAt"]) if m.get("pruneAt") else None,
            problem=m["problem"] or None,
        )


@dataclass(frozen=True)
class Receipt:
    """A signed statement of a sandbox's life."""

    text: str = field(repr=False)
    """What to keep, and what ``hutch audit verify`` takes."""
    content: dict[str, Any]


_ALL = AuditFilter()


class Audit:
    """The org's trail. All but `key` and `receipt` need a personal token with ``audit.read``."""

    def __init__(self, *, url: str | None = None, api_key: str | None = None) -> None:
        self._transport = Transport(url, api_key)

    def search(self, where: AuditFilter = _ALL) -> Iterator[AuditEntry]:
        """Yields actions with their outcomes, and events, newest first."""
        pages = self._transport.pages("AuditService/SearchAudit", {"filter": where._message()}, "entries")
        return map(AuditEntry._parse, pages)

    def tail(self, where: AuditFilter = _ALL) -> Generator[AuditRecord, None, None]:
        """Yields the records that are sealed once it has returned, or those that follow ``where.after``."""
        stream = self._transport.stream("AuditService/TailAudit", {"filter": where._message()})
        next(stream)  # It says that the tail has begun.

        def records() -> Generator[AuditRecord, None, None]:
            with closing(stream):
                for batch in stream:
                    yield from map(AuditRecord._parse, batch["records"])

        return records()

    def export(
        self, path: str | PathLike[str], where: AuditFilter = _ALL, *, format: Literal["jsonl", "csv"] = "jsonl"
    ) -> None:
        """Writes records to a file, oldest first. Without a filter, that is the whole chain, up to a new checkpoint."""
        params = {**where._message(), "format": format}
        with self._transport.request("GET", "/v1/audit/export", params=params) as response:
            _tree.save(response.iter_bytes(), Path(path), 0o600, time.time())

    def checkpoint(self) -> AuditRecord:
        """Signs the chain as it is now. Kept elsewhere, its ``line`` later shows truncation and rewriting."""
        return AuditRecord._parse(self._transport.call("AuditService/GetAuditCheckpoint", {})["checkpoint"])

    def verify(self, checkpoint: str | None = None) -> range:
        """Has the server check its own chain, and returns the records' numbers, or raises with ``audit_broken``.

        ``hutch audit verify`` doesn't take the server's word.
        """
        m = self._transport.call("AuditService/VerifyAudit", {"checkpoint": checkpoint})
        return range(int(m["first"]), int(m["last"]) + 1)

    def status(self) -> AuditStatus:
        return AuditStatus._parse(self._transport.call("AuditService/GetAuditStatus", {}))

    def set_retention(self, days: int) -> AuditStatus:
        """Needs ``audit.manage``. No record goes without a week's warning."""
        return AuditStatus._parse(self._transport.call("AuditService/SetAuditRetention", {"days": days}))

    def key(self) -> str:
        """Returns the installation's Ed25519 public key, in hex."""
        return str(self._transport.call("AuditService/GetAuditKey", {})["key"])

    def receipt(self, sandbox_id: str) -> Receipt:
        """Needs ``sandbox.read`` and ``process.read``. The sandbox may have ended."""
        text = self._transport.call("AuditService/GetReceipt", {"sandboxId": sandbox_id})["receipt"]
        return Receipt(text, json.loads(text))
