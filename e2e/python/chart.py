"""Renders the Helm chart, from the values that docs/kubernetes.md shows."""

import json
import re
import shutil
import subprocess
import time

import pytest
import yaml
from hutch_dev import REPO
from manual_blocks import blocks

CHART = REPO / "infra/chart"
PAGE = "docs/kubernetes.md"
VERSION = re.search(r'^version = "(.*)"$', (REPO / "sdk/python/pyproject.toml").read_text(), re.MULTILINE)[1]
PROMETHEUS = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "monitoring"}}}

needs_helm = pytest.mark.skipif(
    not shutil.which("helm"), reason="NOT TESTED: helm is not on PATH. `./task test` installs it where micromamba is."
)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout


def refusal(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode != 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout + done.stderr


def eventually(what, get):
    deadline = time.monotonic() + 600
    while not (found := get()):
        assert time.monotonic() < deadline, f"Still waiting until {what}"
        time.sleep(0.2)
    return found


def merged(under, over):
    if not isinstance(under, dict) or not isinstance(over, dict):
        return over
    return under | {key: merged(under.get(key), value) for key, value in over.items()}


def values(**changes):
    return json.dumps(merged(yaml.safe_load(blocks(PAGE, "yaml")[0].text), changes))


TEMPLATE = ["helm", "template", "hutch", CHART, "--namespace", "hutch", "--values", "-"]


def parse(text):
    """Returns the objects by KIND/NAME."""
    return {f"{o['kind']}/{o['metadata']['name']}": o for o in yaml.load_all(text, yaml.CSafeLoader) if o}


def render(**changes):
    return parse(run(*TEMPLATE, input=values(**changes)))


WORKLOADS = {"replica": "Deployment/hutch-replica", "node": "DaemonSet/hutch-node", "migrate": "Job/hutch-migrate"}


def pod_of(objects, component):
    return objects[WORKLOADS[component]]["spec"]["template"]


def settings_of(objects, component):
    file = yaml.safe_load(objects[f"ConfigMap/hutch-{component}"]["data"]["hutch.yaml"])
    return file["serve" if component == "replica" else "node"]


def certificate(directory, name, *addresses):
    """Writes NAME.crt and NAME.key. The certificate is its own CA."""
    crt, key = directory / f"{name}.crt", directory / f"{name}.key"
    request = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name}"
    run(*request.split(), "-addext", "subjectAltName=" + ",".join(addresses), "-out", crt, "-keyout", key)
    return crt, key
