"""Policies: which actions go ahead, notify, wait for a person or are blocked."""

from __future__ import annotations

import builtins
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Literal

from ._models import _optional_time, _time
from ._transport import Message, Transport

Level = Literal["system", "org", "project", "key"]


@dataclass(frozen=True)
class Policy:
    level: Level
    subject: str
    """The project's name, or the key's id."""
    version: int
    source: str
    """Empty if there is no policy, and in lists."""
    applied_by: str
    applied_at: datetime | None
    warnings: list[str]

    @classmethod
    def _parse(cls, m: Message) -> Policy:
        at = _optional_time(m.get("appliedAt"))
        return cls(m["level"], m["subject"], int(m["version"]), m["source"], m["appliedBy"], at, m["warnings"])


@dataclass(frozen=True)
class Ruling:
    tier: Literal["autonomous", "notify", "approval_required", "blocked"]
    rule: str
    """Its place and its name. Empty if no rule applies."""
    reason: str

    @classmethod
    def _parse(cls, m: Message) -> Ruling:
        return cls(m["tier"], m["rule"], m["reason"])


@dataclass(frozen=True)
class Explanation:
    decision: Ruling
    rulings: list[Ruling]
    """All that it was chosen among."""
    over_rates: list[Ruling]
    policies: list[str]


@dataclass(frozen=True)
class PolicyChange:
    action: str
    summary: str
    before: Ruling
    after: Ruling
    count: int
    at: datetime
    sandbox_id: str | None

    @classmethod
    def _parse(cls, m: Message) -> PolicyChange:
        before, after = Ruling._parse(m["before"]), Ruling._parse(m["after"])
        return cls(m["action"], m["summary"], before, after, int(m["count"]), _time(m["at"]), m["sandboxId"] or None)


@dataclass(frozen=True)
class Simulation:
    replayed: int
    changed: int
    changes: list[PolicyChange]
    stopped_at: datetime | None
    """Set if there were more records than one call replays."""


@dataclass(frozen=True)
class Suggestion:
    source: str
    """A policy."""
    allow: list[str]
    http: list[str]
    """The same as a sandbox's network rules."""


class Policies:
    """These take a personal token. ``level`` defaults to the org's, or with ``key_id`` to that key's."""

    def __init__(self, *, url: str | None = None, api_key: str | None = None) -> None:
        self._transport = Transport.as_person(url, api_key)

    def check(self, source: str) -> builtins.list[str]:
        """Returns a valid policy's warnings. The error for another names the line."""
        return list(self._call("CheckPolicy", source=source)["warnings"])

    def apply(
        self, source: str, *, level: Level | None = None, key_id: str | None = None, if_version: int | None = None
    ) -> Policy:
        """Stores a new version, which holds everywhere within a second."""
        return Policy._parse(self._call("ApplyPolicy", source=source, level=level, keyId=key_id, ifVersion=if_version))

    def remove(self, *, level: Level | None = None, key_id: str | None = None) -> Policy:
        return Policy._parse(self._call("ApplyPolicy", remove=True, level=level, keyId=key_id))

    def get(self, *, level: Level | None = None, key_id: str | None = None, version: int | None = None) -> Policy:
        return Policy._parse(self._call("GetPolicy", level=level, keyId=key_id, version=version))

    def list(self) -> builtins.list[Policy]:
        """Returns those in force in the project, the highest first."""
        return [Policy._parse(m) for m in self._call("ListPolicies")["policies"]]

    def history(self, *, level: Level | None = None, key_id: str | None = None) -> Iterator[Policy]:
        request = {"level": level, "keyId": key_id}
        return map(Policy._parse, self._transport.pages("PolicyService/ListPolicyVersions", request, "versions"))

    def explain(
        self,
        action: str,
        attributes: Mapping[str, object] | None = None,
        *,
        key_id: str | None = None,
        sandbox_id: str | None = None,
        draft: str | None = None,
        level: Level | None = None,
    ) -> Explanation:
        """Decides on an action without doing it. ``draft`` stands in for the policy at ``level``."""
        stand_in = {"source": draft, "level": level, "keyId": key_id if level == "key" else None}
        m = self._call(
            "ExplainPolicy",
            action=action,
            attributes=dict(attributes or {}),
            keyId=key_id,
            sandboxId=sandbox_id,
            draft=None if draft is None else stand_in,
        )
        rulings, over_rates = ([Ruling._parse(r) for r in m[name]] for name in ("rulings", "overRates"))
        return Explanation(Ruling._parse(m["decision"]), rulings, over_rates, m["policies"])

    def simulate(
        self,
        draft: str,
        *,
        level: Level | None = None,
        key_id: str | None = None,
        since: datetime | None = None,
        sandbox_id: str | None = None,
    ) -> Simulation:
        """Replays recorded actions, by default the last week's, and lists what the draft would change."""
        m = self._call(
            "SimulatePolicy",
            draft={"source": draft, "level": level, "keyId": key_id},
            since=since and since.astimezone(timezone.utc).isoformat(),
            sandboxId=sandbox_id,
        )
        changes = [PolicyChange._parse(c) for c in m["changes"]]
        return Simulation(int(m["replayed"]), int(m["changed"]), changes, _optional_time(m.get("stoppedAt")))

    def suggest(self, *sandbox_ids: str) -> Suggestion:
        """Writes the narrowest rules that allow what the sandboxes did on the network."""
        m = self._call("SuggestPolicy", sandboxIds=sandbox_ids)
        return Suggestion(m["source"], m["allow"], m["http"])

    def starters(self) -> dict[str, str]:
        return dict(self._call("ListStarterPolicies")["sources"])

    def _call(self, method: str, **fields: object) -> Message:
        return self._transport.call(f"PolicyService/{method}", fields)
