"""What `./task dist` makes, and what a git URL gives: each is installed outside the checkout, and runs the main job.

`./task test` makes what is for this machine. `./task test:dist` names a directory with all of it in HUTCH_TEST_DIST.
"""

import gzip
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from hutch_dev import REPO, running
from manual_blocks import blocks
from packages import ARCH, OTHER_ARCH, PYTHON_PROJECT, VERSION, WHOLE, needs_whole, online, packages, run

# What tells each way's line in docs/install.md from the others. Those that need no package come first.
WAYS = {
    "npm_git": '"git+$url"',
    "pip_git": "#subdirectory",
    "npm_clone": "sdk/typescript",
    "pip_clone": '"$clone/sdk/python"',
    "sdist": ".tar.gz",
    "wheel": ".whl",
    "tarball": ".tgz",
}

# Each prints what the command printed, the file that it wrote, and the sandbox's last state.
DONE = "42\nfrom the sandbox\nterminated\n"
PROGRAM = 'print(40 + 2); open("note", "w").write("from the sandbox")'
PYTHON_JOB = f"""
from hutch import Sandbox
with Sandbox.create() as sb:
    sb.files.write("job.py", {PROGRAM!r})
    print(sb.exec("python job.py").stdout + sb.files.read_text("note"))
print(sb.info().state)
"""
NODE_JOB = f"""
import {{ Sandbox }} from "hutch";
const sb = await Sandbox.create();
await sb.files.write("job.py", {PROGRAM!r});
console.log((await sb.exec("python job.py")).stdout + (await sb.files.readText("note")));
await sb.terminate();
console.log((await sb.info()).state);
"""
SHELL_JOB = f"""
id=$(hutch sandbox create)
echo '{PROGRAM}' >job.py
hutch cp job.py "$id:job.py"
hutch sandbox exec "$id" -- python job.py
hutch cp "$id:note" note
cat note && echo
hutch sandbox rm "$id" >/dev/null
hutch sandbox ls --state terminated | grep "$id" | grep -o terminated
"""


def refusal(*command, env=None):
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1, done
    return done.stderr


class Installer:
    """Makes the packages and a git repository, and installs from them side by side."""

    def __init__(self, root, pool):
        self.root, self.pool, self.url = root, pool, f"file://{root}/hutch.git"
        self.dist = pool.submit(packages)
        self.commit_checkout()

    def commit_checkout(self):
        """As it is now, whether or not that has been committed."""
        run("git", "init", "--quiet", "--bare", self.root / "hutch.git")
        git = ["git", f"--git-dir={self.root}/hutch.git", f"--work-tree={REPO}", "-c", "core.looseCompression=0"]
        run(*git, "add", "--all", cwd=REPO)
        run(*git, "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "All", cwd=REPO)

    def directory(self):
        return Path(tempfile.mkdtemp(dir=self.root))

    def by_the_manual(self, way):
        """Runs a line of docs/install.md, in a new project."""
        (line,) = (line for line in blocks("docs/install.md", "sh")[0].text.splitlines() if WAYS[way] in line)
        home = self.directory()
        if "dist/" in line:
            (home / "dist").symlink_to(self.dist.result())
        if "$clone" in line:
            run("git", "clone", "--quiet", self.url, home / "clone")
        if line.startswith("pip"):
            run(sys.executable, "-m", "venv", "--without-pip", home)
        else:
            (home / "package.json").write_text('{"private": true}')
        pip = f'pip() {{ {sys.executable} -m pip --python bin/python "$@" --no-compile; }}'
        env = {"url": self.url, "clone": str(home / "clone"), "npm_config_audit": "false"}
        online("sh", "-ec", f"{pip}\n{line}", cwd=home, env=env)
        shutil.rmtree(home / "clone", ignore_errors=True)
        return home

    def go_git(self):
        """Has the example of docs/go.md in example/, set up as that page says."""
        home = self.directory()
        run("git", "clone", "--quiet", self.url, home / "clone")
        (home / "example").mkdir()
        (home / "example/main.go").write_text(blocks("docs/go.md", "go")[0].text)
        steps = blocks("docs/go.md", "sh")[0].text.replace("PATH_TO_CLONE", str(home / "clone"))
        online("sh", "-ec", f"go mod init example\n{steps}\ngo build", cwd=home / "example")
        shutil.rmtree(home / "clone")
        return home


@pytest.fixture(scope="module")
def installer(dev):
    with (
        tempfile.TemporaryDirectory(prefix="hutch-dist-", dir=os.environ["HUTCH_TEST_DIR"]) as root,
        ThreadPoolExecutor(4) as pool,
    ):
        yield Installer(Path(root), pool)


@pytest.fixture(scope="module")
def installed(installer, request):
    """Returns the directory of an installation. Those that the chosen tests name all start at once."""
    chosen = [item.name for item in request.session.items if item.module is request.module]
    chosen = [name for name in chosen if WHOLE or not name.endswith("_clone]")]
    started = {"go_git": installer.pool.submit(installer.go_git)} if "test_go_git" in chosen else {}
    for way in WAYS:
        if any(name.endswith(f"[{way}]") for name in chosen):
            started[way] = installer.pool.submit(installer.by_the_manual, way)
    return lambda way: started[way].result()


@pytest.fixture(scope="module")
def dist(installer):
    return installer.dist.result()


@pytest.fixture(scope="module")
def unpacked(installer, dist):
    return unpack(installer, dist, ARCH)


def unpack(installer, dist, arch):
    home, name = installer.directory(), f"hutch_{VERSION}_linux_{arch}"
    run("tar", "-xf", dist / f"{name}.tar.gz", cwd=home)
    return home / name


@pytest.mark.parametrize(
    "way", ["wheel", *(pytest.param(w, marks=needs_whole) for w in ("pip_git", "sdist", "pip_clone"))]
)
def test_python(installed, way):
    home = installed(way)
    assert run(home / "bin/python", "-c", PYTHON_JOB, cwd=home) == DONE
    assert list(home.glob(f"lib/*/site-packages/hutch-{VERSION}.dist-info"))
    assert list(home.glob("lib/*/site-packages/hutch/py.typed"))


@pytest.mark.parametrize("way", ["tarball", "npm_git", pytest.param("npm_clone", marks=needs_whole)])
def test_node(installed, way):
    home = installed(way)
    assert run("node", "--input-type=module", "-e", NODE_JOB, cwd=home) == DONE
    required = 'typeof require("hutch").Sandbox + " " + require("hutch/package.json").version'
    assert run("node", "--no-experimental-require-module", "-p", required, cwd=home) == f"function {VERSION}\n"
    package = json.loads((home / "node_modules/hutch/package.json").read_text())
    for path in re.findall(r'"(\./[^"]+\.(?:js|ts))"', json.dumps(package)):
        assert (home / "node_modules/hutch" / path).is_file()


def serve_and_work(directory, tmp_path):
    """Has the hutch in directory do the main job on its own `hutch dev`. Says whether it has the web libraries."""
    path = f"{directory}:{os.environ['PATH']}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", path)
        patch.chdir(tmp_path)
        with running("--pool-size=0", program="hutch") as own:
            assert run("sh", "-ec", SHELL_JOB, env={"HUTCH_URL": own.url, "HUTCH_API_KEY": own.key}) == DONE
            log = (own.data.parent / "log").read_text()
            has_libraries = httpx.get(own.url + "/static/xterm.js").is_success
            assert has_libraries != ("without the console's libraries" in log)
            if has_libraries:  # It is a package's.
                hello = {
                    "protocolVersion": "2025-06-18",
                    "capabilities": {},
                    "clientInfo": {"name": "a", "version": "1"},
                }
                request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
                headers = {"Authorization": f"Bearer {own.key}", "Accept": "application/json, text/event-stream"}
                assert f'"version":"{VERSION}"' in httpx.post(own.url + "/mcp", json=request, headers=headers).text
            return has_libraries


def test_the_linux_binary_through_a_symlink(unpacked, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/hutch").symlink_to(unpacked / "hutch")
    assert run(tmp_path / "bin/hutch", "version") == f"hutch {VERSION} linux/{ARCH}\n"
    assert serve_and_work(tmp_path / "bin", tmp_path)


def dpkg_in(root):
    return ["dpkg", f"--root={root}", f"--log={root}/log", "--force-depends", "--force-script-chrootless"]


def test_the_deb(installer, dist, tmp_path):
    deb, root = dist / f"hutch_{VERSION}_{ARCH}.deb", installer.directory()
    # This machine's own database says whether its dependencies can be met. The files go to a root of their own.
    assert f"Inst hutch ({VERSION} " in run("apt-get", "install", "--simulate", "--no-install-recommends", deb)
    recommended = run("dpkg-deb", "--field", deb, "Recommends").strip().split(", ")
    assert {"postgresql", "mmdebstrap", "e2fsprogs", "xfsprogs"} <= set(recommended)
    dpkg = dpkg_in(root)
    run(*dpkg, "--install", deb)
    assert run(root / "usr/bin/hutch", "version") == f"hutch {VERSION} linux/{ARCH}\n"
    assert serve_and_work(root / "usr/bin", tmp_path)

    # It enables nothing. test_self_hosting.py runs its units.
    assert len(list(root.rglob("*.service"))) == 2
    assert not list(root.rglob("*.wants"))
    assert (root / "etc/passwd").read_text().startswith("hutch:")
    assert len([file for file in root.glob("usr/share/*/*/*") if "completions" in str(file.parent)]) == 3
    completion = root / "usr/share/bash-completion/completions/hutch"
    assert "hutch" in run("bash", "-ec", f". {completion}; complete -p hutch")
    run(*dpkg, "--purge", "hutch")
    assert not (root / "usr").exists()


def test_go_git(installed):
    assert run(installed("go_git") / "example/example") == "42\n"


@needs_whole
def test_go_install_works_and_says_what_it_has_left_out(installer, tmp_path):
    home = installer.directory()
    run("git", "clone", "--quiet", installer.url, home / "clone")
    online("go", "install", "./cmd/...", cwd=home / "clone", env={"GOBIN": str(home / "bin")})
    shutil.rmtree(home / "clone")
    assert not serve_and_work(home / "bin", tmp_path)


def test_hutch_dev_says_what_it_lacks(installer, unpacked):
    alone = installer.directory()
    os.link(unpacked / "hutch", alone / "hutch")
    command = [alone / "hutch", "dev", "--data-dir", alone / "data", "--listen", "127.0.0.1:0"]
    said = refusal(*command, env={"PATH": "/usr/bin"})
    assert f"hutch-guest, which runs in every sandbox, is not in {alone}" in said
    assert "apt install" not in said

    # A mount namespace of its own hides the host's packages and templates.
    hide = 'for dir in /usr/lib/postgresql /usr/sbin /var/cache/hutch; do mount -t tmpfs none "$dir"; done'
    said = refusal("unshare", "--mount", "sh", "-ec", f'{hide}; PATH=$0 exec "$@"', unpacked, *command)
    assert "apt install e2fsprogs xfsprogs mmdebstrap postgresql`" in said
    assert "hutch-guest" not in said  # It is on that PATH.
    assert not (alone / "data").exists()


def test_the_checksums_cover_every_file(dist):
    platforms = ["linux_amd64", "linux_arm64", "darwin_amd64", "darwin_arm64"] if WHOLE else [f"linux_{ARCH}"]
    ends = [f"_{platform}.tar.gz" for platform in platforms] + [f"_{ARCH}.deb", ".cdx.json"]
    ends += [f"_{OTHER_ARCH}.deb", "_windows_amd64.zip", "_windows_arm64.zip"] if WHOLE else []
    names = {f"hutch_{VERSION}{end}" for end in ends}
    names |= {f"hutch-{VERSION}{end}" for end in ("-py3-none-any.whl", ".tar.gz", ".tgz")}
    assert set(run("sha256sum", "--check", "SHA256SUMS", cwd=dist).splitlines()) == {f"{name}: OK" for name in names}


def test_the_sbom_and_the_notices(dist, unpacked):
    text = (dist / f"hutch_{VERSION}.cdx.json").read_text()
    validator = JsonStrictValidator(SchemaVersion.V1_6)
    assert validator.validate_str(text) is None
    assert validator.validate_str(text.replace('"library"', '"unheard of"', 1)) is not None
    bill = json.loads(text)
    needs = {entry["ref"]: set(entry["dependsOn"]) for entry in bill["dependencies"]}
    assert set().union(*needs.values()) == {component["bom-ref"] for component in bill["components"]}

    pgx = re.search(r"\t(github.com/jackc/pgx/v5) (\S+)", (REPO / "go.mod").read_text()).expand(r"pkg:golang/\1@\2")
    xterm = re.search(r"@(xterm/xterm@\S+)", (REPO / "web/libraries.txt").read_text()).expand(r"pkg:npm/%40\1")
    assert {pgx, xterm} <= needs[f"hutch_{VERSION}_linux_{ARCH}/hutch"]
    assert not {pgx, xterm} & needs[f"hutch_{VERSION}_linux_{ARCH}/hutch-guest"]
    assert hashlib.sha256((unpacked / "hutch").read_bytes()).hexdigest() in text
    notices = (unpacked / "NOTICES.txt").read_text()
    assert re.search(r"jackc/pgx/v5 \S+: LICENSE\s+Copyright", notices)
    assert "xterm-LICENSE.txt" in notices
    for dependency in PYTHON_PROJECT["dependencies"]:
        assert "pkg:pypi/" + re.match(r"[\w-]+", dependency)[0] in needs[f"pkg:pypi/hutch@{VERSION}"]


def contents(artifact):
    """Its bytes once it is uncompressed, with its files' names and owners."""
    if artifact.suffix in (".whl", ".zip"):
        with zipfile.ZipFile(artifact) as archive:
            return b"".join(name.encode() + archive.read(name) for name in archive.namelist())
    if artifact.suffix == ".deb":
        return b"".join(subprocess.check_output(["dpkg-deb", f"--{p}-tarfile", artifact]) for p in ("ctrl", "fsys"))
    return gzip.decompress(artifact.read_bytes()) if artifact.suffix in (".gz", ".tgz") else artifact.read_bytes()


def test_nothing_names_this_machine_or_a_registry(dist):
    # A short checkout's path alone may be part of another by chance.
    places = [f"{folder}/" for folder in REPO.iterdir() if folder.is_dir()]
    places += [*run("go", "env", "GOMODCACHE", "GOCACHE").split(), f"{tempfile.gettempdir()}/tmp."]
    registries = [run("npm", "config", "get", "registry").strip(), os.environ.get("PIP_INDEX_URL")]
    for artifact in dist.iterdir():
        data = contents(artifact)
        assert [text for text in places + registries if text and text.encode() in data] == [], artifact.name


@needs_whole
def test_the_other_architectures_client_under_qemu(installer, dist, tmp_path):
    qemu = {"arm64": "qemu-aarch64", "amd64": "qemu-x86_64"}[OTHER_ARCH]
    root, deb = installer.directory(), dist / f"hutch_{VERSION}_{OTHER_ARCH}.deb"
    assert run("dpkg-deb", "--field", deb, "Architecture") == f"{OTHER_ARCH}\n"
    run(*dpkg_in(root), "--force-architecture", "--install", deb)
    client, archived = root / "usr/bin/hutch", unpack(installer, dist, OTHER_ARCH)
    for program in (client, root / "usr/libexec/hutch/hutch-guest"):
        assert program.read_bytes() == (archived / program.name).read_bytes()
    assert run(qemu, client, "version") == f"hutch {VERSION} linux/{OTHER_ARCH}\n"
    assert run("sh", "-ec", f'hutch() {{ {qemu} {client} "$@"; }}\n{SHELL_JOB}', cwd=tmp_path) == DONE


@needs_whole
@pytest.mark.parametrize("arch", ["amd64", "arm64"])
@pytest.mark.parametrize(("system", "end", "file"), [("darwin", "tar.gz", "hutch"), ("windows", "zip", "hutch.exe")])
def test_the_clients_that_nothing_here_can_run_are_for_their_systems(dist, tmp_path, system, end, file, arch):
    name = f"hutch_{VERSION}_{system}_{arch}"
    shutil.unpack_archive(dist / f"{name}.{end}", tmp_path)
    built = run("go", "version", "-m", tmp_path / name / file).split()
    assert {f"GOOS={system}", f"GOARCH={arch}"} <= set(built)
    assert "github.com/jackc/pgx/v5" not in built
