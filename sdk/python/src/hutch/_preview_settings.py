"""What holds for all of an org's previews."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from ._arguments import _seconds
from ._models import _optional_time
from ._network import Entries, listed
from ._previews import Share
from ._transport import Message, Transport


@dataclass(frozen=True)
class ForwardAuth:
    """Has the org's identity proxy say who a visitor is, instead of Hutch's sign-in."""

    url: str
    email_header: str | None = None
    """The header of its answer that has the visitor's verified address. Default: X-Auth-Request-Email."""
    headers: Sequence[str] = ()
    """Other headers of its answer that the app gets."""
    cookies: Sequence[str] = ()
    """The starts of its cookies' names, which the app neither sees nor sets."""


@dataclass(frozen=True)
class PreviewSettingsInfo:
    forbidden_shares: list[Share]
    frame_origins: list[str]
    """Those whose pages may have a preview that isn't public in a frame."""
    forward_auth: ForwardAuth | None
    base_url: str | None
    """The installation's. None if it serves no previews."""
    key_generation: int
    old_key_expires_at: datetime | None
    """Until when what the key before this one signed still works."""

    @classmethod
    def _parse(cls, m: Message) -> PreviewSettingsInfo:
        auth = m.get("forwardAuth")
        return cls(
            forbidden_shares=m["forbiddenShares"],
            frame_origins=m["frameOrigins"],
            forward_auth=ForwardAuth(auth["url"], auth["emailHeader"] or None, auth["headers"], auth["cookies"])
            if auth and auth["url"]
            else None,
            base_url=m["baseUrl"] or None,
            key_generation=m["keyGeneration"],
            old_key_expires_at=_optional_time(m.get("oldKeyExpiresAt")),
        )


class PreviewSettings:
    """Reads and changes the org's settings. To change one takes a personal token with ``org.manage``."""

    def __init__(self, *, url: str | None = None, api_key: str | None = None) -> None:
        self._transport = Transport.as_person(url, api_key)

    def get(self) -> PreviewSettingsInfo:
        return PreviewSettingsInfo._parse(self._transport.call("PreviewService/GetPreviewSettings", {}))

    def update(
        self,
        *,
        forbidden_shares: Share | Iterable[Share] | None = None,
        frame_origins: Entries = None,
        forward_auth: ForwardAuth | Literal[False] | None = None,
    ) -> PreviewSettingsInfo:
        """Replaces the settings that are given, and keeps the others. An empty list, or False, removes one."""
        now = self.get()
        auth = now.forward_auth if forward_auth is None else forward_auth
        request: Message = {
            "forbiddenShares": listed(now.forbidden_shares if forbidden_shares is None else forbidden_shares),
            "frameOrigins": listed(now.frame_origins if frame_origins is None else frame_origins),
        }
        if auth:
            lists = {"headers": listed(auth.headers), "cookies": listed(auth.cookies)}
            request["forwardAuth"] = {"url": auth.url, "emailHeader": auth.email_header, **lists}
        return PreviewSettingsInfo._parse(self._transport.call("PreviewService/SetPreviewSettings", request))

    def rotate_key(self, *, overlap: float = 0) -> PreviewSettingsInfo:
        """Makes a new key for links and visitors' cookies. Those that there are work for ``overlap`` seconds more."""
        request = {"overlapSeconds": _seconds(overlap)}
        return PreviewSettingsInfo._parse(self._transport.call("PreviewService/RotatePreviewKey", request))
