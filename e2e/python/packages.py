"""The packages that tests install, which are made once. `./task test:dist` names a directory with all of them."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import pytest
import tomllib
from hutch_dev import REPO

PYTHON_PROJECT = tomllib.loads((REPO / "sdk/python/pyproject.toml").read_text())["project"]
VERSION = PYTHON_PROJECT["version"]
ARCH, OTHER_ARCH = ("amd64", "arm64") if os.uname().machine == "x86_64" else ("arm64", "amd64")
WHOLE = os.environ.get("HUTCH_TEST_DIST")
needs_whole = pytest.mark.skipif(not WHOLE, reason="NOT TESTED: it takes long. `./task test:dist` runs it.")


def run(*command: str | Path, cwd: Path | None = None, env: dict[str, str] | None = None) -> str:
    # Nothing is to find the checkout's SDK.
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "NODE_PATH")} | (env or {})
    done = subprocess.run(command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout


def online(*command: str | Path, cwd: Path | None = None, env: dict[str, str] | None = None) -> str:
    """Runs an installer, which needs the package registries."""
    return run("nsenter", f"--net={os.environ['HUTCH_TEST_OUTSIDE']}", *command, cwd=cwd, env=env)


@functools.cache
def packages() -> Path:
    if WHOLE:
        return REPO / WHOLE
    directory = Path(os.environ["HUTCH_TEST_DIR"], "dist")
    online(REPO / "scripts/dist", directory, "native", env={"PYTHON": sys.executable})
    return directory
