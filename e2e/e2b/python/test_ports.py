import json
import os
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from e2b import Sandbox, SandboxException
from flavours import NEWEST, eventually, needs_newest
from visitor import echo_by_websocket, serve, visit

once = pytest.mark.skipif(not NEWEST, reason="it tests Hutch's rules, which the newest client's suite does")
PUBLIC, PRIVATE = {"allow_public_traffic": True}, {"allow_public_traffic": False}


def refusal(answer):
    body = answer.json()
    assert body["code"] == answer.status_code
    return answer.status_code, body["message"], body["sandboxId"], body["port"]


def becomes(status, sb, port, token=None):
    """A replica believes a route for half a second."""
    [answer] = eventually(lambda: [a for a in [visit(sb, port, token)] if a.status_code == status])
    return answer


def records(project, sb, action):
    found = project.call("AuditService/SearchAudit", filter={"sandbox": sb.sandbox_id, "action": action})
    return [json.loads(entry["record"]) for entry in found.get("entries", [])]


def test_a_port_is_public_until_its_sandbox_ends(sb):
    assert sb.get_host(3000) == f"3000-{sb.sandbox_id}.{os.environ['E2B_DOMAIN']}"
    assert refusal(visit(sb, 3000)) == (502, "The sandbox is running but port is not open", sb.sandbox_id, 3000)
    serve(sb, 3000)
    seen = visit(sb, 3000, method="POST", path="/a?b=c", content="hello").json()
    assert (seen["path"], seen["body"], seen["headers"]["host"]) == ("/a?b=c", "hello", sb.get_host(3000))
    sb.kill()
    assert refusal(visit(sb, 3000)) == (502, "The sandbox was not found", sb.sandbox_id, 3000)


def test_the_traffic_token_and_a_masked_host(e2b):
    network = PRIVATE | {"mask_request_host": "app-${PORT}.example.com:${PORT}"}
    with e2b.Sandbox.create(network=network) as sb:
        serve(sb, 3000)
        assert [visit(sb, 3000, token).status_code for token in (None, "wrong")] == [403, 403]
        headers = visit(sb, 3000, sb.traffic_access_token).json()["headers"]
        assert (headers["host"], headers["x-forwarded-host"]) == ("app-3000.example.com:3000", sb.get_host(3000))
        assert sb.traffic_access_token not in str(headers)
        assert echo_by_websocket(sb, 3000, "hello") == "hello"
        assert e2b.Sandbox.connect(sb.sandbox_id).traffic_access_token == sb.traffic_access_token
        sb.update_network({"allow_internet_access": False})
        assert sb.get_info().network.items() >= network.items()


@needs_newest
def test_https_ports(e2b):
    with e2b.Sandbox.create(network={"https_ports": [3001], "expose_localhost_ports": True}) as sb:
        serve(sb, 3000, "tls:3001", "tls:3002")
        assert [visit(sb, port).status_code for port in (3000, 3001, 3001, 3002)] == [200, 200, 200, 502]
        assert visit(sb, 3001, method="POST", content="x" * 100_000).json()["body"] == "x" * 100_000
        assert echo_by_websocket(sb, 3001, "hello") == "hello"
        assert sb.get_info().network["https_ports"] == [3001]


@needs_newest
def test_options_that_are_refused(e2b):
    for network, words in [
        ({"expose_localhost_ports": False}, "exposeLocalhostPorts"),
        ({"https_ports": [49983]}, "httpsPorts"),
        ({"https_ports": [65536]}, "httpsPorts"),
        ({"mask_request_host": "a\r\nb: c"}, "maskRequestHost"),
        ({"mask_request_host": "${HOST}"}, "maskRequestHost"),
    ]:
        with pytest.raises(e2b.SandboxException, match=words):
            e2b.Sandbox.create(network=network)


@once
def test_only_a_visitor_who_is_let_in_wakes_a_sandbox():
    with Sandbox.create(network=PRIVATE, lifecycle={"on_timeout": "pause", "auto_resume": True}) as sb:
        sb.pause()
        assert (visit(sb, 3000).status_code, sb.get_info().state) == (403, "paused")
        assert "port is not open" in visit(sb, 3000, sb.traffic_access_token).text
        assert sb.get_info().state == "running"
    with Sandbox.create() as sb:
        sb.pause()
        assert refusal(visit(sb, 3000)) == (502, "The sandbox was not found", sb.sandbox_id, 3000)
        assert sb.get_info().state == "paused"
        assert "port is not open" in visit(sb.connect(), 3000).text
        serve(sb, 3000)
        becomes(200, sb, 3000)


@once
def test_a_token_is_for_one_sandbox_and_ends_with_its_key(project):
    with Sandbox.create(network=PRIVATE, **project.key) as sb:
        [fork] = sb.fork()
        serve(fork, 3000)
        tokens = None, sb.traffic_access_token, fork._envd_access_token, fork.traffic_access_token
        assert [visit(fork, 3000, token).status_code for token in tokens] == [403, 403, 403, 200]
        other_id, other = project.new_key()
        token = Sandbox.connect(fork.sandbox_id, **other).traffic_access_token
        assert visit(fork, 3000, token).status_code == 200
        project.call("CredentialService/RevokeCredential", kind="key", id=other_id)
        becomes(403, fork, 3000, token)
        fork.kill()


@once
def test_policy_narrows_the_default_at_each_visit(project):
    rule = "{name: only-3000, action: preview.share, when: 'share == \"public\" && port != 3000', %s}"
    with Sandbox.create(**project.key) as sb:
        serve(sb, 3000, 3001, 9222)
        assert [visit(sb, port).status_code for port in (3000, 3001, 9222)] == [200, 200, 403]
        for held, words in [
            ("tier: blocked", "is blocked"),
            ("tier: approval_required", "asks for an approval"),
            ("tier: autonomous, rate: {max: 5, window: 1h, then: blocked}", "puts a rate"),
        ]:
            project.policy(rule % held)
            eventually(lambda words=words: words in visit(sb, 3001).text)
            status, message, _, _ = refusal(visit(sb, 3001))
            assert (status, "only-3000" in message) == (403, True)
            assert (visit(sb, 3000).status_code, visit(sb, 3001, sb.traffic_access_token).status_code) == (200, 200)
        assert not project.call("ApprovalService/ListApprovals").get("approvals")

        project.policy("{name: no-way-in, action: [preview.share, port.forward], tier: blocked}")
        assert "no-way-in" in becomes(403, sb, 3000, sb.traffic_access_token).text
        Sandbox.create(**project.key).kill()
        with pytest.raises(SandboxException, match="no-way-in"):
            Sandbox.create(network=PUBLIC, **project.key)


@once
def test_a_sandbox_stays_under_its_creators_policy(project):
    with Sandbox.create(**project.key) as sb:
        [fork] = Sandbox.connect(sb.sandbox_id, **project.new_key()[1]).fork()
        assert visit(fork, 3000).status_code == 502
        source = "{version: 1, rules: [{name: mine, action: preview.share, tier: blocked}]}"
        project.call("PolicyService/ApplyPolicy", level="key", keyId=project.key_id, source=source)
        assert "mine" in becomes(403, fork, 3000).text
        fork.kill()


@once
def test_asking_for_public_ports_takes_an_approval_that_no_fork_has(project):
    project.policy("{name: ask, action: preview.share, tier: approval_required}")
    with ThreadPoolExecutor() as threads:
        creating = threads.submit(Sandbox.create, network=PUBLIC, **project.key)
        project.decide("approve")
    with creating.result() as sb:
        [fork] = sb.fork()
        assert (visit(sb, 3000).status_code, visit(fork, 3000).status_code) == (502, 403)
        fork.kill()


@once
def test_a_key_that_may_not_expose_makes_no_port_public(project):
    _, key = project.new_key(["sandbox.create", "sandbox.read", "sandbox.manage"])
    with Sandbox.create(**key) as sb:
        assert visit(sb, 3000).status_code == 403
    with pytest.raises(SandboxException, match=r"process\.exec"):
        Sandbox.create(network=PUBLIC, **key)


@once
def test_an_owner_sees_the_ports_and_closes_them(project):
    project.policy("{name: tell-me, action: preview.share, when: 'share == \"public\"', tier: notify}")
    with Sandbox.create(**project.key) as sb:
        serve(sb, 3000, 3001, 3002, 3003)
        assert [visit(sb, port).status_code for port in range(3000, 3005)] == [200] * 4 + [502]
        [every] = project.call("PreviewService/ListPreviews", sandboxId=sb.sandbox_id)["previews"]
        assert (every.get("port", 0), every["share"], every["label"]) == (0, "public", f"PORT-{sb.sandbox_id}")
        [notice] = eventually(lambda: records(project, sb, "preview.share"))
        assert "tell-me" in json.dumps(notice)
        assert records(project, sb, "sandbox.create")[0]["details"]["all_ports"] == "public"
        assert len(records(project, sb, "preview.open")) == 1

        project.call("PreviewService/Expose", sandboxId=sb.sandbox_id, port=3000)
        project.call("PreviewService/Expose", sandboxId=sb.sandbox_id, port=3001, label=project.name)
        assert [visit(sb, port).status_code for port in (3000, 3001, 3002)] == [401, 401, 200]
        assert visit(sb, 3001, sb.traffic_access_token).status_code == 200
        [fork] = sb.fork()
        assert [visit(fork, port).status_code for port in (3000, 3001)] == [404, 404]
        assert visit(fork, 3004).status_code == 502
        fork.kill()
        for port in 3000, 3002:
            project.call("PreviewService/Unexpose", sandboxId=sb.sandbox_id, port=port)
        assert [visit(sb, port).status_code for port in (3000, 3002, 3003)] == [404, 404, 200]
        project.call("PreviewService/Unexpose", sandboxId=sb.sandbox_id, port=0)
        assert visit(sb, 3003, sb.traffic_access_token).status_code == 404
        assert [
            p["port"] for p in project.call("PreviewService/ListPreviews", sandboxId=sb.sandbox_id)["previews"]
        ] == [3001]
        assert sb.commands.run("echo on").stdout == "on\n"


@once
def test_each_port_that_a_token_opens_is_on_record(project):
    project.policy("{name: tell-me, action: preview.share, when: 'port == 3001', tier: notify}")
    with Sandbox.create(network=PRIVATE, **project.key) as sb, Sandbox.create(network=PUBLIC, **project.key) as public:
        assert [visit(sb, port, sb.traffic_access_token).status_code for port in (3000, 3001)] == [502, 502]
        assert visit(public, 3001).status_code == 502
        for sandbox in sb, public:
            [notice] = eventually(lambda sandbox=sandbox: records(project, sandbox, "preview.share"))
            assert notice["details"]["port"] == 3001
        assert sorted(record["details"]["port"] for record in records(project, sb, "preview.open")) == [3000, 3001]


@once
def test_a_native_sandbox_serves_only_what_is_exposed(project):
    with Sandbox.connect(project.call("SandboxService/CreateSandbox")["id"], **project.key) as sb:
        assert visit(sb, 3000, sb.traffic_access_token).status_code == 404
        project.call("PreviewService/Expose", sandboxId=sb.sandbox_id, port=3000)
        assert visit(sb, 3000, sb.traffic_access_token).headers["Hutch-Preview-Error"] == "port_closed"
        own = project.call("PreviewService/Expose", sandboxId=sb.sandbox_id, port=49999, share="public")
        assert own["label"] == f"049999-{sb.sandbox_id}"
        assert visit(sb, "049999").headers["Hutch-Preview-Error"] == "port_closed"


@once
def test_headers_lead_to_no_app():
    with Sandbox.create() as sb:
        url = os.environ["HUTCH_URL"] + "/e2b/sandbox/health"
        headers = {"E2b-Sandbox-Id": sb.sandbox_id, "X-Access-Token": sb._envd_access_token}
        assert httpx.get(url, headers=headers | {"E2b-Sandbox-Port": "49983"}).status_code == 204
        answer = httpx.get(url, headers=headers | {"E2b-Sandbox-Port": "3000"})
        assert (answer.status_code, "getHost" in answer.text) == (400, True)
