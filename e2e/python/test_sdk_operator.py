"""The operator's calls and logging in, through the SDK."""

from datetime import datetime, timezone
from decimal import Decimal

import pytest
from console import sign_up
from playwright.sync_api import expect

import hutch


def test_the_operator(sdk, dev, page):
    tenant = sign_up(dev, page)
    operator, org = sdk.Operator(api_key=dev.token), hutch.Credentials(api_key=tenant.key).whoami().org_id
    with pytest.raises(hutch.PermissionDeniedError):
        sdk.Operator(api_key=tenant.token).plans()
    (summary,) = operator.orgs(search=tenant.email)
    assert (summary.id, summary.owner, summary.assigned_plan, summary.month_cost) == (org, tenant.email, None, 0)
    assert operator.plans()[-1].name == "unlimited"
    assert operator.assign_plan(org, "free").org.plan == "free"
    assert operator.override_limits(org, {"sandboxes": 1}).limits["sandboxes"].override == "1"

    with hutch.Sandbox.create(api_key=tenant.key, disk_mib=64) as sb:
        details = operator.org(org)
        assert (details.limits["sandboxes"].held, details.members[0].email) == (1, tenant.email)
        (seen,) = operator.trace(sb.expose(3000).url, at=datetime.now(timezone.utc), within=600).sightings
        assert (seen.sandbox_id, seen.port, seen.last_at) == (sb.id, 3000, None)
        (suspension,) = operator.suspend(org, reason="Phishing", abuse=True)
        with pytest.raises(hutch.SuspendedError, match="Phishing"):
            sb.exec("true")
        assert [(s.id, s.kind, s.org_name) for s in operator.suspensions(org=org)] == [
            (suspension.id, "abuse", summary.name)
        ]
        lifting = operator.unsuspend([org])
        assert ([s.id for s in lifting.lifted], lifting.remaining) == ([suspension.id], [])
    assert operator.override_limits(org, {"sandboxes": None}).limits["sandboxes"].override is None

    dev.sql(f"INSERT INTO abuse_flags VALUES ('{org}', '{org}', 'cpu', 'mining', false)")
    (flag,) = operator.abuse_flags(org=org)
    assert (flag.evidence, flag.cleared_at, bool(operator.clear_abuse_flag(flag.id).cleared_at)) == (
        "mining",
        None,
        True,
    )

    assert "/verify?token=" in operator.admit_sign_up(f"{org}@example.com", invite=True)
    assert [bool(entry.admitted_at) for entry in operator.sign_ups(search=org)] == [True]
    operator.remove_sign_up(f"{org}@example.com")
    assert list(operator.sign_ups(search=org)) == []
    assert operator.billing(org).statement.invoiced == Decimal(0)
    with pytest.raises(hutch.InvalidArgumentError, match="org is empty"):
        operator.reconcile("")


def test_join_tokens(sdk, dev):
    operator = sdk.Operator(api_key=dev.token)
    token = operator.create_join_token("gvisor", name="Rack.7", labels={"rack": "7"}, lifetime=60)
    assert (token.state, token.max_tier, token.name, token.labels) == ("open", "gvisor", "rack-7", {"rack": "7"})
    assert (token.expires_at - token.created_at).total_seconds() == 60
    assert token.secret.startswith("hutch_join_")
    assert token.secret not in repr(token)
    assert operator.withdraw_join_token(token.id).state == "withdrawn"
    assert [(t.state, t.secret) for t in operator.join_tokens(page_size=1) if t.id == token.id] == [("withdrawn", None)]
    for call in (operator.revoke_node, operator.remove_node):
        with pytest.raises(hutch.NotFoundError, match="node_not_found"):
            call("absent")


def test_login(sdk, dev, page, monkeypatch):
    person = sign_up(dev, page)
    monkeypatch.delenv("HUTCH_API_KEY")
    login = sdk.Login()
    pending = login.start("my script", extra_scopes="keys.read")
    assert pending.secret not in repr(pending)
    with pytest.raises(hutch.PreconditionError, match="login_pending"):
        login.wait(pending, timeout=0)

    page.goto(pending.url)
    expect(page.get_by_text(pending.code)).to_be_visible()
    page.get_by_role("button", name="Allow").click()
    credentials = sdk.Credentials(api_key=login.wait(pending))
    me = credentials.whoami()
    assert (me.email, "keys.read" in me.permissions) == (person.email, True)
    credentials.logout()
    with pytest.raises(hutch.AuthenticationError):
        credentials.whoami()
