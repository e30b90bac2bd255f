import os
import secrets
import subprocess
from pathlib import Path

import httpx
import pytest
from e2b import Sandbox, SandboxException, Secret, SecretException
from flavours import NEWEST, needs_newest
from native import call
from outside import authorize, connections, given, trail

once = pytest.mark.skipif(not NEWEST, reason="guards are tested with the newest client")


def using(name, host="api.test", header="Authorization"):
    return {"rules": authorize("Bearer " + Secret.fill(name), host, header)}


def scrubbed(value):
    return "Bearer " + "*" * len(value)


def refusal(key, procedure, **request):
    """Makes a native call with a key."""
    headers = {"Authorization": "Bearer " + key["api_key"].replace("e2b_", "hutch_live_")}
    answer = httpx.post(f"{os.environ['HUTCH_URL']}/hutch.v1.{procedure}", json=request, headers=headers, timeout=120)
    assert not answer.is_success
    return answer.text


def test_a_secret_is_created_updated_listed_and_destroyed(e2b, project):
    key = project.key
    made = e2b.Secret.create("OpenAI-API-Key", "v1", {"team": "a"}, **key)
    assert (made.name, made.version, made.metadata) == ("openai-api-key", 1, {"team": "a"})
    assert made.secret_id.startswith("sec_")
    assert made.created_at == made.updated_at
    assert e2b.Secret.fill(made.name) == "${e2b.secrets.openai-api-key}"
    assert e2b.Secret.iam_token(audience="a", token_type="JWT-SVID") == {"audience": "a", "token_type": "JWT-SVID"}
    kept = e2b.Secret.update(made.secret_id, "v2", **key)
    assert (kept.secret_id, kept.version, kept.metadata) == (made.secret_id, 2, {"team": "a"})
    assert kept.updated_at > kept.created_at == made.created_at
    assert e2b.Secret.update(made.name, "v3", {}, **key).metadata == {}
    assert [e2b.Secret.get_info(ref, **key).version for ref in (made.name, made.secret_id)] == [3, 3]

    for name in "bc":
        assert e2b.Secret.create(name, "two\nlines", **key).metadata == {}
    pages, names = e2b.Secret.list(limit=2, **key), []
    while pages.has_next:
        names.append([s.name for s in pages.next_items()])
    assert names == [["c", "b"], [made.name]]

    assert not e2b.Secret.exists(made.secret_id)  # In another project.
    assert e2b.Secret.exists(made.name, **key)
    assert e2b.Secret.destroy(made.secret_id, **key)
    assert not e2b.Secret.exists(made.name, **key)
    assert not e2b.Secret.destroy(made.name, **key)


def test_each_failure_raises_its_exception(e2b):
    taken = e2b.Secret.create("s" + secrets.token_hex(8), "value").name
    for name, value, metadata, words in [
        (taken.upper(), "v", None, "409.*already exists"),
        ("sec_one", "v", None, "400.*reserved"),
        ("a b", "v", None, "400.*name"),
        ("fine", "", None, "400.*value is missing"),
        ("fine", "v", {str(i): "" for i in range(33)}, "400.*limit is 32"),
        ("fine", "v", {"k": "v" * 1025}, "400.*limit is 1024"),
    ]:
        with pytest.raises(e2b.SecretException, match=words):
            e2b.Secret.create(name, value, metadata)
    for absent in ("absent", "sec_absent", "not a name"):
        with pytest.raises(e2b.SecretNotFoundException):
            e2b.Secret.get_info(absent)
        with pytest.raises(e2b.SecretNotFoundException):
            e2b.Secret.update(absent, "v")
    with pytest.raises(e2b.SecretException, match="400"):
        e2b.Secret.list(next_token="nonsense").next_items()
    assert e2b.Secret.destroy(taken)


def test_a_rule_sends_the_current_value_and_the_sandbox_never_has_it(e2b):
    name, value = "s-" + secrets.token_hex(8), secrets.token_hex(12)
    e2b.Secret.create(name, value)
    with e2b.Sandbox.create(network=using(name)) as sb:
        assert (given(sb), given(sb, "other.test"), given(sb, scheme="http")) == (scrubbed(value), "", "")
        assert value not in sb.commands.run("env").stdout
        assert sb.get_info().network["rules"] == using(name)["rules"]
        assert [name] in [c.get("secrets") for c in connections(call, sb, "allowed")]
        e2b.Secret.update(name, "short")
        assert given(sb) == "Bearer short"
        e2b.Secret.destroy(name)
        assert given(sb, curl="-H 'Authorization: own'") == ""


@needs_newest
def test_a_randomized_placeholder_is_replaced_only_where_it_is_sent(e2b, project):
    made = e2b.Secret.create("random", "the real value", randomized_placeholder=True, **project.key)
    assert made.randomized_placeholder
    assert made.placeholder.startswith("${e2b.secrets.v2.")
    assert e2b.Secret.get_info("random", **project.key).placeholder == made.placeholder
    assert e2b.Secret.get_info("random", include_placeholder=False, **project.key).placeholder is None
    assert e2b.Secret.update("random", "the next value!", **project.key).placeholder is None
    reader = project.new_key(["secrets.read"])[1]
    assert [s.placeholder for s in e2b.Secret.list(**reader).next_items()] == [None]
    with pytest.raises(e2b.SecretException, match="403"):
        e2b.Secret.get_info("random", include_placeholder=True, **reader)

    with e2b.Sandbox.create(network=using(made), envs={"KEY": e2b.Secret.fill(made)}, **project.key) as sb:
        assert given(sb, curl='-H "Authorization: Bearer $KEY"') == scrubbed("the next value!")
        assert given(sb, curl='-H "Authorization: Token $KEY"') == given(sb) == ""
        assert sb.get_info().network["rules"] == {"api.test": [{"transform": {}}]}
        with pytest.raises(e2b.SandboxException, match="resolves only through"):
            sb.update_network(using("random"))


@once
def test_a_secret_with_hosts_goes_only_to_those(project):
    value = "a native secret's value"
    project.call("SecretService/PutSecret", name="API_KEY", value=value, policy={"hosts": ["api.test", "*.b.test"]})
    with Sandbox.create(network=using("API_KEY"), **project.key) as sb:
        assert given(sb) == scrubbed(value)
        Secret.update("api_key", value + "2", **project.key)
        for host in ("other.test", "*.test"):
            with pytest.raises(SandboxException, match=r"403.*Its hosts are api.test, \*.b.test"):
                sb.update_network(using("API_KEY", host))
        with pytest.raises(SandboxException, match="Its headers are Authorization"):
            sb.update_network(using("API_KEY", header="X-Echo"))
        sb.update_network(using("api_key", "*.a.b.test"))
        assert given(sb, "x.a.b.test") == scrubbed(value + "2")
        project.call("SecretService/PutSecret", name="API_KEY", policy={"hosts": ["api.test"]})
        assert given(sb, "x.a.b.test") == ""
        assert "not one of its hosts" in connections(project.call, sb, "withheld")[0]["rule"]
    with pytest.raises(SecretException, match="API_KEY already exists"):
        Secret.create("api_key", "v", **project.key)


@once
def test_a_secret_without_hosts_is_its_suppliers_until_a_manager_shares_it(project):
    (other_id, other), value = project.new_key(), "the supplier's value"
    Secret.create("my-key", value, **project.key)
    with Sandbox.create(network=using("my-key"), **project.key) as sb:
        for attempt in (
            lambda: Sandbox.create(network=using("my-key"), **other),
            lambda: Sandbox.connect(sb.sandbox_id, **other).commands.run("true"),
        ):
            with pytest.raises(SandboxException, match="supplied its value"):
                attempt()
        for policy in ({"hosts": ["other.test"]}, {"keys": [other_id]}, {"mode": "delivered"}):
            assert "widens" in refusal(other, "SecretService/PutSecret", name="my-key", policy=policy)
        assert "widens" in refusal(
            other, "SecretService/PutSecret", name="my-key", value="v", policy={"keys": [other_id]}
        )
        assert given(sb) == scrubbed(value)

        Secret.update("my-key", "what only the other key knows", **other)
        assert given(sb) == ""
        project.call("SecretService/PutSecret", name="my-key", policy={"keys": [project.key_id]})
        assert given(sb) == scrubbed("what only the other key knows")
        project.call("SecretService/PutSecret", name="my-key", value=value, policy={"hosts": ["api.test"]})
        Sandbox.update_network(sb.sandbox_id, using("my-key"), **other)
        assert given(sb) == scrubbed(value)
        project.call("SecretService/WithdrawSecret", sandbox_id=sb.sandbox_id, name="my-key")
        assert given(sb) == ""

    assert "needs hosts" in refusal(other, "SecretService/PutSecret", name="my-key", value=value, policy={})
    [listed] = project.call("SecretService/ListSecrets")["secrets"]
    assert (listed["name"], listed["version"]) == ("my-key", 3)
    project.call("SecretService/DeleteSecret", name="my-key")
    assert "that of its variable" in refusal(other, "SecretService/PutSecret", name="my-key", value=value)
    Secret.create("plain", value, **other)
    assert "has no hosts" in refusal(other, "SandboxService/CreateSandbox", secrets=[{"name": "plain"}])


@once
def test_policies_govern_a_rules_secret_by_its_own_name(project):
    value = "never in a record at all"
    made = Secret.create("governed", value, **project.key)
    with Sandbox.create(**project.key) as sb:
        sb.update_network(using("GOVERNED"))
        sb.update_network({})
        assert "governed" in project.call("AuditService/GetReceipt", sandbox_id=sb.sandbox_id)["receipt"]
        sb.update_network(using("GOVERNED"))
        assert given(sb) == scrubbed(value)
        actions = "[secret.use, secret.lend, secret.put, secret.delete]"
        project.policy(f"""{{name: hands-off, action: {actions}, when: 'name == "governed"', tier: blocked}}""")
        assert "hands-off" in sb.commands.run("curl -sS https://api.test/reflect").stdout
        for attempt in (
            lambda: sb.update_network(using("GOVERNED")),
            lambda: Sandbox.create(network=using("GOVERNED"), **project.key),
            lambda: Secret.update(made.secret_id, "v", **project.key),
            lambda: Secret.destroy(made.secret_id, **project.key),
        ):
            with pytest.raises((SandboxException, SecretException), match="hands-off"):
                attempt()
    records = trail(project, "secret.delete")
    assert "secret.lend" in records
    assert value not in records


@once
def test_the_cli_lists_changes_and_deletes_one(project):
    def hutch(*words, value=""):
        program, env = Path(__file__).parents[3] / "bin/hutch", os.environ | {"HUTCH_API_KEY": project.token}
        return subprocess.run([program, "secret", *words], env=env, input=value, text=True, capture_output=True).stdout

    Secret.create("from-e2b", "v1", **project.key)
    assert "its supplier" in hutch("ls")
    assert project.key_id in hutch("policy", "from-e2b", "--key", project.key_id)
    assert project.key_id in hutch("set", "from-e2b", value="v2")
    assert Secret.get_info("from-e2b", **project.key).version == 2
    hutch("rm", "from-e2b")
    assert not Secret.exists("from-e2b", **project.key)


@once
def test_a_repeated_create_gives_the_first_secret(project):
    def create(key, value):
        headers = {"X-API-Key": project.key["api_key"], "Idempotency-Key": key}
        return httpx.post(
            os.environ["HUTCH_URL"] + "/e2b/secrets", json={"name": "once", "value": value}, headers=headers
        )

    first, repeat, other = create("a", "one"), create("a", "two"), create("b", "one")
    assert (repeat.status_code, repeat.json(), other.status_code) == (201, first.json(), 409)
