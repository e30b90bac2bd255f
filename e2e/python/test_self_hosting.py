"""The top of docs/self-hosting.md, from the .deb to a preview under TLS, on a machine with a real systemd.

The machine has no KVM, no mail server and no S3. The tests share it, and go in order.
"""

import html
import random
import re
import shlex
import shutil
import time

import pytest
from machine import booted
from manual_blocks import blocks
from packages import ARCH, VERSION, needs_whole, packages

# Without --config, it would use the login, which lacks the scope.
LIST_NODES = "hutch admin ls-nodes --config /etc/hutch/hutch.yaml"
SET_UP, USE = (block.text for block in blocks("docs/self-hosting.md", "sh")[:2])
INSTALL, INIT, START = SET_UP.replace("\\\n", "").replace("_amd64", f"_{ARCH}").splitlines()
URL, LOWER = "https://hutch.example.com", " --min-tier kernel"
CERTIFICATE = """
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hutch -out hutch.crt -keyout hutch.key \
  -addext 'subjectAltName=DNS:hutch.example.com,DNS:*.example-previews.net'
cat hutch.crt >>/etc/ssl/certs/ca-certificates.crt
"""
# Each file's owner, mode and content.
FILES = "cd /etc/hutch; stat -c '%n %U:%G %a' *; sha256sum * /var/lib/hutch/node/identity.pem"


def install(machine):
    shutil.copy(packages() / f"hutch_{VERSION}_{ARCH}.deb", machine.path("/root"))
    machine.run(CERTIFICATE + INSTALL)


@pytest.fixture(scope="module")
def machine(dev):
    packages()
    with booted() as machine:
        install(machine)
        yield machine


def browse(machine, path, **form):
    fields = " ".join(f"--data-urlencode {shlex.quote(f'{name}={value}')}" for name, value in form.items())
    return machine.run(f"curl -sS --fail-with-body -L -b cookies -c cookies {fields} {shlex.quote(URL + path)}")


def sign_up(machine, printed):
    token = re.search(rf"{URL}/signup\?token=(\S+)", printed)[1]
    browse(machine, "/signup", email="operator@example.com", password="a long password", token=token)


def test_init_writes_nothing_until_all_is_well(machine):
    assert "inactive\ninactive\n" in machine.run("systemctl is-active hutch-serve hutch-node", code=3)
    said = machine.run(INIT.replace(LOWER, "") + " --sign-up anyone --tls-cert hutch.crt", code=1)
    assert "3 problems" in said
    assert "can't meet the floor of isolation, which is hardware-kvm" in said
    assert "To lower the floor, add" + LOWER in said
    assert not machine.path("/etc/hutch").exists()


@pytest.fixture(scope="module")
def sandbox(machine):
    """Follows the manual, and returns the id of its sandbox."""
    printed = machine.run(f"umask 077; {INIT}")
    assert START in printed
    machine.run(START)
    sign_up(machine, printed)  # Although the replica has printed a link of its own since.

    using = machine.start(USE + 'echo "$id"')
    code = re.search(r"shows the code (\S+):", line := using.stdout.readline())
    assert code, line + using.stdout.read()
    place = re.search(r'(?:name="place"[^>]*|<option) value="([^"]+)"', browse(machine, f"/cli?code={code[1]}"))[1]
    browse(machine, "/cli", code=code[1], decision="allow", place=html.unescape(place))
    said = using.communicate(timeout=300)[0]
    assert using.returncode == 0, said
    assert said.splitlines()[-2] == "Hello"
    return said.splitlines()[-1]


def test_the_manual_leads_to_a_sandbox_and_a_preview_under_tls(machine, sandbox):
    preview = machine.run(f"hutch expose {sandbox} 3000 --share public").strip()
    assert preview == f"https://3000-{sandbox}.example-previews.net/"
    assert machine.run(f"curl -sS --tlsv1.3 -L {preview.replace('https', 'http')}") == "Hello\n"
    assert "min-tier: kernel" in machine.path("/etc/hutch/hutch.yaml").read_text()
    assert re.search(r"machine +127.0.0.1:8443 +kernel", machine.run(LIST_NODES))
    assert "Starter" in machine.run("HOME=/nowhere hutch admin orgs")


def test_the_replica_is_unprivileged(machine, sandbox):
    status = machine.run("cat /proc/$(systemctl show --value -p MainPID hutch-serve)/status; id -u hutch")
    uid = status.split()[-1]
    assert uid != "0"
    for line in (f"Uid:\t{uid}\t{uid}", "CapBnd:\t0000000000000400", "NoNewPrivs:\t1", "Seccomp:\t2"):
        assert line in status
    assert "could change audit records" not in machine.run("journalctl --unit hutch-serve")

    hutch = "setpriv --reuid hutch --regid hutch --clear-groups"
    files = machine.run(f"cd /etc/hutch; {hutch} find . -writable -printf 'w %P\n' -o -readable -printf '%P\n'").split()
    assert set(files) == {"hutch.yaml", "keys.json", "database-url", "tls-cert.pem", "tls-key.pem", "security.txt"}
    assert set(machine.run("find /etc/hutch -type f -perm /o+r -printf '%P\n'").split()) == {
        "hutch.yaml",
        "tls-cert.pem",
        "security.txt",
    }
    assert "authentication failed" in machine.run(f"cd /; {hutch} psql -U hutch_owner hutch -c ''", code=2)
    # What a sandbox leaves reaches the store, from within the unit.
    machine.run(f"hutch snapshot create {sandbox} kept; find /var/lib/hutch/store -type f -user hutch | grep -c .")


def test_security_txt_is_served_once_it_is_filled_in(machine, sandbox):
    get = f"curl -sS --fail {URL}/.well-known/security.txt"
    assert "404" in machine.run(get, code=22)
    assert "security.txt is not served" in machine.run("journalctl --unit hutch-serve")
    machine.run("sed -i 's/^Contact:/& mailto:security@example.com/' /etc/hutch/security.txt")
    served = machine.run(f"for _ in $(seq 300); do {get} 2>/dev/null && break; sleep 0.1; done")
    assert served == machine.path("/etc/hutch/security.txt").read_text()


def test_init_can_be_repeated_and_changes_nothing(machine, sandbox):
    before = machine.run(FILES)
    assert "signed up already" in machine.run(INIT)
    assert "says otherwise than --sign-up" in machine.run("hutch init --sign-up invite", code=1)
    said = machine.run("mv /etc/hutch/keys.json .; hutch init || mv keys.json /etc/hutch")
    assert "new keys would not open" in said
    assert machine.run(FILES) == before


def test_the_manuals_configuration(machine, sandbox):
    example, commands, problems = (block.text for block in blocks("docs/configuration.md"))
    assert "  runtime: kernel # /etc/hutch/hutch.yaml:" in machine.run(commands)
    machine.run("cp -a /etc/hutch example; cp hutch.crt hutch.key example")
    machine.path("/root/example/hutch.yaml").write_text(example)
    machine.run("export HUTCH_CONFIG=example/hutch.yaml\n" + commands)
    wrong = example.replace(
        "  preview-url: https://example-previews.net\n  listen: :443", "  min-teir: kernel\n  preview-rate: fast"
    )
    machine.path("/root/example/hutch.yaml").write_text(wrong)
    said = machine.run("HUTCH_SERVE_SIGN_UP=anyone hutch serve --config example/hutch.yaml", code=1)
    assert said == problems.replace("/etc/hutch", "example")


def servers(machine):
    """The pids of the sandbox's web server, as the host sees them."""
    return machine.run("grep -la 'http[.]server' /proc/[0-9]*/cmdline 2>/dev/null || :").split()


def answers(machine, sandbox):
    curl = "curl --silent --fail --retry 60 --retry-delay 1 --retry-all-errors"
    return machine.run(f"{curl} https://3000-{sandbox}.example-previews.net") == "Hello\n"


def test_sandboxes_outlive_the_nodes_unit(machine, sandbox):
    before = servers(machine)
    assert before
    assert "hutch-node" not in machine.run(f"cat {before[0].replace('cmdline', 'cgroup')}")
    machine.run("systemctl stop hutch-node; systemctl daemon-reload")
    assert servers(machine) == before
    machine.run("systemctl start hutch-node; systemctl kill --signal KILL hutch-node")
    assert answers(machine, sandbox)
    assert machine.run("systemctl show --value -p NRestarts hutch-node") == "1\n"
    assert servers(machine) == before


@needs_whole
def test_an_upgrade_restarts_both_and_keeps_sandboxes(machine, sandbox):
    pids = "systemctl show --value -p MainPID hutch-serve hutch-node"
    before, services = servers(machine), machine.run(pids).split()
    machine.run("dpkg --install hutch_*.deb; systemctl is-active hutch-serve; systemctl is-active hutch-node")
    assert not set(services) & set(machine.run(pids).split())
    assert answers(machine, sandbox)
    assert servers(machine) == before


@needs_whole
def test_with_a_plain_unit_sandboxes_would_end_with_the_node(machine, sandbox):
    plain = "[Service]\nExecStart=\nExecStart=/usr/bin/hutch node\nKillMode=control-group\nTimeoutStopSec=3\n"
    machine.path("/etc/systemd/system/hutch-node.service.d").mkdir()
    machine.path("/etc/systemd/system/hutch-node.service.d/plain.conf").write_text(plain)
    before = servers(machine)
    machine.run("systemctl daemon-reload; systemctl restart hutch-node")
    # The first may be from the pool, which is older.
    machine.run(
        "for _ in 1 2 3 4 5 6; do id=$(hutch sandbox create); done; hutch process start $id -- python3 -m http.server"
    )
    assert len(servers(machine)) > len(before)
    machine.run("systemctl stop hutch-node")
    assert servers(machine) == before


def test_removing_the_package_keeps_the_keys_and_the_data(machine, sandbox):
    before = machine.run(FILES)
    assert "are kept" in machine.run("dpkg --purge hutch")
    assert "active\n" not in machine.run("systemctl is-active hutch-serve hutch-node || :").replace("inactive", "")
    assert machine.run("find /etc/systemd/system -name 'hutch*.service'") == ""
    assert machine.run(FILES) == before
    machine.run("find /var/lib/hutch/store -type f | grep -c .")


@needs_whole
def test_init_survives_being_killed_at_any_moment(dev):
    with booted(name="killed") as machine:
        install(machine)
        forget = "rm -rf /etc/hutch /var/lib/hutch/{store,node/*}; cd /\n"
        forget += "su postgres -c 'dropdb --force hutch; dropuser hutch_app; dropuser hutch_owner'"
        began = time.monotonic()
        machine.run(INIT)
        whole, seeded = time.monotonic() - began, random.Random(1)
        for _ in range(5):
            machine.run(forget)
            keys = set()
            for part in sorted(seeded.random() ** 2 for _ in range(4)):
                machine.run(f"timeout --signal KILL {whole * part + 0.01:.3f} {INIT.removeprefix('sudo ')} || :")
                keys |= set(machine.run("cat /etc/hutch/keys.json 2>/dev/null | tr -d '\n ' || :").split())
            printed = machine.run(INIT)
            assert keys <= set(machine.run("tr -d '\n ' </etc/hutch/keys.json").split())
        machine.run(START)
        sign_up(machine, printed)
        assert re.search(r"machine +127.0.0.1:8443 +kernel", machine.run(LIST_NODES))
