"""Where an org's sandboxes may run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ._errors import invalid
from ._transport import Message, Transport

Tier = Literal["kernel", "gvisor", "pvm", "hardware-kvm"]
"""A strength of isolation. The weakest is first."""


@dataclass(frozen=True)
class NodeKind:
    runtime: str
    tier: Tier
    capabilities: list[str]
    labels: dict[str, str]


@dataclass(frozen=True)
class PlacementInfo:
    installation_min_tier: Tier
    min_tier: Tier | None
    """The org's floor."""
    template_min_tiers: dict[str, Tier]
    dedicated: bool
    """Whether new sandboxes run only on nodes that no other org uses."""
    node_kinds: list[NodeKind]
    """What the org can use now, strongest first."""

    @classmethod
    def _parse(cls, m: Message) -> PlacementInfo:
        kinds = [NodeKind(k["runtime"], k["tier"], k["capabilities"], k["labels"]) for k in m["nodeKinds"]]
        return cls(m["installationMinTier"], m["minTier"] or None, m["templateMinTiers"], m["dedicated"], kinds)


class Placement:
    """Reads and sets the org's floors. A sandbox gets at least the highest that applies to it, or is refused."""

    def __init__(self, *, url: str | None = None, api_key: str | None = None) -> None:
        self._transport = Transport(url, api_key)

    def get(self) -> PlacementInfo:
        return PlacementInfo._parse(self._transport.call("PlacementService/GetPlacement", {}))

    def set_min_tier(self, min_tier: Tier | None, *, template: str | None = None) -> PlacementInfo:
        """Sets the org's floor, or one template's. None removes it. Needs a personal token with ``org.manage``."""
        if "" in (min_tier, template):
            raise invalid("min_tier or template is empty", "Name one, or pass None.")
        request = {"minTier": min_tier, "template": template}
        return PlacementInfo._parse(self._transport.call("PlacementService/SetMinTier", request))
