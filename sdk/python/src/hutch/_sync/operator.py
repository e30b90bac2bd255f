# Code generated from ../_async/operator.py by ./task generate. DO NOT EDIT.
"""The operator's calls, which are about all orgs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta, timezone

from .._arguments import _seconds, new_id
from .._billing import Amount, BillingInfo, LedgerEntry, _nanos
from .._endpoint import RETRIES, Endpoint
from .._errors import invalid
from .._joining import JoinToken
from .._network import Entries, listed
from .._nodes import Node
from .._operator import (
    AbuseFlag,
    BillingDifference,
    Lifting,
    OrgDetails,
    OrgSummary,
    PlanSummary,
    Reconciliation,
    Sighting,
    SignUp,
    Trace,
)
from .._placement import Tier
from .._suspensions import Suspension
from .._wire import Message
from .transport import Transport


class Operator:
    """Needs a personal token with ``installation.operate``, from HUTCH_TOKEN by default.

    An ``org`` is an id, or a name that no other org has.
    """

    def __init__(self, *, url: str | None = None, api_key: str | None = None, retries: int = RETRIES) -> None:
        self._transport = Transport(Endpoint.of_person(url, api_key, retries))

    def orgs(
        self, *, search: str | None = None, plan: str | None = None, page_size: int | None = None
    ) -> Iterator[OrgSummary]:
        """Yields them, newest first. ``search`` is a part of a name or of a member's address, or the start of an id."""
        pages = self._pages("OperatorService/ListAllOrgs", "orgs", search=search, plan=plan, pageSize=page_size)
        return (OrgSummary._parse(m) for m in pages)

    def org(self, org: str) -> OrgDetails:
        """Returns its people, its limits and what it holds."""
        return OrgDetails._parse(self._call("OperatorService/InspectOrg", org=org))

    def plans(self) -> list[PlanSummary]:
        """Returns the ladder from the bottom, and last "unlimited"."""
        return [PlanSummary._parse(m) for m in (self._call("OperatorService/ListAllPlans"))["plans"]]

    def assign_plan(self, org: str, plan: str) -> OrgDetails:
        """Gives it a plan, "unlimited", or "default" to follow the plans file. What it has already stays."""
        return OrgDetails._parse(self._call("OperatorService/AssignPlan", org=org, plan=plan))

    def override_limits(
        self, org: str, limits: Mapping[str, int | str | None] | None = None, *, clear: bool = False
    ) -> OrgDetails:
        """Sets limits to a number, an egress mode or "unlimited". None takes an override away, and ``clear`` all."""
        values = {name: "plan" if value is None else str(value) for name, value in (limits or {}).items()}
        return OrgDetails._parse(self._call("OperatorService/OverrideLimits", org=org, limits=values, clear=clear))

    def nodes(self, *, search: str | None = None, page_size: int | None = None) -> Iterator[Node]:
        """Yields them by name. ``search`` is a part of a name, or a label as KEY=value."""
        pages = self._pages("FleetService/ListNodes", "nodes", search=search, pageSize=page_size)
        return (Node._parse(m) for m in pages)

    def node(self, name: str) -> Node:
        """Returns one, with the sandboxes that its drain can't move."""
        return Node._parse(self._call("FleetService/GetNode", name=name))

    def update_node(
        self,
        name: str,
        *,
        labels: Mapping[str, str] | None = None,
        unlabel: Entries = (),
        dedicate: str | None = None,
        share: bool = False,
        cap: int | None = None,
        max_tier: Tier | None = None,
        address: str | None = None,
    ) -> Node:
        """Changes what is given. ``dedicate`` names an org, ``share`` opens it to all, and a ``cap`` of 0 is none."""
        if dedicate is not None and (share or not dedicate):
            raise invalid("dedicate is empty, or given with share", "Name an org, or pass share=True alone.")
        change = {"name": name, "labels": dict(labels or {}), "unlabel": listed(unlabel), "cap": cap}
        change |= {"maxTier": max_tier, "address": address}
        m = self._transport.call("FleetService/UpdateNode", {**change, "org": "" if share else dedicate})
        return Node._parse(m)

    def cordon(self, name: str) -> Node:
        """Closes a node to new sandboxes. Those that are there go on."""
        return Node._parse(self._call("FleetService/CordonNode", name=name))

    def uncordon(self, name: str) -> Node:
        """Opens it again, and ends its drain."""
        return Node._parse(self._call("FleetService/UncordonNode", name=name))

    def drain(self, name: str, *, allow_restart: bool = False) -> Node:
        """Cordons it and has its sandboxes moved, without waiting. ``allow_restart`` lets them lose their memory."""
        return Node._parse(self._call("FleetService/DrainNode", name=name, allowRestart=allow_restart))

    def create_join_token(
        self,
        max_tier: Tier,
        *,
        name: str | None = None,
        address: str | None = None,
        replace: bool = False,
        labels: Mapping[str, str] | None = None,
        org: str | None = None,
        lifetime: float | timedelta | None = None,
    ) -> JoinToken:
        """Makes a token with which one node can join, for an hour by default. ``org`` dedicates the node.

        With ``replace`` it takes the place of the node that has the name, with that one's sandboxes.
        """
        answer = self._call(
            "JoinService/CreateJoinToken",
            maxTier=max_tier,
            name=name,
            address=address,
            replace=replace,
            labels=dict(labels or {}),
            org=org,
            lifetimeSeconds=_seconds(lifetime),
        )
        return JoinToken._parse(answer["token"], answer["secret"])

    def join_tokens(self, *, page_size: int | None = None) -> Iterator[JoinToken]:
        """Yields them, newest first."""
        pages = self._pages("JoinService/ListJoinTokens", "tokens", pageSize=page_size)
        return (JoinToken._parse(m) for m in pages)

    def withdraw_join_token(self, id: str) -> JoinToken:
        """Ends one that has not been used."""
        return JoinToken._parse(self._call("JoinService/WithdrawJoinToken", id=id))

    def revoke_node(self, name: str) -> int:
        """Shuts a node out, and returns how many sandboxes it holds, which are then lost."""
        return int((self._call("JoinService/RevokeNode", name=name))["sandboxes"])

    def remove_node(self, name: str) -> None:
        """Revokes a node that holds nothing, and frees its name."""
        self._call("JoinService/RemoveNode", name=name)

    def sign_ups(self, *, search: str | None = None, page_size: int | None = None) -> Iterator[SignUp]:
        """Yields those who wait for an account, and those who have yet to take theirs, oldest first."""
        pages = self._pages("OperatorService/ListSignUps", "signUps", search=search, pageSize=page_size)
        return (SignUp._parse(m) for m in pages)

    def admit_sign_up(self, email: str, *, invite: bool = False) -> str | None:
        """Lets an address on the list sign up, or with ``invite`` any. If no mail is sent, it returns their link."""
        return (self._call("OperatorService/AdmitSignUp", email=email, invite=invite))["link"] or None

    def remove_sign_up(self, email: str) -> None:
        """Takes an address off the list. A link that it has been sent works until it expires."""
        self._call("OperatorService/RemoveSignUp", email=email)

    def suspend(
        self,
        orgs: Entries = (),
        *,
        key_id: str | None = None,
        everything: bool = False,
        reason: str = "",
        abuse: bool = False,
    ) -> list[Suspension]:
        """Suspends some orgs, one key or everything: all that is named, or nothing. Their people read the reason."""
        reach = {"orgs": listed(orgs), "keyId": key_id, "everything": everything}
        m = self._call("KillSwitchService/Suspend", **reach, reason=reason, abuse=abuse)
        return list(map(Suspension._parse, m["suspensions"]))

    def unsuspend(
        self, orgs: Entries = (), *, key_id: str | None = None, everything: bool = False, kind: str | None = None
    ) -> Lifting:
        """Lifts the suspensions of one kind, or by default the operator's and those for abuse."""
        reach = {"orgs": listed(orgs), "keyId": key_id, "everything": everything}
        m = self._call("KillSwitchService/Unsuspend", **reach, kind=kind)
        return Lifting(list(map(Suspension._parse, m["lifted"])), list(map(Suspension._parse, m["remaining"])))

    def suspensions(self, *, org: str | None = None, include_lifted: bool = False) -> Iterator[Suspension]:
        """Yields those of all orgs or of one, newest first."""
        pages = self._pages(
            "KillSwitchService/ListAllSuspensions", "suspensions", org=org, includeLifted=include_lifted
        )
        return (Suspension._parse(m) for m in pages)

    def abuse_flags(self, *, org: str | None = None, include_cleared: bool = False) -> Iterator[AbuseFlag]:
        """Yields those of all orgs or of one, newest first."""
        pages = self._pages("KillSwitchService/ListAbuseFlags", "flags", org=org, includeCleared=include_cleared)
        return (AbuseFlag._parse(m) for m in pages)

    def clear_abuse_flag(self, flag_id: str) -> AbuseFlag:
        """Notes that one has been dealt with. It lifts no suspension."""
        return AbuseFlag._parse(self._call("KillSwitchService/ClearAbuseFlag", id=flag_id))

    def trace(self, target: str, *, at: datetime | None = None, within: float | timedelta | None = None) -> Trace:
        """Finds who served a preview's URL, or dialled a name or an address, ever or ``within`` 300 s of a time."""
        when = at and at.astimezone(timezone.utc).isoformat()
        m = self._call("KillSwitchService/TraceReport", target=target, at=when, withinSeconds=_seconds(within))
        return Trace(list(map(Sighting._parse, m["sightings"])), m["truncated"])

    def billing(self, org: str, month: str | None = None) -> BillingInfo:
        """Returns where an org stands, with the statement of a month such as "2027-01". Default: this one."""
        return BillingInfo._parse(self._call("CreditService/GetOrgBilling", org=org, month=month))

    def ledger(self, org: str) -> Iterator[LedgerEntry]:
        """Yields the changes of an org's credit, newest first."""
        return (LedgerEntry._parse(m) for m in self._pages("CreditService/ListOrgLedger", "entries", org=org))

    def grant_credit(
        self, org: str, amount: Amount, *, note: str = "", idempotency_key: str | None = None
    ) -> LedgerEntry:
        """Gives dollars, or takes a negative amount back. A repeat with the same key grants nothing more."""
        grant = {"amountNanos": _nanos("amount", amount), "idempotencyKey": idempotency_key or new_id()}
        return LedgerEntry._parse(self._call("CreditService/GrantCredit", org=org, note=note, **grant))

    def reconcile(self, org: str | None = None) -> Reconciliation:
        """Compares Hutch's books with Stripe's now, for every org or for one."""
        m = self._call("CreditService/ReconcileBilling", org=org)
        return Reconciliation(list(map(BillingDifference._parse, m["differences"])), m["compared"])

    def billing_differences(self) -> list[BillingDifference]:
        """Returns what differed when each org was last compared."""
        m = self._call("CreditService/ListBillingDifferences")
        return list(map(BillingDifference._parse, m["differences"]))

    def _call(self, procedure: str, **message: object) -> Message:
        return self._transport.call(procedure, _checked(message))

    def _pages(self, procedure: str, field: str, **message: object) -> Iterator[Message]:
        return self._transport.pages(procedure, _checked(message), field)


def _checked(message: Message) -> Message:
    # An empty one, as from an unset variable, would mean every org.
    if message.get("org") == "":
        raise invalid("org is empty", "Name one, or pass None where all are meant.")
    return message
