"""Runs the images as the chart's pods, beside a real PostgreSQL. `./task test:chart` makes them, and runs this."""

import json
import os
import re
import shutil
import ssl
import subprocess
import tempfile
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import httpx
import pytest
from chart import VERSION, certificate, eventually, pod_of, refusal, render, run
from hutch_dev import REPO
from pods import GATEWAY, Host, Pod, capabilities_of, status

from hutch import HutchError, Sandbox

REPLICA = "192.0.2.10"
URL = f"https://{REPLICA}:8443"
# What a call may get while a node's pod is new.
PASSING = ("node_unavailable", "tier_unavailable", "labels_unavailable", "no_capacity", "sandbox_lost", "process_lost")


def start_database(home, stack, crt, key):
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent
    home.mkdir()
    (home / "tls.pem").touch(0o600)
    (home / "tls.pem").write_text(crt.read_text() + key.read_text())
    (home / "hba").write_text("local all all trust\nhostssl all all all scram-sha-256\n")
    run("chown", "-R", "postgres:", home)
    owner = {"user": "postgres", "group": "postgres", "cwd": home}
    run(programs / "initdb", "--no-sync", "--encoding=UTF8", "--locale=C", "data", **owner)
    settings = f"listen_addresses={GATEWAY} hba_file={home}/hba ssl=on ssl_cert_file=../tls.pem ssl_key_file=../tls.pem"
    command = [programs / "postgres", "-D", "data", "-k", home, *(f"--{setting}" for setting in settings.split())]
    server = subprocess.Popen(command, stderr=subprocess.DEVNULL, **owner)
    stack.callback(server.wait)
    stack.callback(server.send_signal, 2)
    eventually("PostgreSQL is ready", lambda: subprocess.run(["pg_isready", "-qh", home]).returncode == 0)
    roles = "CREATE ROLE hutch LOGIN PASSWORD 'owner'; CREATE ROLE hutch_app LOGIN PASSWORD 'app'"
    run("psql", "-h", home, "-c", roles, "-c", "CREATE DATABASE hutch OWNER hutch", **owner)


class Installation:
    def __init__(self, home, stack):
        images = REPO / os.environ["HUTCH_TEST_IMAGES"]
        archives = {n: next(images.glob(f"{n}_{VERSION}_*.oci.tar")) for n in ("hutch-replica", "hutch-node")}
        self.host, self.addresses = Host(home, archives, stack), (f"192.0.2.{i}" for i in count(20))
        self.crt, key = certificate(home, "hutch", f"IP:{REPLICA}", f"IP:{GATEWAY}")
        start_database(home / "postgres", stack, self.crt, key)
        run(REPO / "bin/hutch", "admin", "create-keys", home / "keys.json")
        database = f"@{GATEWAY}/hutch?sslmode=verify-full&sslrootcert=/etc/hutch/database/ca.crt\n"
        worlds_ca = Path(os.environ["HUTCH_TEST_FLAGS"].splitlines()[-1])
        self.host.secrets = {
            "hutch-keys": {"keys.json": (home / "keys.json").read_text()},
            "hutch-database": {"url": f"postgres://hutch_app:app{database}", "ca.crt": self.crt.read_text()},
            "hutch-database-owner": {"url": f"postgres://hutch:owner{database}"},
            "hutch-tls": {"tls.crt": self.crt.read_text(), "tls.key": key.read_text()},
            "hutch-s3": {"credentials": "[default]\naws_access_key_id = unused\naws_secret_access_key = unused\n"},
            "cas": {"all": self.crt.read_text() + worlds_ca.read_text()},
        }
        migration = self.pod("migrate")
        assert migration.process.wait() == 0, migration.log()
        self.replica = self.pod("replica", address=REPLICA)
        assert self.replica.becomes_ready(), self.replica.log()
        self.key = self.sign_up()

    def pod(self, component, address=None, change=lambda spec: None, **nodes):
        trust = {"extra-ca": ["/etc/hutch/secrets/cas"]}
        nodes = {"runtime": "kernel", "secretFiles": {"cas": {"secret": "cas", "key": "all"}}} | nodes
        nodes["settings"] = trust | {"pool-size": 0} | nodes.get("settings", {})
        store = {"url": "", "claim": "store"}
        objects = render(publicURL=URL, minTier="kernel", store=store, nodes=nodes)
        spec = pod_of(objects, component)["spec"]
        change(spec)
        return Pod(self.host, objects, spec, address or next(self.addresses))

    def sign_up(self):
        token = eventually("there is a link", lambda: re.search(r"/signup\?token=(\w+)", self.replica.log()))[1]
        trust = ssl.create_default_context(cafile=self.crt)
        with httpx.Client(base_url=URL, verify=trust, follow_redirects=True, trust_env=False, timeout=120) as browser:
            browser.post("/signup", data={"email": "a@example.com", "password": "a long password", "token": token})
            scopes = re.findall(r'name="scope" value="([^"]+)"', browser.get("/keys").text)
            return re.search(r"hutch_live_\w{64}", browser.post("/keys", data={"name": "k", "scope": scopes}).text)[0]

    def admin(self, *arguments):
        """As `kubectl exec` would."""
        return self.replica.exec("hutch", "admin", *arguments)


class Machine:
    """A host that has joined. Its nodes are one pod after another."""

    def __init__(self, installation, name, runtime):
        self.installation, self.runtime, self.name, self.pod = installation, runtime, name, None
        installation.host.name = f"{name}.example.com"
        label = f"--label=host={name}"
        token = installation.admin("join-token", "--max-tier", runtime, "--name", installation.host.name, label)
        installation.host.secrets["hutch-join"] = {installation.host.name: token}

    def replace(self, **options):
        """Kills the pod, and starts another at another address. Says whether that one gets ready."""
        if self.pod:
            self.pod.delete()
        self.pod = self.installation.pod(
            "node", runtime=self.runtime, dataDir=str(self.installation.host.path(self.name)), **options
        )
        return self.pod.becomes_ready()

    def create(self, **options):
        return patiently(lambda: Sandbox.create(node_labels={"host": self.name}, timeout=3600, **options))

    def halt(self):
        assert self.replace(settings={"halt-on-exit": True}), self.pod.log()
        assert self.pod.stop() == 0, self.pod.log()
        self.pod.delete()


def patiently(call):
    """Until the replica has found the node."""

    def attempt():
        try:
            return call()
        except HutchError as error:
            if error.code not in PASSING:
                raise
            print(error)

    return eventually("the node answers", attempt)


def sh(sandbox, script):
    result = patiently(lambda: sandbox.exec(script))
    assert result.exit_code == 0, result.stderr
    return result.stdout.strip()


@pytest.fixture(scope="module")
def installation():
    assert "HUTCH_TEST_IMAGES" in os.environ, "NOTHING TESTED: run `./task test:chart`."
    with ExitStack() as stack:
        home = Path(tempfile.mkdtemp(dir=os.environ["HUTCH_TEST_DIR"]))
        stack.callback(shutil.rmtree, home)
        home.chmod(0o755)
        made = Installation(home, stack)
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name, value in {"HUTCH_URL": URL, "HUTCH_API_KEY": made.key, "SSL_CERT_FILE": made.crt}.items():
            patch.setenv(name, str(value))
        patch.setenv("no_proxy", REPLICA)
        yield made


@pytest.fixture
def join(installation):
    with ExitStack() as stack:

        def joining(name, runtime="kernel"):
            machine = Machine(installation, name, runtime)
            stack.callback(machine.halt)
            return machine

        yield joining


def test_a_replica_serves_as_nobody_from_a_root_that_it_cannot_write(installation):
    replica = installation.replica
    pid = replica.pid()
    assert [status(pid, field) for field in ("Uid", "Gid", "NoNewPrivs", "Seccomp")] == ["65532", "65532", "1", "2"]
    assert capabilities_of(pid) == []
    write = replica.host.runc("exec", f"{replica.id}-replica", "hutch", "admin", "create-keys", "/tmp/keys.json")
    assert "read-only file system" in refusal(*write)
    root, _ = installation.host.images["hutch-replica"]
    assert [file.name for file in root.rglob("*") if file.is_file() and file.stat().st_mode & 0o111] == ["hutch"]
    assert (root / "etc/ssl/certs/ca-certificates.crt").read_text().count("BEGIN CERTIFICATE") > 100
    assert "could change audit records" not in replica.log()


@pytest.mark.parametrize("runtime", ["kernel", "gvisor"])
def test_a_sandbox_outlives_its_nodes_pod(installation, join, runtime):
    machine = join(runtime, runtime)
    assert machine.replace(), machine.pod.log()
    assert {"SYS_MODULE", "SYS_RAWIO", "SYS_BOOT", "BPF"}.isdisjoint(capabilities_of(machine.pod.pid()))
    sb = machine.create(allow=["api.example.com"])
    fetch = "curl -sS --retry 20 --retry-all-errors -o /dev/null -w '%{http_code}' https://api.example.com/"
    sh(sb, "sudo sh -c 'echo kept >/note'; sleep 100000 >/dev/null 2>&1 &")
    assert sh(sb, fetch) == "200"
    sleeper = sh(sb, "pgrep sleep")

    del installation.host.secrets["hutch-join"]
    assert machine.replace(), machine.pod.log()
    assert "Installed base" not in machine.pod.log()
    assert (sh(sb, "pgrep sleep"), sh(sb, fetch)) == (sleeper, "200")
    assert machine.pod.stop() == 0, machine.pod.log()
    assert machine.replace(), machine.pod.log()
    assert sh(sb, "pgrep sleep") == sleeper

    # These go through the replica's store, and the node's every kind of mount.
    sb.snapshot(runtime)
    (fork,) = sb.fork(1)
    sb.pause()
    sb.resume()
    assert sh(sb, "cat /note") == sh(fork, "cat /note") == "kept"
    assert sh(fork, "pgrep sleep || :") == (sleeper if runtime == "gvisor" else "")
    fork.terminate()
    sb.terminate()


def test_a_sandbox_dies_with_a_pod_that_has_its_own_pids(join):
    machine = join("pids")
    assert machine.replace(change=lambda spec: spec.pop("hostPID")), machine.pod.log()
    sb = machine.create()
    assert sh(sb, "sleep 100000 >/dev/null 2>&1 & until pgrep -c sleep >/dev/null; do :; done; pgrep -c sleep") == "1"
    assert machine.replace(), machine.pod.log()
    assert sh(sb, "pgrep -c sleep || :") == "0"
    sb.terminate()


def test_every_capability_is_not_enough_without_privileged(join):
    def unprivileged(spec):
        everything = {"drop": ["ALL"], "add": capabilities_of("self")}
        spec["containers"][0]["securityContext"] = {"capabilities": everything, "readOnlyRootFilesystem": True}

    machine = join("devices")
    assert not machine.replace(change=unprivileged)
    assert "/dev/loop-control: operation not permitted" in machine.pod.log()


def test_a_replica_stops_cleanly(installation):
    other = installation.pod("replica")
    assert other.becomes_ready(), other.log()
    assert other.stop() == 0, other.log()
    assert all(json.loads(line)["level"] != "ERROR" for line in other.log().splitlines() if line.startswith("{"))
