"""Network rules and secrets, through the SDK and in a real browser."""

import pytest
from console import confirm, go, sign_up
from playwright.sync_api import expect

import hutch
from hutch import InlineSecret, Sandbox

REFLECT = 'curl -sf -H "Authorization: $KEY" https://api.test/reflect'


def masked(value):
    return f"given {'*' * len(value)} "


def test_rules(dev):
    with Sandbox.create(allow="A.test", deny=["b.test"]) as sb:
        assert sb.network.get() == sb.info().network == hutch.NetworkRules("allowlist", ["a.test"], ["b.test"], [])
        with sb.stream("curl -s a.test; curl -s c.test") as output:
            list(output)
        assert [(d.host, d.would_allow) for d in output.exit.denials] == [("c.test", "c.test")]
        assert sb.start("curl -s b.test").wait().denials[-1].would_allow is None
        assert sb.network.set(mode="open", http="get c.test/a").http == ["GET c.test/a"]
        assert sb.exec("curl -sf c.test/b").denials[-1].would_allow == "GET c.test/b"
    assert {c.host for c in sb.network.connections("denied")} == {"b.test", "c.test"}
    assert sb.network.traffic().bytes_received > sb.network.traffic().bytes_sent > 0


def test_an_empty_list_allows_nothing(dev):
    policy = hutch.NetworkPolicy(api_key=dev.token)
    try:
        assert policy.set("default", template="base", allow="pypi").template_defaults["base"].allow == ["pypi"]
        with Sandbox.create() as default, Sandbox.create(allow=[]) as closed:
            assert (default.network.get().allow, closed.network.get().allow) == (["pypi"], [])
        assert policy.set("org_ceiling", allow=[]).org_ceiling.mode == "allowlist"
        with pytest.raises(hutch.PermissionDeniedError, match="ceiling"):
            Sandbox.create(allow="pypi")
    finally:
        policy.unset("org_ceiling")
        assert policy.unset("default", template="base") == hutch.NetworkPolicyInfo(None, None, None, {}, [])


def test_secrets(dev):
    vault, own = hutch.Secrets(), hutch.Credentials().whoami().credential_id
    assert vault.set("KEY", "from the vault", hosts="api.test", keys=own).keys == [own]
    with Sandbox.create(allow="api.test", secrets="KEY") as sb:
        assert masked("from the vault") in sb.exec(REFLECT).stdout
        inline = InlineSecret("KEY", "a longer one, inline", hosts="api.test")
        assert "longer" not in repr(inline)
        sb.lend(inline)
        assert masked(inline.value) in sb.exec(REFLECT).stdout
        assert sb.info().secrets == ["KEY"]
    with pytest.raises(hutch.PermissionDeniedError, match="widens the hosts"):
        vault.set_policy("KEY", hosts="*.test", keys=own)
    for empty in (lambda: vault.set("KEY", ""), lambda: vault.set_policy("KEY", hosts="api.test", keys=[])):
        with pytest.raises(hutch.InvalidArgumentError, match="empty"):
            empty()
    vault.delete("KEY")

    managed = hutch.Secrets(api_key=dev.token)
    client = hutch.OAuthClient(
        authorization_url="https://a.test/a", token_url="https://a.test/t", client_id="c", scopes=["s"]
    )
    assert managed.set_oauth("TOKEN", client, scope="org", hosts="api.test").oauth == client
    assert managed.connect("TOKEN", scope="org").startswith("https://a.test/a?")
    assert managed.disconnect("TOKEN", scope="org").state == "disconnected"
    managed.delete("TOKEN", scope="org")
    assert vault.list() == []


def submit(page, within, button):
    with page.expect_navigation():
        within.get_by_role("button", name=button, exact=True).click()


def test_rules_and_a_secret_from_the_console(dev, page):
    key, value = sign_up(dev, page).key, "typed in the browser"
    page.goto(dev.url + "/network")
    page.get_by_text("The project's default").click()
    default = page.get_by_role("form", name="The project's default")
    default.get_by_label("Allow", exact=True).fill(" api.test \n\nhttps://<b>/x")
    submit(page, default, "Save")
    expect(page.get_by_role("alert")).to_contain_text('"https://<b>/x" is malformed')
    expect(default.locator("[name=allow]")).to_have_value(" api.test \n\nhttps://<b>/x")
    expect(default.locator("[name=allow]")).to_be_focused()
    expect(page.locator("[name=allow]").first).to_have_value("")
    default.locator("[name=allow]").fill("api.test")
    submit(page, default, "Save")

    go(page, "Secrets")
    page.get_by_label("Name", exact=True).fill("KEY")
    page.locator("[name=value]").fill(value)
    submit(page, page, "Save secret")
    expect(page.get_by_role("alert")).to_contain_text("needs hosts")
    assert value not in page.content()
    page.locator("[name=value]").fill(value + "\n")
    page.locator("[name=hosts]").fill("api.test")
    submit(page, page, "Save secret")

    with Sandbox.create(api_key=key) as sb:
        page.goto(f"{dev.url}/sandboxes/{sb.id}/network")
        submit(page, page, "Lend")
        assert masked(value) in sb.exec(REFLECT).stdout
        page.locator("[name=deny]").fill("api.test")
        submit(page, page, "Save")
        assert sb.exec(REFLECT).exit_code != 0
        confirm(page.get_by_role("button", name="Withdraw"))
        expect(page.get_by_role("button", name="Lend")).to_be_visible()
        expect(page.get_by_role("row", name="GET /reflect")).to_contain_text("Secrets: KEY")
        page.get_by_role("link", name="denied").click()
        expect(page.get_by_role("row").nth(1)).to_contain_text("sandbox: deny api.test")
        assert sb.info().secrets == []

    go(page, "Secrets")
    page.get_by_role("link", name="Change").click()
    expect(page.locator("[name=hosts]")).to_have_value("api.test")
    assert value not in page.content()
    confirm(page.get_by_role("button", name="Delete KEY"))
    expect(page.get_by_text("No secrets yet")).to_be_visible()
    assert hutch.Secrets(api_key=key).list() == []


def test_connecting_an_oauth_secret(dev, page):
    key = sign_up(dev, page).key
    page.goto(dev.url + "/secrets")
    page.get_by_label("Name", exact=True).fill("TOKEN")
    page.locator("[name=hosts]").fill("api.test")
    page.get_by_text("Get the value from an OAuth provider").click()
    for label, path in {"Authorization URL": "authorize", "Token URL": "token", "Revocation URL": "revoke"}.items():
        page.get_by_label(label).fill("https://oauth.test/" + path)
    page.get_by_label("Client id").fill("hutch")
    page.get_by_label("Client secret").fill("the-clients-own-secret")
    submit(page, page, "Save secret")
    submit(page, page, "Connect TOKEN")
    page.get_by_role("link", name="Continue to the provider").click()
    expect(page.get_by_role("row", name="TOKEN")).to_contain_text("ready")

    # A change of its policy leaves it connected.
    page.get_by_role("link", name="Change").click()
    page.locator("[name=hosts]").fill("api.test:443")
    submit(page, page, "Save secret")
    with Sandbox.create(api_key=key, allow="api.test", secrets="TOKEN") as sb:
        me = 'curl -sf -H "Authorization: Bearer $TOKEN" https://api.test/me'
        assert sb.exec(me).exit_code == 0
        confirm(page.get_by_role("button", name="Disconnect"))
        expect(page.get_by_role("row", name="TOKEN")).to_contain_text("disconnected")
        assert "401" in sb.exec(me + " -S").stderr
