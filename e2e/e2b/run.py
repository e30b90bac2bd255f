"""Runs the tests with E2B's published clients against one `hutch dev`, in e2e/world.

Usage: run.py [--tls] [SUITE]... [-- ARGUMENT...]. A suite is python-newest, python-oldest, javascript-newest or
javascript-oldest, and the default is all. The arguments go to pytest, or to `node --test`.

With --tls the clients have only a key and a domain, and find an installation by its wildcard hosts. Without arguments,
a short test of that follows each suite, with or without the flag.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import unused

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "python"))

from hutch_dev import REPO, running  # noqa: E402
from registries import registries  # noqa: E402
from wildcard import under_tls  # noqa: E402

TOOLS = REPO / ".tools/e2b"
SUITES = ["python-newest", "javascript-newest", "python-oldest", "javascript-oldest"]
SHORT = {"python": ["under_tls.py"], "javascript": ["under-tls.js"]}
URLS = {"E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL"}


def environment(dev):
    """Has no E2B variable but those of dev.env."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("E2B_", "HUTCH_TOKEN"))}
    env = {name: value for name, value in env.items() if not name.lower().endswith("_proxy")}
    env |= dict(line.split("=", 1) for line in (dev.data / "dev.env").read_text().split())
    return env | {"HUTCH_TEST_TOKEN": dev.token, "HUTCH_TEST_DATA": str(dev.data)}


def run(suite, arguments, env, within=()):
    language, version = suite.split("-")
    if language == "python":
        command = [TOOLS / version / "bin/python", "-m", "pytest", "-q", "-rs", "-p", "no:cacheprovider", *arguments]
    else:
        command = [
            "node",
            "--test",
            "--test-concurrency=3",
            "--test-timeout=600000",
            "--test-reporter=spec",
            *arguments,
        ]
    command, suite = [*within, *command], suite + (" under TLS" if within else "")
    env, began = env | {"HUTCH_TEST_E2B": version}, time.monotonic()
    with tempfile.TemporaryDirectory() as calls:
        if not arguments:
            env["HUTCH_TEST_METHODS" if language == "python" else "NODE_V8_COVERAGE"] = calls
        done = subprocess.run(command, cwd=HERE / language, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        untested = [] if arguments else getattr(unused, "in_" + language)(calls)
    failed = bool(done.returncode or untested)
    report = done.stdout.decode(errors="replace") + "".join(f"NO TEST CALLS {method}\n" for method in untested)
    print(f"{report}{'FAIL' if failed else 'ok'} e2b {suite} {time.monotonic() - began:.0f}s", flush=True)
    return int(failed)


def on_each(suites, job):
    with ThreadPoolExecutor(len(suites)) as threads:
        return max(threads.map(job, suites))


def main(words):
    if "HUTCH_TEST_FLAGS" not in os.environ:
        sys.exit("NOTHING TESTED: these tests run in a network of their own. Run `./task test:e2b`.")
    cut = words.index("--") if "--" in words else len(words)
    suites, arguments = [word for word in words[:cut] if word != "--tls"] or SUITES, words[cut + 1 :]
    if not set(suites) <= set(SUITES):
        sys.exit(__doc__)
    tls, failed = "--tls" in words[:cut], 0
    if not tls:
        with registries() as flags, running(*flags) as dev:
            failed = on_each(suites, lambda suite: run(suite, arguments, environment(dev)))
    if tls or not arguments:
        with registries() if tls else nullcontext([]) as flags, under_tls(*flags) as (dev, trust, within):
            env = {name: value for name, value in environment(dev).items() if name not in URLS} | trust
            if tls:
                failed = on_each(suites, lambda suite: run(suite, arguments, env, within))
            if not arguments:
                failed |= on_each(suites, lambda suite: run(suite, SHORT[suite.split("-")[0]], env, within))
    return failed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
