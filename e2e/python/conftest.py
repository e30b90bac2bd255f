"""Runs bin/hutch for the tests. `./task test:python` builds it first, and runs them in e2e/world."""

import os
import re
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from hutch import Sandbox

REPO = Path(__file__).parents[2]


@dataclass
class Dev:
    url: str
    key: str
    token: str
    signup_url: str
    org: str
    data: Path

    def sql(self, statement):
        sockets = (self.data / "postgres/cluster/postmaster.pid").read_text().splitlines()[4]
        subprocess.run(["psql", "-q", "-h", sockets, "-U", "hutch", "-d", "postgres", "-c", statement], check=True)


def kernel_state():
    loops = {(path, path.read_text()) for path in Path("/sys/block").glob("loop*/loop/backing_file")}
    cgroups = {root for root, _, _ in os.walk("/sys/fs/cgroup") if "/hutch-" in root}
    return loops | cgroups | set(Path("/proc/self/mounts").read_text().splitlines())


@pytest.fixture(scope="session")
def dev():
    if os.geteuid() != 0:
        pytest.fail("NOTHING TESTED: real sandboxes need root. Run `./task test`.")
    if "HUTCH_TEST_FLAGS" not in os.environ:
        pytest.fail("NOTHING TESTED: these tests run in a network of their own. Run `./task test:python`.")
    before = kernel_state()
    directory = Path(tempfile.mkdtemp(prefix="hutch-python-", dir="/var/tmp"))
    data, log = directory / "data", directory / "log"
    with log.open("w") as out:
        command = [REPO / "bin/hutch", "dev", "--data-dir", data, "--listen", "127.0.0.1:0", "--runtime", "kernel"]
        command += os.environ["HUTCH_TEST_FLAGS"].splitlines()
        server = subprocess.Popen(command, stdout=out, stderr=out)
    try:
        while not (data / "dev.env").exists():
            assert server.poll() is None, log.read_text()
            time.sleep(0.02)
        lines = (data / "admin.env").read_text().split() + (data / "dev.env").read_text().split()
        env = dict(line.split("=", 1) for line in lines)
        link = re.search(r"http\S+/signup\?\S+", log.read_text())[0]
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("HUTCH_URL", env["HUTCH_URL"])
            patch.setenv("HUTCH_API_KEY", env["HUTCH_API_KEY"])
            patch.setenv("no_proxy", "127.0.0.1")
            patch.delenv("HUTCH_TOKEN", raising=False)
            yield Dev(env["HUTCH_URL"], env["HUTCH_API_KEY"], env["HUTCH_TOKEN"], link, env["HUTCH_ORG"], data)
    finally:
        server.terminate()
        assert server.wait() == 0, log.read_text()
        shutil.rmtree(directory)
    deadline = time.monotonic() + 10
    while kernel_state() - before and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not kernel_state() - before


@pytest.fixture
def sb(dev):
    with Sandbox.create() as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "NOT TESTED: chromium is not on PATH. `./task test` installs it."
    flags = ["--disable-quic", "--no-proxy-server", "--host-resolver-rules=MAP *.test 203.0.113.10"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        yield browser
        browser.close()


@pytest.fixture
def new_page(browser):
    """Opens pages that share no cookies. A script's error, a native dialog or a refusal by the CSP fails the test."""
    contexts, problems = [], []

    def open_page(**options):
        context = browser.new_context(ignore_https_errors=True, viewport={"width": 1280, "height": 900}, **options)
        contexts.append(context)
        context.on("console", lambda m: problems.append(m.text) if "Content Security Policy" in m.text else None)
        context.on("weberror", lambda error: problems.append(error.error))
        context.on("dialog", lambda dialog: (problems.append(f"a dialog: {dialog.message}"), dialog.dismiss()))
        return context.new_page()

    yield open_page
    for context in contexts:
        context.close()
    assert not problems


@pytest.fixture
def page(new_page):
    return new_page()
