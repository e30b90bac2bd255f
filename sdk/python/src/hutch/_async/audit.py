"""The org's audit trail, and sandboxes' receipts."""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import closing
from os import PathLike
from typing import Literal

from .._audit import _ALL, AuditEntry, AuditFilter, AuditRecord, AuditStatus, Receipt
from .._endpoint import RETRIES, Endpoint
from .download import download, save
from .stream import AsyncStream
from .transport import AsyncTransport, target


class AsyncAudit:
    """The org's trail. All but `key` and `receipt` need a personal token with ``audit.read``."""

    def __init__(self, *, url: str | None = None, api_key: str | None = None, retries: int = RETRIES) -> None:
        self._transport = AsyncTransport(Endpoint(url, api_key, retries))

    def search(self, where: AuditFilter = _ALL) -> AsyncIterator[AuditEntry]:
        """Yields actions with their outcomes, and events, newest first."""
        pages = self._transport.pages("AuditService/SearchAudit", {"filter": where._message()}, "entries")
        return (AuditEntry._parse(m) async for m in pages)

    async def tail(self, where: AuditFilter = _ALL) -> AsyncGenerator[AuditRecord, None]:
        """Yields the records that are sealed once it has returned, or those that follow ``where.after``."""
        wanted = where._message()
        stream = AsyncStream(
            self._transport,
            "AuditService/TailAudit",
            {"filter": wanted},
            lambda batch: {"filter": wanted | {"after": batch["after"]}},
        )
        await stream.first()  # It says that the tail has begun.

        async def records() -> AsyncGenerator[AuditRecord, None]:
            with closing(stream):
                async for batch in stream:
                    for line in batch["records"]:
                        yield AuditRecord._parse(line)

        return records()

    async def export(
        self, path: str | PathLike[str], where: AuditFilter = _ALL, *, format: Literal["jsonl", "csv"] = "jsonl"
    ) -> None:
        """Writes records to a file, oldest first. Without a filter, that is the whole chain, up to a new checkpoint."""
        await save(download(self._transport, target("/v1/audit/export", **where._message(), format=format)), path)

    async def checkpoint(self) -> AuditRecord:
        """Signs the chain as it is now. Kept elsewhere, its ``line`` later shows truncation and rewriting."""
        return AuditRecord._parse((await self._transport.call("AuditService/GetAuditCheckpoint", {}))["checkpoint"])

    async def verify(self, checkpoint: str | None = None) -> range:
        """Has the server check its own chain, and returns the records' numbers, or raises with ``audit_broken``.

        ``hutch audit verify`` doesn't take the server's word.
        """
        m = await self._transport.call("AuditService/VerifyAudit", {"checkpoint": checkpoint})
        return range(int(m["first"]), int(m["last"]) + 1)

    async def status(self) -> AuditStatus:
        """Returns which records are kept, and for how long."""
        return AuditStatus._parse(await self._transport.call("AuditService/GetAuditStatus", {}))

    async def set_retention(self, days: int) -> AuditStatus:
        """Needs ``audit.manage``. No record goes without a week's warning."""
        return AuditStatus._parse(await self._transport.call("AuditService/SetAuditRetention", {"days": days}))

    async def key(self) -> str:
        """Returns the installation's Ed25519 public key, in hex."""
        return str((await self._transport.call("AuditService/GetAuditKey", {}))["key"])

    async def keys(self) -> str:
        """Returns that key and the former ones, as ``hutch audit verify --key`` takes them."""
        found = await self._transport.call("AuditService/GetAuditKey", {})
        return str(found.get("keys") or found["key"])

    async def receipt(self, sandbox_id: str) -> Receipt:
        """Needs ``sandbox.read`` and ``process.read``. The sandbox may have ended."""
        text = (await self._transport.call("AuditService/GetReceipt", {"sandboxId": sandbox_id}))["receipt"]
        return Receipt(text, json.loads(text))
