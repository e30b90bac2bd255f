"""API keys and personal tokens."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Literal

from ._arguments import _seconds
from ._errors import invalid
from ._models import Credential, Identity
from ._transport import Transport

Kind = Literal["key", "token"]


@dataclass(frozen=True)
class SandboxToken:
    token: str = field(repr=False)
    """Sent like a key."""
    scopes: list[str]
    expires_at: datetime


class Credentials:
    """Manages a project's keys and one's own tokens. All but `whoami` need a personal token.

    ``project`` defaults to that token's own.
    """

    def __init__(self, *, url: str | None = None, api_key: str | None = None, project: str | None = None) -> None:
        self._transport = Transport(url, api_key)
        self._project = project

    def whoami(self) -> Identity:
        m = self._transport.call("CredentialService/WhoAmI", {})
        fields = ("orgId", "orgName", "project", "kind", "email", "role", "permissions", "credentialId")
        return Identity(*(m.get(name, "") for name in fields))

    def create(
        self,
        name: str,
        *,
        kind: Kind = "key",
        scopes: Sequence[str] | None = None,
        expires_at: datetime | None = None,
    ) -> tuple[Credential, str]:
        """Returns a new credential and, this once, its secret. By default it can use sandboxes."""
        if scopes is not None and not scopes:
            raise invalid("scopes is empty", "Name at least one, or leave it out for the default.")
        expiry = expires_at and expires_at.astimezone(timezone.utc).isoformat()
        m = self._transport.call(
            "CredentialService/CreateCredential",
            {"kind": kind, "name": name, "scopes": scopes, "expiresAt": expiry, "project": self._project},
        )
        return Credential._parse(m["credential"]), m["secret"]

    def list(self, kind: Kind = "key") -> Iterator[Credential]:
        """Yields credentials, newest first."""
        request = {"kind": kind, "project": self._project}
        pages = self._transport.pages("CredentialService/ListCredentials", request, "credentials")
        return map(Credential._parse, pages)

    def revoke(self, credential_id: str, kind: Kind = "key") -> None:
        request = {"kind": kind, "id": credential_id, "project": self._project}
        self._transport.call("CredentialService/RevokeCredential", request)

    def rotate(self, credential_id: str, kind: Kind = "key", *, overlap: float = 0) -> tuple[Credential, str]:
        """Returns it with its new secret. The old one works for ``overlap`` more seconds."""
        request = {"kind": kind, "id": credential_id, "project": self._project, "overlapSeconds": _seconds(overlap)}
        m = self._transport.call("CredentialService/RotateCredential", request)
        return Credential._parse(m["credential"]), m["secret"]
