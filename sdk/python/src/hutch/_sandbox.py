"""Sandboxes, and running commands in them."""

from __future__ import annotations

import base64
import builtins
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, TypedDict

from ._errors import HutchError, invalid
from ._files import Files, RemotePath
from ._models import Exit, Mode, ProcessInfo, Result, SandboxInfo
from ._network import Entries, Network, rules_message
from ._placement import Tier
from ._process import Output, Process, to_bytes
from ._secrets import InlineSecret, loan_message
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


def _strings(name: str, mapping: Mapping[str, str] | None) -> dict[str, str]:
    values: Mapping[str, object] = mapping or {}
    for key, value in values.items():
        if not isinstance(value, str):
            raise invalid(f"{name}[{key!r}] is {type(value).__name__}, not str", "Convert it with str().")
    return dict(mapping or {})


class Sandbox:
    """An isolated computer. Get one from `create` or `connect`; it is safe to share between threads."""

    def __init__(self, transport: Transport, sandbox_id: str, *, owned: bool) -> None:
        self.id = sandbox_id
        self.files = Files(transport, sandbox_id)
        self.network = Network(transport, sandbox_id)
        self._transport = transport
        self._owned = owned

    def __repr__(self) -> str:
        return f"Sandbox({self.id!r})"

    @classmethod
    def create(
        cls,
        template: str | None = None,
        *,
        image: str | None = None,
        registry_secret: str | None = None,
        run_entrypoint: bool = False,
        vcpu: int | None = None,
        memory_mib: int | None = None,
        disk_mib: int | None = None,
        env: Mapping[str, str] | None = None,
        metadata: Mapping[str, str] | None = None,
        timeout: float | None = None,
        idempotency_key: str | None = None,
        min_tier: Tier | None = None,
        node_labels: Mapping[str, str] | None = None,
        network: Mode | None = None,
        allow: Entries = None,
        deny: Entries = None,
        http: Entries = None,
        secrets: str | InlineSecret | Sequence[str | InlineSecret] = (),
        url: str | None = None,
        api_key: str | None = None,
    ) -> Sandbox:
        """Starts a sandbox, and returns once it takes commands. Leaving ``with`` terminates it.

        It starts from a ``template``, which is "base" by default, or from an ``image`` in a registry.
        ``registry_secret`` names the secret with that registry's USER:PASSWORD. ``run_entrypoint`` starts
        ENTRYPOINT and CMD in the background, as the process "entrypoint".

        The defaults are 1 vCPU, 1024 MiB of memory, 4096 MiB of disk, and termination after
        a ``timeout`` of 3600 seconds. ``url`` and ``api_key`` default to HUTCH_URL and HUTCH_API_KEY.

        It runs only on a node that isolates as strongly as ``min_tier`` and has all of ``node_labels``.

        ``network`` is the mode, and ``allow``, ``deny`` and ``http`` are rules. Without any of them, it has
        the project's default rules, or else reaches nothing. ``secrets`` are names from the vault, or inline ones.
        """
        if isinstance(secrets, Mapping):
            raise invalid("secrets is a mapping", "Pass a list of names from the vault, or of InlineSecret.")
        has_rules = any(given is not None for given in (network, allow, deny, http))
        transport = Transport(url, api_key)
        request = {
            "template": template,
            "image": image,
            "registrySecret": registry_secret,
            "runEntrypoint": run_entrypoint,
            "vcpu": vcpu,
            "memoryMib": memory_mib,
            "diskMib": disk_mib,
            "env": _strings("env", env),
            "metadata": _strings("metadata", metadata),
            "timeoutSeconds": None if timeout is None else math.ceil(timeout),
            "idempotencyKey": idempotency_key,
            "minTier": min_tier,
            "nodeLabels": None if node_labels is None else _strings("node_labels", node_labels),
            "network": rules_message(network, allow, deny, http) if has_rules else None,
            "secrets": list(map(loan_message, [secrets] if isinstance(secrets, str | InlineSecret) else secrets or ())),
        }
        return cls(transport, transport.call("SandboxService/CreateSandbox", request)["id"], owned=True)

    @classmethod
    def connect(cls, sandbox_id: str, *, url: str | None = None, api_key: str | None = None) -> Sandbox:
        """Returns an existing sandbox, even one that has ended. Leaving ``with`` doesn't terminate it."""
        sandbox = cls(Transport(url, api_key), sandbox_id, owned=False)
        sandbox.info()
        return sandbox

    @staticmethod
    def list(
        *,
        states: Sequence[str] | None = None,
        template: str | None = None,
        metadata: Mapping[str, str] | None = None,
        page_size: int | None = None,
        url: str | None = None,
        api_key: str | None = None,
    ) -> Iterator[SandboxInfo]:
        """Yields the sandboxes that match every filter, newest first, ended ones too."""
        request = {
            "states": [states] if isinstance(states, str) else states,
            "template": template,
            "metadata": _strings("metadata", metadata),
            "pageSize": page_size,
        }
        pages = Transport(url, api_key).pages("SandboxService/ListSandboxes", request, "sandboxes")
        return map(SandboxInfo._parse, pages)

    def info(self) -> SandboxInfo:
        """Returns the sandbox's present state, also after it has ended."""
        return SandboxInfo._parse(self._call("SandboxService/GetSandbox"))

    def set_timeout(self, seconds: float) -> None:
        """Sets when the sandbox is terminated, counted from now."""
        self._call("SandboxService/SetTimeout", timeoutSeconds=math.ceil(seconds))

    def terminate(self) -> None:
        """Ends the sandbox and deletes its files. It is harmless twice."""
        self._call("SandboxService/TerminateSandbox")

    def lend(self, secret: str | InlineSecret) -> None:
        """Gives the running sandbox a secret, or replaces the one of that name. Its placeholder stays the same."""
        self._call("SecretService/LendSecret", secret=loan_message(secret))

    def withdraw(self, name: str) -> None:
        """Takes a secret from the running sandbox."""
        self._call("SecretService/WithdrawSecret", name=name)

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

    def processes(self) -> builtins.list[ProcessInfo]:
        """Lists the commands that are running or ended lately, oldest first."""
        return [ProcessInfo._parse(m) for m in self._call("ProcessService/ListProcesses")["processes"]]

    def _call(self, procedure: str, **fields: object) -> Message:
        return self._transport.call(procedure, {"sandboxId": self.id, **fields})

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._owned:
            # A failure to terminate must not hide the error that is on its way out.
            with suppress(*([HutchError] if error_type else [])):
                self.terminate()
