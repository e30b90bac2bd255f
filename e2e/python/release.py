"""Pushes, signs and verifies a release with a key and a registry of its own, and no transparency log.
`./task test:release` makes the release, and runs this in a network namespace with no route out."""

import base64
import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml
from chart import VERSION, certificate, eventually, parse, pod_of, refusal, run, values
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from hutch_dev import REPO
from manual_blocks import blocks

PAGE, REGISTRY = "docs/releases.md", "127.0.0.1:5000/hutch"
PUBLISH, VERIFY, VULNCHECK = (REPO / "scripts" / name for name in ("release-publish", "release-verify", "vulncheck"))
WORKFLOW = REPO / ".github/workflows/release.yml"
# Of the password "password".
USERS = "user:$2a$04$abcdefghijklmnopqrstuughE8Ev8uGFaUgY2cNEySvxngrb/Jzdm\n"


@pytest.fixture(scope="module")
def home():
    assert "HUTCH_TEST_RELEASE" in os.environ, "NOTHING TESTED: run `./task test:release`."
    with tempfile.TemporaryDirectory(dir=os.environ["HUTCH_TEST_DIR"]) as directory:
        yield Path(directory)


@pytest.fixture(scope="module")
def made(home):
    return shutil.copytree(REPO / os.environ["HUTCH_TEST_RELEASE"], home / "made")


def copy(release):
    """Its files are links, so replace one rather than write to it."""
    return shutil.copytree(release, Path(tempfile.mkdtemp(dir=release.parent)) / "copy", copy_function=os.link)


def replace(file, content):
    file.unlink()
    file.write_bytes(content)


@pytest.fixture(scope="module")
def env(home):
    """Has a registry that wants TLS and a password, and two keys."""
    crt, key = certificate(home, "registry", "IP:127.0.0.1")
    (home / "users").write_text(USERS)
    config = {
        "version": 0.1,
        "http": {"addr": "127.0.0.1:5000", "tls": {"certificate": str(crt), "key": str(key)}},
        "auth": {"htpasswd": {"realm": "test", "path": str(home / "users")}},
        "storage": {"filesystem": {"rootdirectory": str(home / "registry")}},
    }
    (home / "registry.yaml").write_text(json.dumps(config))
    made = os.environ | {
        "SSL_CERT_FILE": str(crt),
        "DOCKER_CONFIG": str(home / "docker"),
        "COSIGN_PASSWORD": "a password",
        "HUTCH_REGISTRY": REGISTRY,
        "HUTCH_REGISTRY_USER": "user",
        "HUTCH_REGISTRY_PASSWORD": "password",
        "HUTCH_TRANSPARENCY_LOG": "off",
        "HUTCH_SIGNING_KEY": "env://COSIGN_PRIVATE_KEY",
    }
    for name in ("cosign", "other"):
        run("cosign", "generate-key-pair", "--output-key-prefix", home / name, env=made)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["docker-registry", "serve", home / "registry.yaml"], **quiet) as registry:

        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", 5000)) == 0

        try:
            eventually("the registry listens", listens)
            # As the workflow gives them.
            private, public = (home / "cosign.key").read_text(), (home / "cosign.pub").read_text()
            yield made | {"COSIGN_PRIVATE_KEY": private, "COSIGN_PUBLIC_KEY": public}
        finally:
            registry.kill()


@pytest.fixture(scope="module")
def signed(home, made, env):
    release = shutil.copytree(made, home / "signed", copy_function=os.link)
    run(PUBLISH, release, env=env)
    return release


@pytest.fixture(scope="module")
def logged_in(home, env):
    env = env | {"DOCKER_CONFIG": str(home / "logged-in")}
    run("cosign", "login", "--username", "user", "--password-stdin", "127.0.0.1:5000", input="password", env=env)
    return env


def test_a_release_verifies_and_the_chart_pins_its_images(signed, env):
    printed = run(VERIFY, signed, "env://COSIGN_PUBLIC_KEY", env=env)
    references = (signed / "references.txt").read_text().split()
    names = [file.name for file in signed.iterdir() if not file.name.startswith("SHA256SUMS")]
    assert set(printed.splitlines()) == {f"{name}: OK" for name in names + references}
    assert [r.split("@")[0] for r in references] == [
        f"{REGISTRY}/{name}" for name in ("hutch-replica", "hutch-node", "charts/hutch")
    ]
    own = json.loads(values())
    del own["images"]
    chart = signed / f"hutch-chart_{VERSION}.tgz"
    objects = parse(run("helm", "template", "hutch", chart, "--values", "-", input=json.dumps(own)))
    assert [pod_of(objects, c)["spec"]["containers"][0]["image"] for c in ("replica", "node")] == references[:2]


def test_the_manuals_steps_verify_it(home, signed, logged_in, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/cosign").write_text(f'#!/bin/sh\nexec {shutil.which("cosign")} "$@" --insecure-ignore-tlog\n')
    (tmp_path / "bin/cosign").chmod(0o755)
    release = copy(signed)
    shutil.copy(home / "cosign.pub", release)
    steps = ["sh", "-c", blocks(PAGE, "sh")[0].text]
    options = {"cwd": release, "env": logged_in | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}}
    lines = [json.loads(line) for line in run(*steps, **options).splitlines() if line.startswith("{")]
    attested = [json.loads(base64.b64decode(line["payload"]))["predicate"] for line in lines]
    assert [bill["metadata"]["component"]["name"] for bill in attested] == [
        "hutch-replica",
        "hutch-node",
        "hutch-chart",
    ]
    replace(next(release.glob("*.deb")), b"another")
    assert ".deb: FAILED" in refusal(*steps, **options)


def test_what_was_changed_is_refused(home, signed, env):
    def refused(release, key="cosign.pub"):
        return refusal(VERIFY, release, home / key, env=env)

    assert "REFUSED by cosign verify-blob" in refused(signed, "other.pub")
    release = copy(signed)
    (release / "extra.deb").touch()
    assert "extra.deb is no part of this release" in refused(release)
    (release / "extra.deb").unlink()

    wheel, sums = next(release.glob("*.whl")), release / "SHA256SUMS"
    before = hashlib.sha256(wheel.read_bytes()).hexdigest()
    replace(wheel, b"another")
    assert f"{wheel.name}: FAILED" in refused(release)
    replace(sums, sums.read_text().replace(before, hashlib.sha256(b"another").hexdigest()).encode())
    run("sha256sum", "--check", sums, cwd=release)
    assert "REFUSED by cosign verify-blob" in refused(release)


def test_an_image_that_was_not_signed_is_refused(home, signed, logged_in):
    push = ["go", "run", "./infra/images", "push"]
    archive = next(signed.glob("hutch-replica_*.oci.tar"))
    assert "name the registry by its host" in refusal(*push, "hutch", archive, cwd=REPO, env=logged_in)
    unsigned = run(*push, "127.0.0.1:5000/elsewhere", archive, cwd=REPO, env=logged_in).strip()
    verify = ["cosign", "verify", "--insecure-ignore-tlog", "--key"]
    assert "no signatures found" in refusal(*verify, home / "cosign.pub", unsigned, env=logged_in)
    ours = unsigned.replace("elsewhere", "hutch")
    run(*verify, home / "cosign.pub", ours, env=logged_in)
    refusal(*verify, home / "other.pub", ours, env=logged_in)


def test_nothing_is_signed_of_a_release_that_is_not_as_it_was_made(made, env):
    release = copy(made)
    assert "another registry" in refusal(PUBLISH, release, env=env | {"HUTCH_REGISTRY": "127.0.0.1:5000/other"})
    assert "401 Unauthorized" in refusal(PUBLISH, release, env=env | {"HUTCH_REGISTRY_PASSWORD": "wrong"})
    replace(next(release.glob("*.whl")), b"another")
    assert ".whl: FAILED" in refusal(PUBLISH, release, env=env)
    assert not (release / "SHA256SUMS.sigstore.json").exists()
    said = refusal(REPO / "scripts/release-assemble", release, env=env | {"HUTCH_RELEASE_TAG": "v99.0.0"})
    assert f"The tag is v99.0.0, and sdk/python/pyproject.toml has the version {VERSION}" in said


def test_the_sboms(made):
    def purls(name):
        text = next(made.glob(f"hutch-{name}_*.cdx.json")).read_text()
        assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
        return {c["purl"].split("@")[0] for c in json.loads(text)["components"] if "purl" in c}

    both = {"pkg:deb/debian/ca-certificates", "pkg:golang/github.com/jackc/pgx/v5", "pkg:golang/stdlib"}
    nodes = {"pkg:deb/debian/xfsprogs", "pkg:deb/debian/nodejs", "pkg:golang/gvisor.dev/gvisor"}
    assert both | nodes <= purls("node")
    assert (both | nodes) & purls("replica") == both
    assert purls("chart") == {"pkg:oci/hutch-replica", "pkg:oci/hutch-node"}


def test_assembling_it_again_gives_the_same_bytes(made, env):
    release = copy(made)
    epoch = run("tar", "--utc", "--full-time", "-tvf", next(made.glob("hutch-replica_*.oci.tar"))).split()[3:5]
    env = env | {"PYTHON": sys.executable, "SOURCE_DATE_EPOCH": run("date", "-ud", " ".join(epoch), "+%s").strip()}
    run(REPO / "scripts/release-assemble", release, env=env, umask=0o077)
    assert (release / "SHA256SUMS").stat().st_ino != (made / "SHA256SUMS").stat().st_ino
    assert (release / "SHA256SUMS").read_text() == (made / "SHA256SUMS").read_text()


def test_the_workflow_lints_and_only_its_last_job_has_secrets(tmp_path):
    run("actionlint", WORKFLOW)
    (tmp_path / "broken.yml").write_text(WORKFLOW.read_text().replace("[test, build]", "[tests, build]"))
    assert '"tests"' in refusal("actionlint", tmp_path / "broken.yml")
    workflow = yaml.safe_load(WORKFLOW.read_text())
    jobs = workflow.pop("jobs")
    tasks = yaml.safe_load((REPO / "Taskfile.yml").read_text())["tasks"]
    for step in (step for job in jobs.values() for step in job["steps"] if "./task" in step.get("run", "")):
        assert not tasks[step["run"].split("./task ")[1].split()[0]].get("internal")
    assert set(jobs.pop("publish")["needs"]) == jobs.keys()
    assert workflow["permissions"] == {}
    assert all(job["permissions"] == {"contents": "read"} for job in jobs.values())
    assert "secrets." not in str([workflow, jobs])


def database(directory, symbol):
    """Has one made-up flaw, in a function of a module that the agent uses."""
    when, name, module = "2026-01-01T00:00:00Z", "GO-2099-0001", "golang.org/x/sys"
    affected = {
        "package": {"name": module, "ecosystem": "Go"},
        "ranges": [{"type": "SEMVER", "events": [{"introduced": "0"}]}],
        "ecosystem_specific": {"imports": [{"path": f"{module}/unix", "symbols": [symbol]}]},
    }
    entry = {"id": name, "modified": when, "summary": "Made up", "affected": [affected], "database_specific": {}}
    files = {
        "index/db.json": {"modified": when},
        "index/modules.json": [{"path": module, "vulns": [{"id": name, "modified": when}]}],
        f"ID/{name}.json": entry,
    }
    for path, content in files.items():
        (directory / path).parent.mkdir(exist_ok=True)
        (directory / path).write_text(json.dumps(content))
    return os.environ | {"HUTCH_VULN_DB": f"file://{directory}"}


def test_vulncheck_fails_for_a_flaw_that_is_called(tmp_path):
    printed = refusal(VULNCHECK, "./cmd/hutch-guest", env=database(tmp_path, "Mount"))
    assert "GO-2099-0001" in printed
    assert "unix.Mount" in printed
    assert "No vulnerabilities found" in run(
        VULNCHECK, "--required", "./cmd/hutch-guest", env=database(tmp_path, "Acct")
    )


@pytest.mark.parametrize("address", ["", "http://127.0.0.1:9", "file://EMPTY"])
def test_vulncheck_says_when_it_has_checked_nothing(tmp_path, address):
    env = os.environ | {"HUTCH_VULN_DB": address.replace("EMPTY", str(tmp_path)), "no_proxy": "127.0.0.1"}
    done = subprocess.run([VULNCHECK], env=env, capture_output=True, text=True)
    assert (done.returncode, "NOT CHECKED" in done.stderr) == (0, True)
    assert "NOT CHECKED" in refusal(VULNCHECK, "--required", env=env)


def test_a_release_is_not_built_unchecked():
    env = os.environ | {"HUTCH_VULN_DB": "http://127.0.0.1:9", "no_proxy": "127.0.0.1"}
    printed = refusal(REPO / "task", "release:build", env=env)
    assert "NOT CHECKED" in printed
    assert "Building for" not in printed
