"""Runs bin/hutch for the tests. `./task test:python` builds it first, and runs them in e2e/world."""

import os
import shutil

import pytest
from hutch_dev import running
from playwright.sync_api import sync_playwright
from twins import sdk  # noqa: F401

from hutch import Sandbox


@pytest.fixture(scope="session")
def dev():
    if os.geteuid() != 0:
        pytest.fail("NOTHING TESTED: real sandboxes need root. Run `./task test`.")
    if "HUTCH_TEST_FLAGS" not in os.environ:
        pytest.fail("NOTHING TESTED: these tests run in a network of their own. Run `./task test:python`.")
    with running() as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("HUTCH_URL", server.url)
        patch.setenv("HUTCH_API_KEY", server.key)
        patch.setenv("no_proxy", "127.0.0.1")
        patch.delenv("HUTCH_TOKEN", raising=False)
        yield server


@pytest.fixture
def sb(dev):
    with Sandbox.create() as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "NOT TESTED: chromium is not on PATH. `./task test` installs it."
    names = "--host-resolver-rules=MAP *.previews.example 127.0.0.1, MAP *.test 203.0.113.10"
    flags = ["--disable-quic", "--no-proxy-server", "--test-third-party-cookie-phaseout", names]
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
