"""The operator's nodes, in a browser and through the SDK. A node that never answers stands beside the real one."""

import uuid

import pytest
from console import check, confirm, go, sign_up, sign_up_as_operator
from hutch_dev import Dev
from playwright.sync_api import expect

import hutch
from hutch import Sandbox


@pytest.fixture
def spare(dev: Dev):
    name = "spare-" + uuid.uuid4().hex[:8]
    dev.sql(
        "INSERT INTO nodes (name, address, cordoned_at) "
        f"SELECT '{name}-' || n, '127.0.0.1:1', now() FROM generate_series(1, 3) n"
    )
    yield name
    dev.sql(f"UPDATE nodes SET org_id = NULL, revoked_at = now(), removed_at = now() WHERE name LIKE '{name}%'")


def test_the_nodes_page(dev: Dev, new_page, spare: str) -> None:
    theirs, page = new_page(), new_page()
    tenant = sign_up(dev, theirs)
    org = hutch.Credentials(api_key=tenant.key).whoami().org_id
    assert theirs.request.get(dev.url + "/operator/nodes").status == 403

    def press(name: str) -> None:
        button = page.get_by_role("button", name=name)
        with page.expect_navigation():
            confirm(button) if name == "Drain node" else button.click()

    sign_up_as_operator(dev, page)
    page.goto(dev.url + "/keys")
    go(page, "Operator")
    page.get_by_role("navigation", name="Operator").get_by_role("link", name="Nodes").click()
    row = page.get_by_role("row").filter(has=page.get_by_role("link", name="dev", exact=True))
    for part in ("up", "Hutch ", "of 1000", "vCPU on", "All orgs"):
        expect(row).to_contain_text(part)
    check(page, "operator-nodes")
    page.get_by_label("Name, or label").fill(spare + "-2")
    press("Search")
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator("tbody .badge")).to_have_text(["down", "cordoned"])
    page.get_by_role("link", name=spare + "-2").click()

    page.get_by_label("Most sandboxes").fill("9999")
    press("Set cap")
    expect(page.locator(".field-error")).to_contain_text("5000")
    page.get_by_label("Most sandboxes").fill("7")
    press("Set cap")
    expect(page.get_by_role("region", name="Summary")).to_contain_text("0 of 7")
    page.get_by_role("textbox", name="Label").fill("a=<img src=x>")
    press("Set label")
    expect(page.get_by_role("main")).to_contain_text('"a"="<img src=x>" is no node label')
    page.get_by_role("textbox", name="Label").fill(" rack = r7 ")
    press("Set label")
    expect(page.get_by_role("cell", name="r7")).to_be_visible()
    press("Remove the label rack")
    expect(page.get_by_role("cell", name="r7")).to_have_count(0)
    page.get_by_role("textbox", name="Org").fill(org)
    press("Set dedication")
    expect(page.get_by_role("region", name="Summary").get_by_role("link")).to_have_attribute(
        "href", f"/operator/orgs/{org}"
    )
    page.get_by_role("textbox", name="Org").fill("")
    press("Set dedication")
    expect(page.get_by_role("region", name="Summary")).to_contain_text("All orgs")
    press("Drain node")
    expect(page.get_by_role("main")).to_contain_text("Drained.")

    with Sandbox.create(api_key=tenant.key, disk_mib=64) as sb:
        page.goto(dev.url + "/operator/nodes/dev")
        try:
            press("Cordon")
            expect(page.locator(".badge")).to_have_text(["up", "cordoned"])
            with pytest.raises(hutch.UnavailableError, match="no node takes new sandboxes"):
                Sandbox.create(api_key=tenant.key, retries=0)
            press("Drain node")
            # The page keeps itself current.
            expect(page.get_by_role("row").filter(has_text=sb.id)).to_contain_text("nowhere to go", timeout=60_000)
            check(page, "operator-node")
            press("Uncordon")
            expect(page.locator(".badge")).to_have_text(["up"])
        finally:
            hutch.Operator(api_key=dev.token).uncordon("dev")
        assert (sb.exec("echo well").stdout, sb.info().last_move) == ("well\n", None)


def test_the_nodes(sdk, dev: Dev, spare: str) -> None:
    operator, name = sdk.Operator(api_key=dev.token), spare + "-1"
    assert [node.name for node in operator.nodes(search=spare, page_size=2)] == [f"{spare}-{n}" for n in (1, 2, 3)]
    assert operator.node("dev").status.max_sandboxes == 1000
    node = operator.update_node(name, labels={"rack": spare, "old": "yes"}, cap=3)
    assert (node.cap, node.status, node.org_id) == (3, None, None)
    assert operator.update_node(name, unlabel="old", cap=0, share=True).labels == {"rack": spare}
    assert [(node.name, node.cap) for node in operator.nodes(search=f"rack={spare}")] == [(name, None)]
    assert operator.uncordon(name).cordoned_at is None
    assert operator.cordon(name).cordoned_at
    drain = operator.drain(name, allow_restart=True).drain
    assert (drain.done, drain.allow_restart, drain.stuck_sandboxes) == (True, True, [])
    with pytest.raises(hutch.InvalidArgumentError):
        operator.update_node(name, dedicate="")
    with pytest.raises(hutch.NotFoundError):
        operator.drain("absent")


def test_joining_and_revoking_in_the_console(dev: Dev, page, spare: str) -> None:
    name = spare + "-3"
    sign_up_as_operator(dev, page)
    page.goto(dev.url + "/operator/nodes")
    page.get_by_role("navigation", name="Operator").get_by_role("link", name="Join tokens").click()
    page.get_by_label("Highest tier").select_option("gvisor")
    page.get_by_label("Labels").fill("zone=eu-1")
    page.get_by_label("Replace the node").check()
    page.get_by_role("button", name="Make token").click()
    expect(page.locator("#field-name-error")).to_contain_text("needs that node's name")
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_role("button", name="Make token").click()
    expect(page.locator(".fresh")).to_contain_text("hutch_join_")
    row = page.get_by_role("row").filter(has_text=name)
    for part in ("as a replacement", "open", "gvisor", "zone=eu-1"):
        expect(row).to_contain_text(part)
    check(page, "operator-join-tokens")
    row.get_by_role("button", name="Withdraw").click()
    expect(row).to_contain_text("withdrawn")
    expect(page.locator("body")).not_to_contain_text("hutch_join_")

    page.goto(f"{dev.url}/operator/nodes/{name}")
    confirm(page.get_by_role("button", name="Revoke node"))
    expect(page.locator("#node .badge").first).to_have_text("revoked")
    confirm(page.get_by_role("button", name="Remove node"))
    expect(page).to_have_url(dev.url + "/operator/nodes")
    assert [node.name for node in hutch.Operator(api_key=dev.token).nodes(search=spare)] == [f"{spare}-1", f"{spare}-2"]
