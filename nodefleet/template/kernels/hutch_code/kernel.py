"""The supervisor's side of one Jupyter kernel."""

import asyncio
import contextlib
import functools
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import threading
from typing import Any

import zmq
import zmq.asyncio
from jupyter_client.connect import write_connection_file
from jupyter_client.session import Session

from . import bell
from .cell import Cell
from .outlet import Outlet

# Python's own kernel sees what pip installs, and the others nothing that a cell can break.
COMMANDS = {
    "python": ["-uP", "-m", "hutch_code.python_kernel"],
    "javascript": ["-I", "-m", "hutch_code.node_kernel"],
    "typescript": ["-I", "-m", "hutch_code.node_kernel", "typescript"],
    "bash": ["-I", "-m", "hutch_code.bash_kernel"],
}
START_SECONDS = 120
# A shell sets these for itself.
_OWN = ("_", "PWD", "OLDPWD", "SHLVL")
# Python reads the variables that begin so only as it starts.
_AT_START = ("PYTHON", "LD_", "LC_", "LANG", "HOME", "MALLOC_")


def _interrupt(pids: set[int]) -> None:
    for pid in pids:
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGINT)


class Kernel:
    def __init__(self, language: str, cwd: str, env: dict[str, str], home: str) -> None:
        self.ready = False
        # Why it is gone, once it is.
        self.ended = ""
        self.count = 0
        self.cell: Cell | None = None
        # The cell can be interrupted.
        self.began = False
        self._env = {name: value for name, value in env.items() if name not in _OWN}
        self._heard = False
        self._request = ""
        self._last_words = b""
        self._pid = 0
        # The kernel's own processes, and those that earlier cells have left running.
        self._own: set[int] = set()
        self._earlier: set[int] = set()
        self._outlets = [Outlet(functools.partial(self._print, stream)) for stream in ("stdout", "stderr")]
        acks, self._acks = os.pipe()
        os.set_blocking(self._acks, False)
        self._tasks: list[asyncio.Task[None]] = []
        self._cleanup = contextlib.ExitStack()
        self._cleanup.callback(os.close, self._acks)
        try:
            self._launch(language, cwd, home, acks)
        except OSError as error:
            self.kill(f"The kernel could not be started: {error}.")
        finally:
            for fd in (acks, *(outlet.inlet for outlet in self._outlets)):
                os.close(fd)

    def _launch(self, language: str, cwd: str, home: str, acks: int) -> None:
        os.makedirs(home, 0o700, exist_ok=True)
        own = tempfile.mkdtemp(dir=home)
        self._cleanup.callback(shutil.rmtree, own, ignore_errors=True)
        self._session = Session(key=secrets.token_hex(16).encode())
        file, ports = write_connection_file(
            f"{own}/kernel.json", ip=f"{own}/port", transport="ipc", key=self._session.key
        )
        self._shell = self._connect(zmq.DEALER, f"ipc://{own}/port-{ports['shell_port']}")
        self._iopub = self._connect(zmq.SUB, f"ipc://{own}/port-{ports['iopub_port']}")
        self._iopub.subscribe(b"")
        process = subprocess.Popen(  # noqa: S603
            ["/usr/bin/setpriv", "--pdeathsig=KILL", "/usr/bin/python3", *COMMANDS[language], file, str(acks)],
            cwd=cwd,
            env={**self._env, "PWD": cwd},
            stdin=subprocess.DEVNULL,
            stdout=self._outlets[0].inlet,
            stderr=self._outlets[1].inlet,
            pass_fds=[acks],
            start_new_session=True,
        )
        self._pid, loop = process.pid, asyncio.get_running_loop()
        threading.Thread(target=lambda: loop.call_soon_threadsafe(self._exited, process.wait()), daemon=True).start()
        self._tasks = [loop.create_task(self._greet()), loop.create_task(self._listen())]
        self._late = loop.call_later(START_SECONDS, self.kill, f"The kernel did not start in {START_SECONDS} seconds.")

    def _connect(self, kind: int, address: str) -> Any:
        socket = zmq.asyncio.Context.instance().socket(kind)
        self._cleanup.callback(socket.close, linger=0)
        socket.reconnect_ivl = 10
        socket.connect(address)
        return socket

    def suits(self, env: dict[str, str]) -> bool:
        """Reports whether it would be the same had it started with env."""
        return all(env.get(name) == self._env.get(name) for name in {*env, *self._env} if name.startswith(_AT_START))

    def execute(self, cell: Cell) -> None:
        self._drain()
        env = {name: value for name, value in cell.caller.env.items() if name not in _OWN}
        pairs = {name: (self._env.get(name), env.get(name)) for name in {*env, *self._env}}
        changes = {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}
        self._env, self.cell, self.began = env, cell, False
        self.count += 1
        self._earlier = self._members()
        content = {"code": cell.code, "silent": False, "allow_stdin": False, "stop_on_error": False}
        metadata = {"changes": changes, "override": cell.env, "more_forms": cell.more_forms}
        self._request = self._send("execute_request", content, metadata)

    def interrupt(self) -> None:
        """Signals the kernel, and then what this cell has started. A server of an earlier one is spared."""
        _interrupt(self._own)
        _interrupt(self._members() - self._earlier)

    def _members(self) -> set[int]:
        members = set()
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with contextlib.suppress(OSError):
                if os.getpgid(pid) == self._pid:
                    members.add(pid)
        return members

    def kill(self, why: str) -> None:
        if self.ended:
            return
        if self._pid:
            with contextlib.suppress(OSError):
                os.killpg(self._pid, signal.SIGKILL)
        self._drain()
        self.ended, self.cell = why, None
        for task in self._tasks:
            task.cancel()
        self._cleanup.close()
        bell.ring()

    def _exited(self, status: int) -> None:
        self._drain()
        how = f"exited with {status}" if status >= 0 else f"was ended by signal {-status} ({signal.strsignal(-status)})"
        if status == -signal.SIGKILL:
            how = "was killed, as happens when the sandbox runs out of memory"
        if not self.ready:
            how += " as it started"
            if said := self._last_words.decode(errors="replace").strip():
                how += f", and said: {said}"
        self.kill(f"The kernel {how}.")

    def _send(self, kind: str, content: dict[str, Any], metadata: dict[str, Any] | None = None) -> str:
        message = self._session.msg(kind, content, metadata=metadata)
        self._shell.send_multipart(self._session.serialize(message))
        return str(message["header"]["msg_id"])

    async def _greet(self) -> None:
        # What a kernel publishes is lost until the subscription has reached it.
        while not self._heard:
            self._send("kernel_info_request", {})
            await self._shell.recv_multipart()
            await asyncio.sleep(0.002)
        self._late.cancel()
        self.ready, self._own = True, self._members()
        bell.ring()
        while True:  # Replies say nothing that is not published too.
            await self._shell.recv_multipart()

    async def _listen(self) -> None:
        while True:
            frames = await self._iopub.recv_multipart()
            self._heard = True
            # A cell can send anything.
            with contextlib.suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):
                self._hear(self._session.deserialize(self._session.feed_identities(frames)[1]))
            await asyncio.sleep(0)

    def _hear(self, message: dict[str, Any]) -> None:
        kind, content = message["msg_type"], message["content"]
        cell = self.cell if message["parent_header"].get("msg_id") == self._request else None
        self._drain()
        if kind in ("display_data", "update_display_data"):
            with contextlib.suppress(OSError):
                os.write(self._acks, b".")
        if cell is None:
            return
        if kind in ("display_data", "update_display_data", "execute_result"):
            cell.show(content["data"], main=kind == "execute_result")
        elif kind == "error":
            cell.fail(content["ename"], content["evalue"], "\n".join(content["traceback"]))
        elif kind == "execute_input":
            self.began = True
            bell.ring()
        elif kind == "status" and content["execution_state"] == "idle":
            self.cell = None
            bell.ring()

    def _drain(self) -> None:
        for outlet in self._outlets:
            outlet.drain()

    def _print(self, stream: str, data: bytes) -> None:
        if self.cell:
            self.cell.print(stream, data)
        elif not self.ready:
            self._last_words = (self._last_words + data)[-1024:]
