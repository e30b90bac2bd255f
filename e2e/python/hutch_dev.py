"""A `hutch dev` of the tests' own."""

import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

REPO = Path(__file__).parents[2]


@dataclass
class Dev:
    url: str
    key: str
    token: str
    signup_url: str
    org: str
    data: Path

    def sockets(self) -> str:
        """The directory of its database's socket."""
        return (self.data / "postgres/cluster/postmaster.pid").read_text().splitlines()[4]

    def sql(self, statement: str) -> None:
        sockets = self.sockets()
        subprocess.run(["psql", "-q", "-h", sockets, "-U", "hutch", "-d", "postgres", "-c", statement], check=True)


@contextmanager
def running(*flags: str | Path, listen: str = "127.0.0.1:0", program: str | Path = REPO / "bin/hutch") -> Iterator[Dev]:
    directory = Path(tempfile.mkdtemp(prefix="hutch-python-", dir=os.environ["HUTCH_TEST_DIR"]))
    data, log = directory / "data", directory / "log"
    with log.open("w") as out:
        command = [program, "dev", "--data-dir", data, "--listen", listen, "--runtime", "kernel", *flags]
        command += os.environ["HUTCH_TEST_FLAGS"].splitlines()
        server = subprocess.Popen(command, stdout=out, stderr=out)
    try:
        while not (data / "dev.env").exists():
            assert server.poll() is None, log.read_text()
            time.sleep(0.02)
        lines = (data / "admin.env").read_text().split() + (data / "dev.env").read_text().split()
        env = dict(line.split("=", 1) for line in lines)
        link = re.search(r"http\S+/signup\?\S+", log.read_text())[0]
        yield Dev(env["HUTCH_URL"], env["HUTCH_API_KEY"], env["HUTCH_TOKEN"], link, env["HUTCH_ORG"], data)
    finally:
        server.terminate()
        assert server.wait() == 0, log.read_text()
        shutil.rmtree(directory)
