"""Images and templates, through the SDK and in a real browser."""

import json
import os
import random
import shutil
import subprocess
import tarfile
import time
import urllib.request
from pathlib import Path

import pytest
from console import check, confirm, sign_up
from playwright.sync_api import expect

import hutch
from hutch import Sandbox

HUTCH = Path(__file__).parents[2] / "bin/hutch"


@pytest.fixture
def templates(dev):
    return hutch.Templates()


def write(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory


@pytest.fixture(scope="module")
def shell(dev, tmp_path_factory):
    """The name of a small template."""
    directory = tmp_path_factory.mktemp("shell")
    shutil.copy(shutil.which("busybox"), directory)
    text = """
        FROM scratch
        COPY busybox /bin/
        RUN ["/bin/busybox", "--install", "/bin"]
        RUN <<END
        mkdir /indented
        END
        CMD echo $WHO
    """
    return hutch.Templates().build("shell", directory, dockerfile=text).name


def test_a_build_logs_caches_and_names_its_failure(templates, shell, tmp_path):
    text = (
        f"FROM {shell}\r\nARG WORD\r\nCOPY . /app\r\nRUN printf 'caf\\303' && sleep .1 && printf '\\251 %s' $WORD\r\n"
    )
    write(tmp_path, {"Dockerfile": text.encode("utf-16"), ".dockerignore": "\ufeffDockerfile\r\n.*\r\n", "é.txt": "x"})
    first, second = [], []
    built = templates.build("app", tmp_path, args={"WORD": "noir"}, tags="v1", on_log=first.append)
    assert "café noir" in first
    assert sorted(built.tags) == ["latest", "v1"]
    assert templates.build("app", tmp_path, args={"WORD": "noir"}, on_log=second.append).digest == built.digest
    assert [line[:8] for line in second if line.endswith("(cached)")] == ["[line 3]", "[line 4]"]
    with Sandbox.create(built.ref) as sb:
        assert sb.exec("find /app -type f").stdout == "/app/é.txt\n"

    with pytest.raises(hutch.PreconditionError, match="line 3") as failure:
        templates.build("app", dockerfile=f"FROM {shell}\n\nRUN echo why; exit 7")
    assert (failure.value.code, "why" in failure.value.cause) == ("build_failed", True)
    assert [t.digest for t in templates.list("app")] == [built.digest]
    templates.delete("app")
    with pytest.raises(hutch.NotFoundError):
        templates.get("app")


def test_what_cannot_be_built_says_why(templates, tmp_path):
    with pytest.raises(hutch.InvalidArgumentError, match="has no Dockerfile"):
        templates.build("app", tmp_path)
    write(tmp_path, {"Dockerfile": "FROM scratch", ".dockerignore": "[a"})
    with pytest.raises(hutch.InvalidArgumentError, match=r"'\[a' is malformed"):
        templates.build("app", tmp_path)
    with pytest.raises(hutch.InvalidArgumentError, match="is no directory"):
        templates.build("app", tmp_path / "Dockerfile")
    with pytest.raises(hutch.InvalidArgumentError):
        templates.import_("app", tmp_path / "Dockerfile")
    with pytest.raises(TypeError, match="redy"):
        templates.build("app", template="base", redy="true")
    with pytest.raises(hutch.NotFoundError):
        templates.export("absent", tmp_path / "Dockerfile")
    assert (tmp_path / "Dockerfile").read_text() == "FROM scratch"


def test_dockerignore_leaves_what_dockers_matcher_does(templates, shell, tmp_path):
    names = ["a.py", "b.md", "a/a.py", "a/b/a.py", "a/b/c.md", "ab/c.md", "c/a/b.md", "c/.b"]
    context = write(tmp_path / "context", dict.fromkeys(names, "") | {"Dockerfile": f"FROM {shell}\nCOPY . /c"})
    segments = ["a", "b", "c", "*", "**", "*.md", "a*", "?.py", "[ab]*", "[^a]", ".", "**.py"]
    rng, results = random.Random(5), set()

    def files():
        with Sandbox.create("ignoring") as sb:
            return sb.exec("find /c -type f | sort").stdout

    for _ in range(25):
        patterns = [
            rng.choice(["", "", "!", "/"])
            + "/".join(rng.choices(segments, k=rng.randint(1, 3)))
            + rng.choice(["", "/"])
            for _ in range(rng.randint(2, 5))
        ]
        write(context, {".dockerignore": "\n".join(patterns)})
        subprocess.run([HUTCH, "template", "build", "-q", "ignoring", context], check=True, capture_output=True)
        want = files()
        templates.build("ignoring", context)
        assert files() == want, patterns
        results.add(want)
    assert len(results) > 8


@pytest.fixture
def registry(dev, tmp_path):
    address = "127.0.0.1:5000"
    config = {"version": "0.1", "http": {"addr": address}, "storage": {"inmemory": {}}}
    (tmp_path / "config.yml").write_text(json.dumps(config))
    server = subprocess.Popen(["docker-registry", "serve", tmp_path / "config.yml"], stderr=subprocess.DEVNULL)
    while subprocess.run(["curl", "--noproxy", "*", "-so", os.devnull, address]).returncode:
        assert server.poll() is None
        time.sleep(0.02)
    yield address
    server.kill()
    server.wait()


def push(archive, repository):
    def send(method, url, data=b"", kind="application/octet-stream"):
        with urllib.request.urlopen(urllib.request.Request(url, data, {"Content-Type": kind}, method=method)) as answer:
            return answer.headers["Location"]

    with tarfile.open(archive) as tar:
        blobs = {"sha256:" + Path(m.name).name: tar.extractfile(m).read() for m in tar if m.isfile()}
    (manifest,) = json.loads(blobs["sha256:index.json"])["manifests"]
    parts = json.loads(blobs[manifest["digest"]])
    for digest in (part["digest"] for part in [parts["config"], *parts["layers"]]):
        send("PUT", send("POST", f"{repository}/blobs/uploads/") + f"&digest={digest}", blobs[digest])
    send("PUT", f"{repository}/manifests/v1", blobs[manifest["digest"]], manifest["mediaType"])


def test_an_image_needs_no_build(dev, templates, shell, registry, tmp_path):
    templates.export(shell, tmp_path / "shell.tar")
    push(tmp_path / "shell.tar", f"http://{registry}/v2/shell")
    image = f"{registry}/shell:v1"
    with pytest.raises(hutch.PermissionDeniedError):
        Sandbox.create(image=image)
    grant = ["--data-dir", dev.data, dev.org, "127.0.0.1"]
    subprocess.run([HUTCH, "admin", "grant", *grant], check=True)
    time.sleep(1)
    try:
        with Sandbox.create(image=image, env={"WHO": "me"}, run_entrypoint=True) as sb:
            assert (sb.info().image, sb.process("entrypoint").wait().stdout) == (image, "me\n")
        with pytest.raises(hutch.NotFoundError, match="ABSENT"):
            Sandbox.create(image=image, registry_secret="ABSENT")
    finally:
        subprocess.run([HUTCH, "admin", "ungrant", *grant], check=True)


def test_a_detached_build(templates, shell):
    started = templates.start_build("later", dockerfile=f"FROM {shell}\nRUN echo one; echo two; exit 3")
    lines = []
    ended = templates.builds.wait(started.id, on_log=lines.append)
    assert (started.state, ended.state, ended.error.code) == ("building", "failed", "build_failed")
    assert lines[-2:] == ["one", "two"]
    assert templates.builds.log(ended.id, offset=ended.log_bytes - 4) == "two\n"
    assert [build.id for build in templates.builds.list("later")] == [started.id]
    assert templates.builds.cancel(ended.id).state == templates.builds.get(ended.id).state == "failed"


def test_the_console_builds_lists_and_removes(dev, page, shell, templates, tmp_path):
    # FROM base would first copy that into the org's store.
    templates.export(shell, tmp_path / "shell.tar")
    hutch.Templates(api_key=sign_up(dev, page).key).import_("small", tmp_path / "shell.tar")

    def build(text, name="mine:v1"):
        page.goto(dev.url + "/templates")
        page.get_by_label("Name", exact=True).fill(name)
        page.get_by_label("An image, or a Dockerfile").fill("FROM small\n" + text)
        page.get_by_role("button", name="Build").click()

    build("", name="no name")
    expect(page.get_by_label("Name", exact=True)).to_have_attribute("aria-invalid", "true")
    expect(page.get_by_label("An image, or a Dockerfile")).to_have_value("FROM small\n")
    expect(page.get_by_role("row", name="base")).to_contain_text("built in")
    expect(page.get_by_role("row", name=shell)).to_have_count(0)

    build(r"RUN printf '\074b id=injected>\033[31m%d\n' $((6 * 7)); sleep 600")
    log, state = page.get_by_role("log"), page.get_by_role("region", name="Build")
    expect(log).to_contain_text(r"<b id=injected>\e[31m42", timeout=60_000)
    shown = log.text_content()
    check(page, "building")
    page.reload()
    assert log.text_content() == shown
    confirm(page.get_by_role("button", name="Stop the build"))
    expect(state).to_contain_text("canceled", timeout=20_000)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert "\x1b[31m42" in download.value.path().read_text()

    build("RUN false")
    expect(page.get_by_role("alert")).to_contain_text("Line 2", timeout=60_000)
    build("ENV A=b")
    expect(state).to_contain_text("succeeded", timeout=60_000)
    page.goto(dev.url + "/templates")
    expect(page.get_by_role("row", name="mine")).to_contain_text("v1")
    confirm(page.get_by_role("button", name="Remove mine"))
    expect(page.get_by_role("row", name="mine")).to_have_count(0)
