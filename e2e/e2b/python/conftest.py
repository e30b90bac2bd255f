"""Fixtures for the tests of E2B's Python clients, which ../run.py runs."""

import os

import methods
import pytest
from flavours import Async, Sync
from native import Project

if "HUTCH_TEST_E2B" not in os.environ:
    pytest.exit("NOTHING TESTED: without run.py, the clients might reach E2B. Run `./task test:e2b`.")
if "HUTCH_TEST_METHODS" in os.environ:
    methods.watch()


@pytest.fixture(params=[Sync, Async], ids=["sync", "async"])
def e2b(request):
    """The package, and then one whose ``Sandbox`` is ``AsyncSandbox``, and so on."""
    with request.param() as flavour:
        yield flavour


@pytest.fixture
def sb(e2b):
    with e2b.Sandbox.create() as sandbox:
        yield sandbox


@pytest.fixture
def project():
    """One of the test's own, for policies, ceilings and whole lists."""
    return Project()
