"""Builds of templates, under way and ended."""

from __future__ import annotations

import base64
import codecs
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime

from ._errors import HutchError, connection_failed
from ._models import _optional_time
from ._transport import Message, Transport


@dataclass(frozen=True)
class Build:
    """A build, as it was when it was read."""

    id: str
    name: str
    tags: list[str]
    source: str
    state: str
    """``building``, ``canceling``, and then ``succeeded``, ``failed``, ``canceled`` or ``interrupted``."""
    digest: str
    """Of the template that it made."""
    error: HutchError | None
    """Why it did not succeed."""
    log_bytes: int
    created_at: datetime | None
    ended_at: datetime | None

    @classmethod
    def _parse(cls, m: Message) -> Build:
        info = m.get("error")
        error = HutchError(info["message"], info["code"], info["cause"], info["remediation"]) if info else None
        times = _optional_time(m.get("createdAt")), _optional_time(m.get("endedAt"))
        size = int(m["logBytes"])
        return cls(m["id"], m["name"], m["tags"], m["source"], m["state"], m["digest"], error, size, *times)


class Builds:
    """The project's builds. `Templates.start_build` begins one."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def get(self, build_id: str) -> Build:
        """Returns one by its id."""
        return Build._parse(self._transport.call("TemplateService/GetBuild", {"buildId": build_id}))

    def list(self, name: str | None = None) -> Iterator[Build]:
        """Yields them newest first, or only those of one template's name."""
        return map(Build._parse, self._transport.pages("TemplateService/ListBuilds", {"name": name}, "builds"))

    def cancel(self, build_id: str) -> Build:
        """Asks for a build to stop. One that has ended stays as it is."""
        return Build._parse(self._transport.call("TemplateService/CancelBuild", {"buildId": build_id}))

    def log(self, build_id: str, *, offset: int = 0) -> str:
        """Returns what it has printed so far, from an offset in bytes."""
        parts: list[str] = []
        self._read(build_id, offset, False, parts.append)
        return "".join(parts)

    def wait(self, build_id: str, *, offset: int = 0, on_log: Callable[[str], object] | None = None) -> Build:
        """Returns the build once it has ended, however it did. ``on_log`` is given each line, as ``print`` would be."""
        pending, tell = "", on_log or (lambda _: None)

        def take(text: str) -> None:
            nonlocal pending
            *lines, pending = (pending + text).split("\n")
            for line in lines:
                tell(line)

        build = self._read(build_id, offset, True, take)
        if pending:
            tell(pending)
        return build

    def _read(self, build_id: str, offset: int, follow: bool, take: Callable[[str], object]) -> Build:
        decoder, build = codecs.getincrementaldecoder("utf-8")("replace"), None
        request = {"buildId": build_id, "offset": offset, "follow": follow}
        with closing(self._transport.stream("TemplateService/ReadBuildLog", request)) as events:
            for event in events:
                build = event.get("build")
                take(decoder.decode(base64.b64decode(event.get("data", "")), final=bool(build)))
        if not build:
            raise connection_failed("The log ended without its build")
        return Build._parse(build)
