"""Running commands in a sandbox."""

from __future__ import annotations

import base64
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypedDict

from ._arguments import _strings
from ._errors import invalid
from ._files import RemotePath
from ._models import Exit, ProcessInfo, Result
from ._process import Output, Process, to_bytes
from ._transport import Message, Transport

if TYPE_CHECKING:
    from typing_extensions import Unpack

Command = str | Sequence[str]


class CommandOptions(TypedDict, total=False):
    user: str | None
    """A name, a uid or ``user:group``. Default: the template's user."""
    cwd: RemotePath | None
    """Default: the template's working directory, else the user's home."""
    env: Mapping[str, str] | None
    stdin: str | bytes | None
    """The command's input, after which it sees end of file unless ``stdin_open`` is set."""
    stdin_open: bool
    """Keeps the input open for `Process.write`."""
    pty: tuple[int, int] | bool | None
    """Runs on a terminal of (columns, rows); True is 80 by 24."""
    timeout: float | None
    """Seconds after which the whole process tree is killed. Default: none."""
    id: str | None
    """Makes a repeated call join the first instead of running again."""


def _command(command: Command, options: CommandOptions) -> Message:
    if unknown := options.keys() - CommandOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    timeout, pty, env = options.get("timeout"), options.get("pty"), options.get("env")
    if timeout is not None and not timeout > 0:
        raise invalid(f"timeout is {timeout}", "Give a time above zero, or None for no timeout.")
    if pty is True:
        pty = (80, 24)
    return {
        "id": options.get("id") or os.urandom(16).hex(),
        **({"shell": command} if isinstance(command, str) else {"argv": list(map(os.fspath, command))}),
        "user": options.get("user"),
        "cwd": str(options.get("cwd") or ""),
        "env": _strings("env", env),
        "stdin": base64.b64encode(to_bytes(options.get("stdin") or b"")).decode(),
        "stdinOpen": options.get("stdin_open"),
        "pty": {"cols": pty[0], "rows": pty[1]} if pty else None,
        "timeoutSeconds": timeout,
    }


class Commands:
    """The part of `Sandbox` that runs commands. Each of its calls wakes a paused sandbox."""

    def __init__(self, transport: Transport, sandbox_id: str) -> None:
        self.id = sandbox_id
        self._transport = transport

    def exec(self, command: Command, *, max_output: int | None = None, **options: Unpack[CommandOptions]) -> Result:
        """Runs a shell string or an argv list. A non-zero exit is a result, not an exception.

        Of each stream, ``max_output`` bytes are kept (default 8 MiB): its head and its tail.
        Ctrl-C kills the command.
        """
        message = _command(command, options)
        try:
            m = self._call("ProcessService/Exec", command=message, maxOutputBytes=max_output)
        except KeyboardInterrupt:
            self.process(message["id"])._abandon()
            raise
        return Result(
            **vars(Exit._parse(m["exit"])),
            stdout_bytes=base64.b64decode(m["stdout"]),
            stderr_bytes=base64.b64decode(m["stderr"]),
            stdout_dropped=int(m["stdoutDropped"]),
            stderr_dropped=int(m["stderrDropped"]),
            process_id=m["processId"],
        )

    def stream(self, command: Command, **options: Unpack[CommandOptions]) -> Output:
        """Runs a command, and returns all of its output as it comes. Use it in ``with``."""
        message = _command(command, options)
        events = self._transport.stream("ProcessService/StreamExec", {"sandboxId": self.id, "command": message})
        return Output(self.process(message["id"]), events, owned=True)

    def start(self, command: Command, **options: Unpack[CommandOptions]) -> Process:
        """Starts a command in the background, where it outlives this program."""
        return self.process(self._call("ProcessService/StartProcess", command=_command(command, options))["id"])

    def process(self, process_id: str) -> Process:
        """Returns a handle to a command by its id. It makes no call."""
        return Process(self._transport, self.id, process_id)

    def processes(self) -> list[ProcessInfo]:
        """Lists the commands that are running or ended lately, oldest first."""
        return [ProcessInfo._parse(m) for m in self._call("ProcessService/ListProcesses")["processes"]]

    def _call(self, procedure: str, **fields: object) -> Message:
        return self._transport.call(procedure, {"sandboxId": self.id, **fields})
