"""An org's own OpenID Connect provider."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from ._models import _optional_time
from ._transport import Transport


@dataclass(frozen=True)
class Domain:
    name: str
    record_name: str
    """Of the TXT record that proves it."""
    record_value: str
    verified_at: datetime | None


@dataclass(frozen=True)
class SsoInfo:
    issuer: str | None
    client_id: str | None
    groups_claim: str
    required: bool
    group_roles: dict[str, str]
    """The first group that a person is in gives their role."""
    default_role: str | None
    domains: list[Domain]
    redirect_url: str
    """To register with the provider."""
    sign_in_url: str


class Sso:
    """Sets up single sign-on, with an owner's personal token. Each call returns how things then stand."""

    def __init__(self, *, url: str | None = None, api_key: str | None = None) -> None:
        self._transport = Transport.as_person(url, api_key)

    def _call(self, procedure: str, **message: object) -> SsoInfo:
        m = self._transport.call(f"SsoService/{procedure}", message)
        return SsoInfo(
            issuer=m["issuer"] or None,
            client_id=m["clientId"] or None,
            groups_claim=m["groupsClaim"],
            required=m["required"],
            group_roles={g["group"]: g["role"] for g in m["groupRoles"]},
            default_role=m["defaultRole"] or None,
            domains=[
                Domain(d["name"], d["recordName"], d["recordValue"], _optional_time(d.get("verifiedAt")))
                for d in m["domains"]
            ],
            redirect_url=m["redirectUrl"],
            sign_in_url=m["signInUrl"],
        )

    def get(self) -> SsoInfo:
        return self._call("GetSso")

    def set_provider(
        self, issuer: str, client_id: str, client_secret: str | None = None, *, groups_claim: str | None = None
    ) -> SsoInfo:
        """Without a secret, it keeps that of the same issuer and client, or else is a public client."""
        return self._call(
            "SetProvider", issuer=issuer, clientId=client_id, clientSecret=client_secret, groupsClaim=groups_claim
        )

    def delete_provider(self) -> SsoInfo:
        return self._call("DeleteProvider")

    def require(self, required: bool = True) -> SsoInfo:
        """Has sessions and personal tokens work only while the provider confirms their person."""
        return self._call("SetProviderRequired", required=required)

    def set_group_roles(self, roles: Mapping[str, str], *, default: str | None = None) -> SsoInfo:
        """Replaces the roles of groups. ``default`` is for people in none of them."""
        pairs = [{"group": group, "role": role} for group, role in roles.items()]
        return self._call("SetGroupRoles", groupRoles=pairs, defaultRole=default)

    def add_domain(self, name: str) -> SsoInfo:
        return self._call("AddDomain", name=name)

    def verify_domain(self, name: str) -> SsoInfo:
        """Looks for the domain's TXT record."""
        return self._call("VerifyDomain", name=name)

    def remove_domain(self, name: str) -> SsoInfo:
        return self._call("RemoveDomain", name=name)
