# Code generated from ../_async/audit.py by ./task generate. DO NOT EDIT.
"""The org's audit trail, and sandboxes' receipts."""

from __future__ import annotations

import json
from collections.abc import Generator, Iterator
from contextlib import closing
from os import PathLike
from typing import Literal

from .._audit import _ALL, AuditEntry, AuditFilter, AuditRecord, AuditStatus, Receipt
from .._endpoint import RETRIES, Endpoint
from .download import download, save
from .stream import Stream
from .transport import Transport, target


class Audit:
    """The org's trail. All but `key` and `receipt` need a personal token with ``audit.read``."""

    def __init__(self, *, url: str | None = None, api_key: str | None = None, retries: int = RETRIES) -> None:
        self._transport = Transport(Endpoint(url, api_key, retries))

    def search(self, where: AuditFilter = _ALL) -> Iterator[AuditEntry]:
        """Yields actions with their outcomes, and events, newest first."""
        pages = self._transport.pages("AuditService/SearchAudit", {"filter": where._message()}, "entries")
        return (AuditEntry._parse(m) for m in pages)

    def tail(self, where: AuditFilter = _ALL) -> Generator[AuditRecord, None, None]:
        """Yields the records that are sealed once it has returned, or those that follow ``where.after``."""
        wanted = where._message()
        stream = Stream(
            self._transport,
            "AuditService/TailAudit",
            {"filter": wanted},
            lambda batch: {"filter": wanted | {"after": batch["after"]}},
        )
        stream.first()  # It says that the tail has begun.

        def records() -> Generator[AuditRecord, None, None]:
            with closing(stream):
                for batch in stream:
                    for line in batch["records"]:
                        yield AuditRecord._parse(line)

        return records()

    def export(
        self, path: str | PathLike[str], where: AuditFilter = _ALL, *, format: Literal["jsonl", "csv"] = "jsonl"
    ) -> None:
        """Writes records to a file, oldest first. Without a filter, that is the whole chain, up to a new checkpoint."""
        save(download(self._transport, target("/v1/audit/export", **where._message(), format=format)), path)

    def checkpoint(self) -> AuditRecord:
        """Signs the chain as it is now. Kept elsewhere, its ``line`` later shows truncation and rewriting."""
        return AuditRecord._parse((self._transport.call("AuditService/GetAuditCheckpoint", {}))["checkpoint"])

    def verify(self, checkpoint: str | None = None) -> range:
        """Has the server check its own chain, and returns the records' numbers, or raises with ``audit_broken``.

        ``hutch audit verify`` doesn't take the server's word.
        """
        m = self._transport.call("AuditService/VerifyAudit", {"checkpoint": checkpoint})
        return range(int(m["first"]), int(m["last"]) + 1)

    def status(self) -> AuditStatus:
        """Returns which records are kept, and for how long."""
        return AuditStatus._parse(self._transport.call("AuditService/GetAuditStatus", {}))

    def set_retention(self, days: int) -> AuditStatus:
        """Needs ``audit.manage``. No record goes without a week's warning."""
        return AuditStatus._parse(self._transport.call("AuditService/SetAuditRetention", {"days": days}))

    def key(self) -> str:
        """Returns the installation's Ed25519 public key, in hex."""
        return str((self._transport.call("AuditService/GetAuditKey", {}))["key"])

    def keys(self) -> str:
        """Returns that key and the former ones, as ``hutch audit verify --key`` takes them."""
        found = self._transport.call("AuditService/GetAuditKey", {})
        return str(found.get("keys") or found["key"])

    def receipt(self, sandbox_id: str) -> Receipt:
        """Needs ``sandbox.read`` and ``process.read``. The sandbox may have ended."""
        text = (self._transport.call("AuditService/GetReceipt", {"sandboxId": sandbox_id}))["receipt"]
        return Receipt(text, json.loads(text))
