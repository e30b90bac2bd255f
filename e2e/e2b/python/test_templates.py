import hashlib
import io
import json
import os
import secrets
import subprocess
import tarfile
from pathlib import Path

import e2b as package
import httpx
import pytest
from e2b import BuildException, Sandbox, Template, TemplateException
from flavours import NEWEST, eventually, needs_newest
from native import call

PRIVATE = "127.0.0.1:5902/private"
once = pytest.mark.skipif(not NEWEST, reason="once is enough")


@pytest.fixture
def name():
    return "t" + secrets.token_hex(6)


def small(**options):
    """Starts from the image of ../registries.py."""
    return Template(**options).from_image("busybox")


def output(template, command, **key):
    """Runs a command in a new sandbox."""
    with Sandbox.create(template, **key) as sb:
        return sb.commands.run(command).stdout


def build(template, name, **options):
    """Returns the log."""
    log = []
    Template.build(template, name, on_build_logs=lambda entry: log.append(entry.message), **options)
    return "\n".join(log)


def ended(e2b, info):
    return eventually(lambda: (s := e2b.Template.get_build_status(info)).status in ("ready", "error") and s, 300)


def test_a_build_on_base_has_a_user_packages_and_the_internet(name):
    template = (
        Template()
        .from_base_image()
        .pip_install("cowsay")
        .npm_install("greet")
        .git_clone("https://github.com/acme/app.git", "repo")
        .run_cmd(["sudo whoami >who", "curl -sSo /dev/null https://elsewhere.test/"])
        .set_envs({"WORD": "it's $HOME"})
        .set_start_cmd('echo "$WORD" >word; python -m http.server 8000', package.wait_for_port(8000))
    )
    build(template, name, cpu_count=1, memory_mb=512)
    with Sandbox.create(name) as sb:
        script = """whoami; pwd; cat who repo/file; curl -s localhost:8000/word; echo "[$WORD]"
            python -c 'import cowsay; print(cowsay.WORD)'; node -p 'require("greet")'"""
        said = "user\n/home/user\nroot\nfrom git\nit's /home/user\n[]\nfrom pip\nfrom npm\n"
        assert sb.commands.run(script).stdout == said
        info = sb.get_info()
        assert (info.template_id, info.name, info.cpu_count, info.memory_mb) == (name, name, 1, 512)


@needs_newest
def test_a_template_has_a_disk_and_a_maximum(name):
    build(small(), name, memory_mb=512, max_memory_mb=1024, min_free_disk_mb=5000)
    with Sandbox.create(name, memory_mb=1024) as sb:
        listed = Sandbox.list(package.SandboxQuery(template=f"default/{name}")).next_items()
        assert [s.sandbox_id for s in listed] == [sb.sandbox_id]
    assert Template.get_info(name).default_build.disk_size_mb == 5000
    with pytest.raises(package.SandboxException, match="maxMemoryMB"):
        Sandbox.create(name, memory_mb=2048)


def test_steps_copy_files_and_keep_text_as_it_is(name, tmp_path):
    for path in ["one.txt", "src/a.py", "src/deep/b.py", "src/skipped.log", "odd/$id [x].txt"]:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(path + "\n")
        (tmp_path / path).chmod(0o644)
    (tmp_path / "link").symlink_to("one.txt")
    odd = "a \"b\" 'c' \\d `e` $(f)\nRUN g"
    template = (
        small(file_context_path=tmp_path, file_ignore_patterns=["**/*.log"])
        .set_workdir("/app")
        .copy(["one.txt", "link"], "./")
        .copy("link", "followed", resolve_symlinks=True, mode=0o600, user="root:taken", gzip=False)
        .copy_items([{"src": "src", "dest": "tree"}, {"src": "src/**/*.py", "dest": "matched", "mode": 0o640}])
        .copy("odd", "$id")
        .make_dir("made/deep", mode=0o700)
        .make_symlink("made", "to made")
        .rename("tree/a.py", "tree/moved.py")
        .remove("tree/deep", recursive=True, force=True)
        .set_envs({"ODD": odd, "PATH": "/app:$PATH", "PRICE": r"\$5$UNSET"})
        .apt_install("vim")
        .bun_install("tsx", g=True)
        .set_user("other")
        .run_cmd('printf "%s\\n" "$ODD" "${PATH%%:*}" "$PRICE" "$(whoami)" >~/said')
        .set_ready_cmd(package.wait_for_file("/home/other/said"))
    )
    build(template, name)
    with Sandbox.create(name) as sb:
        assert sb.commands.run("cat ~/said").stdout == f"{odd}\n/app\n$5\nother\n"
        assert sb.commands.run("cat /installed").stdout.splitlines()[1:] == [
            "install -y --no-install-recommends ca-certificates bash sudo curl git procps",
            "update",
            "install -y vim",
            "install -g tsx",
        ]
        listing = "find . ! -type d -exec stat -c '%n %U:%G %a' {} + | sort"
        assert sb.commands.run(listing).stdout.splitlines() == [
            "./$id/$id [x].txt user:user 644",
            "./followed root:taken 600",
            "./link user:user 777",
            "./matched/a.py user:user 640",
            "./matched/deep/b.py user:user 640",
            "./one.txt user:user 644",
            "./to made user:user 777",
            "./tree/moved.py user:user 644",
        ]
    again = build(template, name)
    assert "Uploaded" not in again
    assert again.count("(cached)") == 15


def test_what_skips_the_cache_runs_again(name):
    def template(second):
        return second(small().run_cmd(f"echo first {name}")).run_cmd("echo second")

    def ran(log):
        return [line.split()[0] for line in log.splitlines() if line.startswith(("first", "second"))]

    assert ran(build(template(lambda t: t), name)) == ["first", "second"]
    assert ran(build(template(lambda t: t), name)) == []
    assert ran(build(template(lambda t: t.skip_cache()), name)) == ["second"]
    assert ran(build(template(lambda t: t), name, skip_cache=True)) == ["first", "second"]


def test_a_template_builds_on_a_dockerfile_or_on_another(name):
    dockerfile = "FROM busybox\nENV WORD=kept\nRUN whoami >/who\nWORKDIR /srv"
    first = Template.build(Template().from_dockerfile(dockerfile), name + ":v1")
    build(Template().from_template(f"{name}:{first.build_id}").run_cmd('echo "$WORD" >~/word'), name)
    assert output(name, "pwd; whoami; cat /who ~/word") == "/srv\nuser\nroot\nkept\n"
    assert Template.to_dockerfile(small().run_cmd("true")) == "FROM busybox\nRUN true\n"
    assert json.loads(Template.to_json(Template().skip_cache().from_base_image()))["force"]


def test_an_inherited_start_command_keeps_its_directory(name):
    build(small().set_workdir("/app").set_start_cmd("touch up", package.wait_for_file("up")), f"{name}:parent")
    build(Template().from_template(f"{name}:parent").set_workdir("/work"), name)
    assert output(name, "pwd; ls /app") == "/work\nup\n"


def test_a_snapshot_does_not_take_a_templates_name(name, project):
    build(small(), name, **project.key)
    with Sandbox.create(**project.key) as sb:
        snapshot = project.call("SnapshotService/CreateSnapshot", sandboxId=sb.sandbox_id, name=name)["id"]
        with pytest.raises(package.SandboxException, match="409"):
            sb.create_snapshot(name)
        assert [s.snapshot_id for s in sb.list_snapshots().next_items()] == [f"{snapshot}:default"]
    build(small(), name, **project.key)
    assert output(name, 'echo "$IMAGE"', **project.key) == "library/busybox:latest\n"
    assert Sandbox.delete_snapshot(name, **project.key)  # The same route deletes templates.
    assert output(name, 'echo "$IMAGE"', **project.key) == "\n"


@pytest.mark.parametrize("system", ["debian", "ubuntu", "fedora", "alpine", "arch", "python", "node", "bun"])
def test_a_named_image_is_docker_hubs(name, system):
    build(getattr(Template(), f"from_{system}_image")(), name)
    image, *rest = output(name, 'echo "$IMAGE"; whoami; pwd').split()
    assert system in image
    assert rest == ["user", "/home/user"]


def test_a_private_image_needs_its_login_and_a_grant(name, project):
    def login(password):
        return Template().from_image(PRIVATE, username="user", password=password)

    with pytest.raises(BuildException, match="grant"):
        build(login("sesame"), name, **project.key)
    program, org = Path(__file__).parents[3] / "bin/hutch", call("CredentialService/WhoAmI")["orgId"]
    where = ["--project", project.name, "--data-dir", os.environ["HUTCH_TEST_DATA"]]
    subprocess.run([program, "admin", "grant", org, "127.0.0.1", *where], check=True)
    with pytest.raises(BuildException, match=r"denie|refuse"):
        build(login("wrong"), name, **project.key)
    assert "sesame" not in build(login("sesame"), name, **project.key)
    build(Template().from_gcp_registry(PRIVATE, {}), name, **project.key)
    assert output(name, 'echo "$IMAGE"') == "private:latest\n"
    with pytest.raises(BuildException, match='fromImageRegistry of the type "aws"'):
        build(Template().from_aws_registry(PRIVATE, "id", "key", "region"), name)


def test_a_failure_names_its_step(e2b, name):
    loud = 'i=0; while [ $i -lt 250 ]; do echo "n $i"; i=$((i+1)); done; exit 3'
    for template, step, words in [
        (Template().from_template("mcp-gateway").add_mcp_server("exa"), "base", 'no template "mcp-gateway"'),
        (
            Template().from_template("devcontainer").beta_dev_container_prebuild("a").beta_set_dev_container_start("a"),
            "base",
            'no template "devcontainer"',
        ),
        (small().run_cmd("true", user="nobody1"), "1", "nobody1"),
        (small().set_start_cmd("exit 4", package.wait_for_file("/never")), "finalize", "exited with 4"),
        (small().set_envs({"A": "b"}).run_cmd(loud), "2", "exited with 3"),
    ]:
        status = ended(e2b, info := e2b.Template.build_in_background(template, name))
        assert (status.status, status.reason.step) == ("error", step)
        assert words in status.reason.message
    assert (status.build_id, status.template_id, len(status.log_entries)) == (info.build_id, name, 100)
    assert e2b.Template.get_build_status(info, logs_offset=99).log_entries[0] == status.log_entries[99]

    log = []
    with pytest.raises(BuildException, match="exited with 3"):
        e2b.Template.build(template, name, on_build_logs=lambda entry: log.append(entry.message))
    assert [line for line in log if line.startswith("n ")] == [f"n {i}" for i in range(250)]
    assert not e2b.Template.exists(name)
    for options in [
        {"name": "base"},
        {"name": "python"},
        {"name": "a b"},
        {"name": name, "cpu_count": 0},
        {"name": name, "tags": [":"]},
    ]:
        with pytest.raises(BuildException, match="400"):
            e2b.Template.build(small(), **options)


def test_tags_point_at_builds(e2b, name):
    def tags():
        return {tag.tag: tag.build_id for tag in e2b.Template.get_tags(name)}

    assert e2b.Template.exists("base")
    assert e2b.Template.exists("code-interpreter-v1")
    assert not e2b.Template.alias_exists(name)
    assert not e2b.Template.exists("not a name")
    one = e2b.Template.build(small().run_cmd("echo one >note"), f"{name}:v1", tags=["stable"])
    assert one.tags == ["v1", "stable"]
    assert e2b.Template.exists(name)
    with pytest.raises(e2b.SandboxException, match="404"):
        e2b.Sandbox.create(name)
    two = e2b.Template.build(small().run_cmd("echo two >note"), name)
    assigned = e2b.Template.assign_tags(f"{name}:v1", ["latest", "prod"])
    assert (assigned.build_id, assigned.tags) == (one.build_id, ["latest", "prod"])
    e2b.Template.remove_tags(name, ["v1", "stable", "unknown"])
    assert tags() == {"default": two.build_id, "latest": one.build_id, "prod": one.build_id}
    names = [two.template_id, f"default/{name}:latest", f"{name}:{one.build_id}"]
    assert [output(each, "cat note") for each in names] == ["two\n", "one\n", "one\n"]
    assert call("TemplateService/GetTemplate", template=name)["tags"] == ["latest"]

    for status, refused in [
        ("400", lambda: e2b.Template.assign_tags(name, ":bad")),
        ("404", lambda: e2b.Template.assign_tags(f"{name}:v1", "x")),
        ("400", lambda: e2b.Template.remove_tags(name, "default")),
        ("404", lambda: e2b.Template.remove_tags(name + "x", "v1")),
        ("404", lambda: e2b.Template.get_tags(f"other/{name}")),
    ]:
        with pytest.raises(TemplateException, match=status):
            refused()


def pages(paginator):
    while paginator.has_next:
        yield paginator.next_items()


@needs_newest
def test_templates_and_builds_are_described_listed_and_deleted(e2b, name):
    def builds(**filters):
        return [[b.build_id for b in page] for page in pages(e2b.Template.list_builds(name, **filters))]

    ended(e2b, e2b.Template.build_in_background(small().run_cmd("exit 1"), name))
    assert [t.build_status for page in pages(e2b.Template.list()) for t in page if t.template_id == name] == ["error"]
    assert e2b.Template.delete(name)
    first = e2b.Template.build(small(), name, tags=["default", "v1"], max_cpu_count=4)
    same = e2b.Template.build(small(), name, max_cpu_count=4)
    failed = e2b.Template.build_in_background(small().run_cmd("exit 1"), name)
    ended(e2b, failed)
    output(name, "true")
    info = e2b.Template.get_info(name)
    assert (info.names, info.build_status, info.build_count, info.spawn_count) == ([f"default/{name}"], "error", 3, 1)
    default = info.default_build
    assert (default.build_id, default.cpu_count, default.max_cpu_count) == (same.build_id, 2, 4)
    assert builds(limit=2) == [[failed.build_id, same.build_id], [first.build_id]]
    assert (builds(tags=["v1"]), builds(statuses=["error"])) == ([[first.build_id]], [[failed.build_id]])
    [listed] = [t for page in pages(e2b.Template.list(limit=3)) for t in page if t.template_id == name]
    assert (listed.build_id, listed.memory_mb, listed.is_default) == (same.build_id, 1024, False)
    assert e2b.Template.get_info("base").is_default

    running = e2b.Template.build_in_background(small().run_cmd("sleep 600"), name)
    assert e2b.Template.get_build_status(running).status == "building"
    assert e2b.Template.delete(name)
    assert not e2b.Template.delete(name)
    assert "canceled" in ended(e2b, running).reason.message
    for absent in [lambda: e2b.Template.get_info(name), builds]:
        with pytest.raises(package.TemplateNotFoundException):
            absent()
    with pytest.raises(TemplateException, match="built in"):
        e2b.Template.delete("base")


@once
def test_a_build_is_under_policy_and_scopes(name, project):
    template = small().skip_cache().set_envs({"TOKEN": "t"}).run_cmd("echo deploy").set_start_cmd("echo up", "true")
    build(template, name, **project.key)
    for rule in [
        "action: template.build",
        "action: image.pull",
        "action: process.exec, when: 'command == \"echo deploy\"'",
        "action: process.exec, when: 'command == \"echo up\"'",
    ]:
        project.policy(f"{{name: not-that, {rule}, tier: blocked}}")
        with pytest.raises(BuildException, match="not-that"):
            build(template, name, **project.key)
    lookup = small().skip_cache().run_cmd("busybox nslookup -type=a elsewhere.test")
    project.policy("{name: stay-in, action: network.update, when: 'mode == \"open\"', tier: blocked}")
    with pytest.raises(BuildException, match=r"denied elsewhere.test.*stay-in"):
        build(lookup, name, **project.key)
    project.policy("{name: no-curl, action: process.exec, when: 'command.contains(\"curl\")', tier: blocked}")
    with pytest.raises(BuildException, match="no-curl"):
        build(small().set_start_cmd("cd '/'; export C='curl'\n$C", "true"), name, **project.key)
    project.policy()
    build(lookup, name, **project.key)
    _, key = project.new_key(["sandbox.create", "sandbox.read", "sandbox.manage", "process.exec"])
    assert output(name, "whoami", **key) == "user\n"
    with pytest.raises(BuildException, match=r"templates.write"):
        build(template, name, **key)
    with pytest.raises(TemplateException, match=r"templates.read"):
        Template.exists(name, **key)


@once
def test_an_upload_url_is_for_one_hash_while_a_build_waits(name, project):
    def client(key):
        return httpx.Client(base_url=os.environ["HUTCH_URL"] + "/e2b", headers={"X-API-Key": key}, timeout=120)

    archive, digest = io.BytesIO(), hashlib.sha256(name.encode()).hexdigest()
    with tarfile.open(fileobj=archive, mode="w") as files:
        files.addfile(tarfile.TarInfo("empty"))

    def put(url):
        return httpx.put(url, content=archive.getvalue(), timeout=120).status_code

    key_id, key = project.new_key()
    offer = f"/templates/{name}/files/{digest}"
    with (
        client(project.key["api_key"]) as own,
        client(key["api_key"]) as brief,
        client(os.environ["E2B_API_KEY"]) as far,
    ):
        assert own.get(offer).status_code == 404
        route = f"/templates/{name}/builds/" + own.post("/v3/templates", json={"name": name}).json()["buildID"]
        assert own.get(route + "/status").json()["status"] == "waiting"
        url, revoked = own.get(offer).json()["url"], brief.get(offer).json()["url"]
        assert put(url.replace(url.split(".")[-1], "A" * 43)) == put(url.split("?")[0]) == 401
        assert httpx.put(url, content=b"no archive" * 99).status_code == 400
        assert not own.get(offer).json()["present"]
        assert put(revoked) == 200
        assert own.get(offer).json()["present"]
        project.call("CredentialService/RevokeCredential", kind="key", id=key_id)
        eventually(lambda: put(revoked) == 401)
        assert httpx.get(far.base_url.join("v2/templates"), headers={"X-API-Key": url.split("=")[1]}).status_code == 401

        steps = {"fromImage": "busybox", "steps": [{"type": "COPY", "args": ["empty", "."], "filesHash": digest}]}
        far.post("/v3/templates", json={"name": name})
        assert not far.get(offer).json()["present"]
        assert far.get(route + "/status").status_code == far.post("/v2" + route, json=steps).status_code == 404
        other = f"/templates/{name}/builds/" + own.post("/v3/templates", json={"name": name}).json()["buildID"]
        assert "ADD" in own.post("/v2" + other, json={"fromImage": "a", "steps": [{"type": "ADD"}]}).json()["message"]
        assert own.get(other + "/status").status_code == 404
        assert put(url) == 200
        assert [own.post("/v2" + route, json=steps).status_code for _ in range(2)] == [202, 404]
        assert put(url) == 404
        eventually(lambda: own.get(route + "/status").json()["status"] == "ready", 300)

        waiting = [own.post("/v3/templates", json={"name": name}).json()["buildID"] for _ in range(201)]
        assert [own.get(f"/templates/{name}/builds/{each}/status").status_code for each in waiting[:2]] == [404, 200]
