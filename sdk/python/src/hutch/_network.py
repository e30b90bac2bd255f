"""What may leave a sandbox, and what did."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from ._errors import invalid
from ._models import Mode, NetworkRules, _optional_time, _time
from ._transport import Message, Transport

Entries = str | Iterable[str] | None
Verdict = Literal["allowed", "denied", "failed", "cut", "withheld", "held"]
PolicyKind = Literal["org_ceiling", "project_ceiling", "default"]


def listed(entries: Entries) -> list[str]:
    """One string is one entry, and not a list of letters."""
    return [entries] if isinstance(entries, str) else list(entries or ())


def rules_message(mode: Mode | None, allow: Entries, deny: Entries, http: Entries) -> Message:
    return {"mode": mode, "allow": listed(allow), "deny": listed(deny), "http": listed(http)}


@dataclass(frozen=True)
class Connection:
    """A connection, a DNS query, or an HTTP request that a rule or a secret applied to."""

    started_at: datetime
    ended_at: datetime | None
    protocol: Literal["dns", "tcp", "udp", "http"]
    host: str
    port: int
    request: str
    """Of "http": the method and the path."""
    verdict: Verdict
    rule: str
    bytes_sent: int
    bytes_received: int
    secrets: list[str]
    """The names of those that were used, or withheld."""
    would_allow: str = ""
    """If the sandbox's own rules denied it, and still would: the allow entry or the HTTP rule that they lack."""

    @classmethod
    def _parse(cls, m: Message) -> Connection:
        return cls(
            started_at=_time(m["startedAt"]),
            ended_at=_optional_time(m.get("endedAt")),
            protocol=m["protocol"],
            host=m["host"],
            port=m["port"],
            request=m["request"],
            verdict=m["verdict"],
            rule=m["rule"],
            bytes_sent=int(m["bytesSent"]),
            bytes_received=int(m["bytesReceived"]),
            secrets=m["secrets"],
            would_allow=m.get("wouldAllow", ""),
        )


@dataclass(frozen=True)
class Traffic:
    bytes_sent: int
    bytes_received: int


class Network:
    """A sandbox's rules and connections. A change returns once connections that it doesn't allow are cut."""

    def __init__(self, transport: Transport, sandbox_id: str) -> None:
        self._transport = transport
        self._id = {"sandboxId": sandbox_id}

    def get(self) -> NetworkRules:
        return NetworkRules._parse(self._transport.call("SandboxService/GetSandbox", self._id)["network"])

    def set(
        self, *, mode: Mode | None = None, allow: Entries = None, deny: Entries = None, http: Entries = None
    ) -> NetworkRules:
        """Replaces all the rules. The default mode is "allowlist"."""
        return self._update(replace=rules_message(mode, allow, deny, http))

    def add(
        self, *, mode: Mode | None = None, allow: Entries = None, deny: Entries = None, http: Entries = None
    ) -> NetworkRules:
        """Adds to the rules. A mode takes the old one's place."""
        return self._update(add=rules_message(mode, allow, deny, http))

    def remove(self, *, allow: Entries = None, deny: Entries = None, http: Entries = None) -> NetworkRules:
        """Removes rules. It is an error if one isn't there."""
        return self._update(remove=rules_message(None, allow, deny, http))

    def connections(self, verdict: Verdict | None = None) -> Iterator[Connection]:
        """Yields what the sandbox did on the network, newest first, also after it has ended."""
        request = {**self._id, "verdict": verdict, "pageSize": 1000}
        return map(Connection._parse, self._transport.pages("NetworkService/ListConnections", request, "connections"))

    def traffic(self) -> Traffic:
        """Returns the bytes of the sandbox's whole life."""
        m = self._transport.call("NetworkService/ListConnections", {**self._id, "pageSize": 1})
        return Traffic(int(m["bytesSent"]), int(m["bytesReceived"]))

    def _update(self, **change: Message) -> NetworkRules:
        return NetworkRules._parse(self._transport.call("NetworkService/UpdateNetwork", {**self._id, **change}))


@dataclass(frozen=True)
class NetworkPolicyInfo:
    org_ceiling: NetworkRules | None
    project_ceiling: NetworkRules | None
    project_default: NetworkRules | None
    template_defaults: dict[str, NetworkRules]
    grants: list[str]
    """The private ranges that the operator has opened."""

    @classmethod
    def _parse(cls, m: Message) -> NetworkPolicyInfo:
        def rules(name: str) -> NetworkRules | None:
            return NetworkRules._parse(m[name]) if name in m else None

        defaults = {name: NetworkRules._parse(r) for name, r in m["templateDefaults"].items()}
        return cls(rules("orgCeiling"), rules("projectCeiling"), rules("projectDefault"), defaults, m["grants"])


class NetworkPolicy:
    """Reads and sets ceilings and defaults. To change one takes a personal token with ``org.manage``."""

    def __init__(self, *, url: str | None = None, api_key: str | None = None) -> None:
        self._transport = Transport(url, api_key)

    def get(self) -> NetworkPolicyInfo:
        return NetworkPolicyInfo._parse(self._transport.call("NetworkService/GetNetworkPolicy", {}))

    def set(
        self,
        kind: PolicyKind,
        *,
        template: str | None = None,
        mode: Mode | None = None,
        allow: Entries = None,
        deny: Entries = None,
        http: Entries = None,
    ) -> NetworkPolicyInfo:
        """Replaces a ceiling or a default. A template makes a default that template's."""
        # The API can't tell an empty list from none, and would take that for a ceiling that restricts nothing.
        mode = mode or (None if allow is None else "allowlist")
        return self._store(kind, template, rules_message(mode, allow, deny, http))

    def unset(self, kind: PolicyKind, *, template: str | None = None) -> NetworkPolicyInfo:
        return self._store(kind, template, None)

    def _store(self, kind: PolicyKind, template: str | None, rules: Message | None) -> NetworkPolicyInfo:
        if template == "":
            raise invalid("template is empty", "Name one, or pass None.")
        request = {"kind": kind, "template": template, "rules": rules}
        return NetworkPolicyInfo._parse(self._transport.call("NetworkService/SetNetworkPolicy", request))
