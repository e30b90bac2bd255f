"""A machine of the tests' own: a container with a real systemd, no network and no KVM."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

NAMESPACES = ["--mount", "--pid", "--net", "--uts", "--ipc", "--cgroup"]
ENV = {
    "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/root",
    "LC_ALL": "C.UTF-8",
    "DEBIAN_FRONTEND": "noninteractive",
}
# Every name is this machine's, as if its operator had made the records.
RESOLVER = r"""
import socket
s = socket.socket(type=socket.SOCK_DGRAM)
s.bind(("127.0.0.1", 53))
while True:
    query, peer = s.recvfrom(512)
    question = query[12 : query.index(0, 12) + 5]
    answer = bytes.fromhex("c00c 0001 0001 0000003c 0004 7f000001") * (question[-4:-2] == b"\0\1")
    s.sendto(query[:2] + bytes([0x85, 0x80, 0, 1, 0, bool(answer), 0, 0, 0, 0]) + question + answer, peer)
"""


@dataclass
class Machine:
    pid: int

    def path(self, path: str) -> Path:
        return Path(f"/proc/{self.pid}/root{path}")

    def start(self, script: str) -> subprocess.Popen[str]:
        """Runs it as root, in root's home. Its output has both streams."""
        shell = ["bash", "-euo", "pipefail", "-c", f'cd; sudo() {{ "$@"; }}\n{script}']
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(["nsenter", f"--target={self.pid}", *NAMESPACES, *shell], env=ENV, text=True, **streams)

    def run(self, script: str, code: int = 0) -> str:
        process = self.start(script)
        said = process.communicate(timeout=600)[0]
        if process.returncode != code:
            journal = self.start("journalctl --no-pager --lines 60").communicate()[0]
            raise AssertionError(f"{script}\nexited with {process.returncode}:\n{said}\nThe journal ends:\n{journal}")
        return said


def new_cgroups(name: str) -> list[Path]:
    """One in each hierarchy, beneath this process's. On v2 alone, only one at the top can have controllers."""
    own = [line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines()]
    made = []
    for _, place, kind, options, *_ in map(str.split, Path("/proc/mounts").read_text().splitlines()):
        if kind in ("cgroup", "cgroup2") and place.startswith("/sys/fs/cgroup"):
            names = options.split(",") if kind == "cgroup" else [""]
            (path,) = (path for controllers, path in own if controllers.split(",")[0] in names)
            made.append(Path(place + path * (len(own) > 1), f"{name}-{os.getpid()}"))
            made[-1].mkdir()
            if "cpuset" in names:
                for file in ("cpuset.cpus", "cpuset.mems"):
                    (made[-1] / file).write_text((made[-1].parent / file).read_text())
    return made


def remove(cgroups: list[Path]) -> None:
    deadline = time.monotonic() + 60
    while left := [Path(dir) for top in cgroups for dir, _, _ in os.walk(top, topdown=False)]:
        assert time.monotonic() < deadline, f"these cgroups stay: {left}"
        for dir in left:
            with suppress(OSError):
                # On v1, a frozen process doesn't die.
                if (dir / "freezer.state").exists():
                    (dir / "freezer.state").write_text("THAWED")
                dir.rmdir()
        time.sleep(0.02)


@contextmanager
def booted(name: str = "machine") -> Iterator[Machine]:
    """It has a new PostgreSQL cluster, as Debian's package makes one."""
    cgroups = new_cgroups(name)
    with tempfile.TemporaryDirectory(prefix="machine-", dir=os.environ["HUTCH_TEST_DIR"]) as work:
        enter = "".join(f"echo 0 >{dir}/cgroup.procs; " for dir in cgroups)
        boot = ["unshare", *NAMESPACES, "--kill-child", Path(__file__).with_suffix(".sh"), work]
        outer = subprocess.Popen(["sh", "-ec", enter + 'exec "$@"', "sh", *boot], env=ENV, stdin=subprocess.DEVNULL)
        machine = Machine(0)
        try:
            while (
                not machine.path("/run/systemd/container").exists() or not machine.path("/run/systemd/private").exists()
            ):
                assert outer.poll() is None, "the container did not boot"
                machine.pid = int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text() or 0)
                time.sleep(0.02)
            assert os.readlink(f"/proc/{machine.pid}/ns/mnt") != os.readlink("/proc/self/ns/mnt")
            machine.path("/run/resolver.py").write_text(RESOLVER)
            machine.run("""
                systemctl start systemd-journald
                setsid --fork python3 /run/resolver.py >/dev/null 2>&1
                chown postgres: /etc/postgresql /var/lib/postgresql
                pg_createcluster "$(ls /usr/lib/postgresql | tail -1)" main
                systemctl daemon-reload
                systemctl enable --now postgresql
            """)
            yield machine
        finally:
            outer.send_signal(signal.SIGKILL)
            outer.wait()
            remove(cgroups)
