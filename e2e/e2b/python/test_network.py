from concurrent.futures import ThreadPoolExecutor

import pytest
from e2b import Sandbox, SandboxException, SandboxNotFoundException
from flavours import NEWEST, needs_newest
from native import call
from outside import ALL, BOTH, OTHER, SERVER, authorize, connections, given, reached, trail

once = pytest.mark.skipif(not NEWEST, reason="guards are tested with the newest client")


def rules_of(info):
    return {name: info.network[name] for name in ("allow_out", "deny_out", "rules") if name in (info.network or {})}


def denial(project, sb):
    return connections(project.call, sb, "denied")[0]["rule"]


def test_an_allow_entry_wins_and_an_update_replaces_all(e2b):
    hosts = ["api.test", "a.b.wild.test", "wild.test", SERVER, OTHER]
    with e2b.Sandbox.create(allow_internet_access=False) as sb:
        assert reached(sb, *hosts) == []
        assert sb.get_info().allow_internet_access is False
        for network, reachable in [
            ({"allow_out": ["API.test", "*.wild.test", OTHER], "deny_out": [ALL]}, [*hosts[:2], OTHER]),
            ({"allow_out": [OTHER], "deny_out": [BOTH]}, [OTHER]),
            ({"allow_out": [OTHER]}, hosts),
            ({"allow_out": ["api.test"]}, ["api.test"]),
            ({"deny_out": [OTHER]}, hosts[:-1]),
            ({}, hosts),
        ]:
            sb.update_network(network)
            assert reached(sb, *hosts) == reachable, network
            assert rules_of(sb.get_info()) == network
        e2b.Sandbox.update_network(sb.sandbox_id, {"allow_internet_access": False})
        assert reached(sb, SERVER) == []
    with pytest.raises(e2b.SandboxNotFoundException):
        sb.update_network({})


def test_headers_are_set_for_the_narrowest_host_and_only_over_tls(e2b):
    rules = authorize("exact") | authorize("wide", "*.test") | authorize("narrow", "*.b.test") | {"none.test": []}
    rules["two.test"] = [{}, *authorize("first")["api.test"], *authorize("second", header="authorization")["api.test"]]
    with e2b.Sandbox.create(network={"rules": rules}) as sb:
        seen = [given(sb, host, "-H 'Authorization: own'") for host in ("api.test", "c.test", "a.b.test", "none.test")]
        assert seen == ["exact", "wide", "narrow", "own"]
        assert given(sb, "two.test", "--http1.1 -H 'Connection: Authorization'") == "second"
        assert given(sb, scheme="http") == ""
        assert "not TLS" in connections(call, sb, "withheld")[0]["rule"]
        assert rules_of(sb.get_info()) == {"rules": rules}

        only = {"allow_out": lambda ctx: list(ctx.rules), "deny_out": lambda ctx: [ctx.all_traffic]}
        sb.update_network({"rules": authorize("next"), **only})
        assert (given(sb), reached(sb, "c.test")) == ("next", [])
        sb.update_network({"rules": authorize("next"), "deny_out": [ALL]})
        assert reached(sb, "api.test") == []
        sb.update_network({})
        assert given(sb) == ""


def test_bad_rules_are_refused_and_change_nothing(e2b, sb):
    for network, words in [
        ({"deny_out": ["api.test"]}, "invalid denied CIDR"),
        ({"allow_out": ["api.test"], "deny_out": [OTHER]}, "ALL_TRAFFIC"),
        ({"allow_out": [f"2001:db8:{i:x}::1" for i in range(256)], "deny_out": ["::/0"] * 256}, "more than 512"),
        ({"allow_out": ["api.test:443"], "deny_out": [ALL]}, "invalid allowed"),
        ({"egress_proxy": {"address": "proxy.test:1080"}}, "egressProxy"),
        ({"rules": authorize("v", "*")}, "invalid domain"),
        ({"rules": authorize("v", SERVER)}, "invalid domain"),
        ({"rules": authorize("a\r\nb: c")}, "line break"),
        ({"rules": authorize("v", header="Host")}, "can't set the header Host"),
        ({"rules": authorize("DELETE", header="x-http-method-override")}, "can't set the header"),
        ({"rules": authorize("${e2b.secrets.open")}, "malformed placeholder"),
        ({"rules": authorize("${e2b.secrets.absent}")}, "absent"),
        ({"rules": authorize("${e2b.identity.tokens.aws}")}, "iam"),
    ]:
        for attempt in (sb.update_network, lambda network: e2b.Sandbox.create(network=network)):
            with pytest.raises(e2b.SandboxException, match=f"400.*{words}"):
                attempt(network)
    assert reached(sb, "api.test") == ["api.test"]


@needs_newest
def test_dns_servers_are_allowed_beside_a_domain():
    network = {"allow_out": ["api.test"], "deny_out": [ALL]}
    with Sandbox.create(network=network | {"dns_servers": [OTHER]}) as sb:
        assert (reached(sb, "api.test", OTHER), sb.get_info().network["dns_servers"]) == (["api.test", OTHER], [OTHER])
        sb.update_network(network | {"dns_servers": []})
        assert (reached(sb, "api.test", OTHER), sb.get_info().network["dns_servers"]) == (["api.test"], [])
        with pytest.raises(SandboxException, match="IPv4"):
            sb.update_network({"dns_servers": ["dns.test"]})


@once
def test_forks_snapshots_and_pauses_keep_the_rules():
    network = {"allow_out": ["api.test"], "deny_out": [ALL], "rules": authorize("kept")}

    def check(sb):
        assert (given(sb), reached(sb, SERVER), rules_of(sb.get_info())) == ("kept", [], network)

    with Sandbox.create(network=network) as sb:
        with sb.fork()[0] as child:
            check(child)
        snapshot = sb.create_snapshot().snapshot_id
        with Sandbox.create(snapshot) as copy:
            check(copy)
        for own in ({"allow_internet_access": True}, {"network": {"deny_out": [OTHER]}}):
            with Sandbox.create(snapshot, **own) as copy:
                assert reached(copy, SERVER) == [SERVER]
        Sandbox.delete_snapshot(snapshot)
        sb.pause()
        with pytest.raises(SandboxException, match="409"):
            sb.update_network({})
        check(sb.connect())


@once
def test_info_follows_a_native_change():
    with Sandbox.create(network={"allow_out": [OTHER], "deny_out": [ALL]}) as sb:
        change = {"add": {"allow": ["pypi", "gone.test"], "deny": ["gone.test"]}, "remove": {"allow": [OTHER]}}
        call("NetworkService/UpdateNetwork", sandbox_id=sb.sandbox_id, **change)
        now = {"allow_out": ["pypi.org", "files.pythonhosted.org"], "deny_out": ["gone.test", ALL]}
        assert rules_of(sb.get_info()) == now
        call("NetworkService/UpdateNetwork", sandbox_id=sb.sandbox_id, replace={"mode": "open"})
        assert rules_of(sb.get_info()) == {}


@once
def test_a_ceiling_or_a_cap_narrows_the_default_and_refuses_what_is_asked_for(project):
    hosts = ["api.test", "other.test"]
    with Sandbox.create(allow_internet_access=True, **project.key) as sb:
        assert reached(sb, *hosts) == hosts
    project.call("NetworkService/SetNetworkPolicy", kind="project_ceiling", rules={"allow": ["api.test"]})
    with Sandbox.create(allow_internet_access=True, **project.key) as sb:
        assert (reached(sb, *hosts), denial(project, sb)) == (["api.test"], "project: not on the allowlist")
        for network in ({"allow_out": [OTHER]}, {"allow_out": hosts, "deny_out": [ALL]}, {"allow_out": [ALL]}):
            for attempt in (sb.update_network, lambda network: Sandbox.create(network=network, **project.key)):
                with pytest.raises(SandboxException, match="project's network ceiling"):
                    attempt(network)
        with pytest.raises(SandboxException, match="project's network ceiling"):
            sb.update_network({"allow_internet_access": True})
        sb.update_network({"deny_out": [OTHER]})
        assert reached(sb, *hosts) == ["api.test"]

    project.call("NetworkService/SetNetworkPolicy", kind="project_ceiling")
    call("QuotaService/SetCaps", project=project.name, limits={"egress": "allowlist"})
    with Sandbox.create(**project.key) as sb:
        assert (reached(sb, *hosts), denial(project, sb)) == ([], "cap: not on the allowlist")
        with pytest.raises(SandboxException, match="the cap on the project"):
            sb.update_network({"allow_out": [ALL]})
        sb.update_network({"allow_out": ["api.test"], "deny_out": [ALL]})
        assert reached(sb, *hosts) == ["api.test"]


@once
def test_the_projects_default_comes_before_the_internet(project):
    project.call("NetworkService/SetNetworkPolicy", kind="default", rules={"allow": ["api.test"]})
    with Sandbox.create(network={"allow_out": [OTHER]}, **project.key) as sb:
        assert reached(sb, "api.test", "other.test", OTHER) == ["api.test", OTHER]
        assert "the project's default rules" in denial(project, sb)
        assert rules_of(sb.get_info()) == {"allow_out": ["api.test", OTHER], "deny_out": [ALL]}


@once
def test_an_update_opens_the_projects_default_only_as_far_as_its_caller_may(project):
    project.call("NetworkService/SetNetworkPolicy", kind="default", rules={"mode": "open", "deny": [OTHER]})
    capped_id, capped = project.new_key()
    call("QuotaService/SetCaps", project=project.name, key_id=capped_id, limits={"egress": "allowlist"})
    with Sandbox.create(allow_internet_access=False, **project.key) as sb:
        Sandbox.update_network(sb.sandbox_id, {}, **capped)
        assert reached(sb, SERVER) == []
        assert capped_id in denial(project, sb)
        sb.update_network({})
        assert reached(sb, SERVER) == [SERVER]
        with pytest.raises(SandboxException, match="denied by the project's default"):
            sb.update_network({"allow_out": [OTHER]})
        project.policy("""{name: stay-in, action: network.update, when: 'mode == "open"', tier: blocked}""")
        sb.update_network({})
        assert reached(sb, SERVER) == []


@once
@pytest.mark.parametrize("terms", ["tier: blocked", "rate: {max: 1, window: 1h, per: key, then: blocked}"])
def test_a_policy_narrows_the_default_and_a_denial_names_its_rule(project, terms):
    project.policy(f"""{{name: stay-in, action: network.update, when: 'mode == "open"', {terms}}}""")
    with Sandbox.create(allow_internet_access=True, **project.key) as sb:
        assert reached(sb, "api.test") == []
        assert f"project/{project.name}: stay-in" in denial(project, sb)
        assert sb.get_info().allow_internet_access is False
        sb.update_network({})
        assert reached(sb, "api.test") == []
        if "rate" in terms:
            sb.update_network({"allow_internet_access": True})
            assert reached(sb, "api.test") == ["api.test"]
        with pytest.raises(SandboxException, match="stay-in"):
            sb.update_network({"allow_internet_access": True})


@once
def test_an_update_waits_for_its_approval_and_a_headers_value_is_only_its_setters(project):
    value = "Bearer a-literal-that-is-a-credential"
    project.policy("{name: ask, action: network.update, tier: approval_required}")
    with Sandbox.create(**project.key) as sb, ThreadPoolExecutor() as threads:
        update = threads.submit(sb.update_network, {"allow_internet_access": True, "rules": authorize(value)})
        shown = str(project.decide("approve"))
        update.result()
        assert given(sb) == value
        sb.commands.run("echo " + value.removeprefix("Bearer "))
        native = str(project.call("SandboxService/GetSandbox", sandbox_id=sb.sandbox_id))
        records = trail(project, "network.update")
        assert "api.test" in shown
        assert "Authorization" in records
        assert "a-literal" not in shown + native + records

        assert rules_of(sb.get_info()) == {"rules": authorize(value)}
        hidden = rules_of(Sandbox.get_info(sb.sandbox_id, **project.new_key()[1]))
        assert hidden == {"rules": authorize("[hidden by Hutch]")}
        with pytest.raises(SandboxException, match="stands for a hidden one"):
            sb.update_network(hidden)
        with pytest.raises(SandboxNotFoundException):
            Sandbox.update_network(sb.sandbox_id, {})
        with pytest.raises(SandboxException, match=r"sandbox\.manage"):
            Sandbox.update_network(sb.sandbox_id, {}, **project.new_key(["sandbox.read"])[1])
