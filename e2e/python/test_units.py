"""The units of infra/systemd, as systemd-analyze sees them. test_self_hosting.py runs them."""

import re
import subprocess

from hutch_dev import REPO


def analyze(tmp_path, *arguments, change=lambda text: text):
    units = []
    for unit in sorted(REPO.glob("infra/systemd/*.service")):
        units.append(tmp_path / unit.name)
        units[-1].write_text(change(unit.read_text()).replace("/usr/bin/hutch", str(REPO / "bin/hutch")))
    chosen = [tmp_path / "hutch-serve.service"] if "security" in arguments else units
    assert len(units) == 2
    done = subprocess.run(["systemd-analyze", *arguments, *chosen], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_the_units_verify(tmp_path):
    verify = ["verify", "--recursive-errors=no"]
    assert analyze(tmp_path, *verify) == (0, "")
    code, said = analyze(tmp_path, *verify, change=lambda text: text.replace("KillMode=", "KilMode="))
    assert code != 0
    assert said.count("KilMode") == 2


def test_the_replica_is_little_exposed(tmp_path):
    security = ["security", "--offline=true", "--threshold=15"]
    code, said = analyze(tmp_path, *security)
    assert code == 0, said
    code, said = analyze(tmp_path, *security, change=lambda text: re.sub(r"(?m)^(Protect|Private).*", "", text))
    assert code != 0
    assert "Overall exposure level" in said
