# Code generated from ../_async/sandbox.py by ./task generate. DO NOT EDIT.
"""Sandboxes, from their start to their end."""

from __future__ import annotations

import builtins
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from .._arguments import _seconds, _strings, new_id
from .._credentials import SandboxToken
from .._endpoint import RETRIES, Endpoint
from .._errors import HutchError, invalid
from .._info import OnTimeout, SandboxInfo, warn_of_deletion, warn_of_unsaved_work
from .._matching import Outcome
from .._models import Kept, Mode, _time
from .._network import Entries, rules_message
from .._on_threads import undoing
from .._placement import Tier
from .._revisions import GitOutput, output_message
from .._secrets import InlineSecret, loan_message
from .._volumes import Mounts, mount_messages
from .._waiting import rate_timeout_of_at_least
from .._wire import Message
from .abandon import leave
from .download import download, join
from .files import Files
from .forward import Forward, check_port
from .matching import for_matching
from .network import Network
from .previews import Exposing
from .transport import Transport, target


class Sandbox(Exposing):
    """An isolated computer. Get one from `create`, `connect` or `fork`; it is safe to share between threads."""

    def __init__(self, transport: Transport, sandbox_id: str, *, owned: bool) -> None:
        super().__init__(transport, sandbox_id)
        self.files = Files(transport, sandbox_id)
        self.network = Network(transport, sandbox_id)
        self.restored: Kept | None = None
        """What it began with, as a fork or from a snapshot. `info` has that of a later resume or rollback."""
        self._owned = owned

    @classmethod
    def _created(cls, transport: Transport, m: Message) -> Sandbox:
        sandbox = cls(transport, m["id"], owned=True)
        sandbox.restored = m.get("restored") or None
        return sandbox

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
        on_timeout: OnTimeout | None = None,
        idle: float | None = None,
        retention: float | None = None,
        checkpoint: float | None = None,
        idempotency_key: str | None = None,
        min_tier: Tier | None = None,
        node_labels: Mapping[str, str] | None = None,
        network: Mode | None = None,
        allow: Entries = None,
        deny: Entries = None,
        http: Entries = None,
        secrets: str | InlineSecret | Sequence[str | InlineSecret] = (),
        snapshot: str | None = None,
        memory: bool | None = None,
        inherit_secrets: bool = False,
        workspace: str | None = None,
        revision: str | None = None,
        output: GitOutput | None = None,
        volumes: Mounts = None,
        fork_budget: int = 0,
        auto_resume: bool = True,
        wait: float | None = None,
        url: str | None = None,
        api_key: str | None = None,
        retries: int = RETRIES,
    ) -> Sandbox:
        """Starts a sandbox, and returns once it takes commands. Leaving ``with`` terminates it.

        It starts from a ``template``, which is "base" by default, or from an ``image`` in a registry.
        ``registry_secret`` names the secret with that registry's USER:PASSWORD. ``run_entrypoint`` starts
        ENTRYPOINT and CMD in the background, as the process "entrypoint".
        Or it starts from a ``snapshot``, with ``memory`` and ``inherit_secrets`` as for `roll_back`.

        The defaults are 1 vCPU, 1024 MiB of memory, 4096 MiB of disk, and a pause after a ``timeout`` of 3600 seconds
        or 600 ``idle`` ones (0 is never). A pause is kept for a ``retention`` of 30 days.
        Its files are stored every ``checkpoint`` seconds, so that it can be restored if its node is lost.
        With ``auto_resume``, a visitor whom one of its previews lets in wakes it.
        ``url`` and ``api_key`` default to HUTCH_URL and HUTCH_API_KEY. A call that fails on its way is repeated
        up to ``retries`` times, where that is safe.

        ``workspace`` fills /workspace from its head or ``revision``. At the end, that is committed, and pushed to
        ``output``. ``volumes`` are names, or `VolumeMount` values.

        With ``wait``, it waits in line for up to that many seconds, at most 3600, for quota or for room on a node.

        It runs only on a node that isolates as strongly as ``min_tier`` and has all of ``node_labels``.

        ``network`` is the mode, and ``allow``, ``deny`` and ``http`` are rules. Without any of them, it has
        the project's default rules, or else reaches nothing. ``secrets`` are names from the vault, or inline ones.
        """
        if isinstance(secrets, Mapping):
            raise invalid("secrets is a mapping", "Pass a list of names from the vault, or of InlineSecret.")
        has_rules = any(given is not None for given in (network, allow, deny, http))
        transport = Transport(Endpoint(url, api_key, retries))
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
            "timeoutSeconds": _seconds(timeout),
            "onTimeout": on_timeout,
            "idleSeconds": _seconds(idle),
            "retentionSeconds": _seconds(retention),
            "checkpointSeconds": _seconds(checkpoint),
            "idempotencyKey": idempotency_key,
            "minTier": min_tier,
            "nodeLabels": None if node_labels is None else _strings("node_labels", node_labels),
            "network": rules_message(network, allow, deny, http) if has_rules else None,
            "secrets": list(map(loan_message, [secrets] if isinstance(secrets, str | InlineSecret) else secrets or ())),
            "snapshot": snapshot,
            "memory": memory,
            "inheritSecrets": inherit_secrets,
            "workspace": workspace,
            "revision": revision,
            "output": None if output is None else output_message(output),
            "volumes": mount_messages(volumes),
            "forkBudget": fork_budget,
            "autoResume": None if auto_resume else False,
            "waitSeconds": _seconds(wait),
        }
        with rate_timeout_of_at_least(_seconds(wait) or 0):
            m = _make(transport, "SandboxService/CreateSandbox", request)
        return cls._created(transport, m)

    @classmethod
    def connect(
        cls, sandbox_id: str, *, url: str | None = None, api_key: str | None = None, retries: int = RETRIES
    ) -> Sandbox:
        """Returns an existing sandbox, even an ended one, without waking it. Leaving ``with`` leaves it be."""
        sandbox = cls(Transport(Endpoint(url, api_key, retries)), sandbox_id, owned=False)
        warn_of_deletion(sandbox.info())
        return sandbox

    @staticmethod
    def list(
        *,
        states: Sequence[str] | None = None,
        template: str | None = None,
        metadata: Mapping[str, str] | None = None,
        id_prefix: str | None = None,
        parent_id: str | None = None,
        page_size: int | None = None,
        url: str | None = None,
        api_key: str | None = None,
        retries: int = RETRIES,
    ) -> Iterator[SandboxInfo]:
        """Yields the sandboxes that match every filter, newest first, ended ones too."""
        request = {
            "states": [states] if isinstance(states, str) else states,
            "template": template,
            "metadata": _strings("metadata", metadata),
            "idPrefix": id_prefix,
            "parentId": parent_id,
            "pageSize": page_size,
        }
        pages = Transport(Endpoint(url, api_key, retries)).pages("SandboxService/ListSandboxes", request, "sandboxes")
        return (warn_of_deletion(SandboxInfo._parse(m)) for m in pages)

    @staticmethod
    def terminate_matching(
        metadata: Mapping[str, str],
        *,
        discard: bool = False,
        url: str | None = None,
        api_key: str | None = None,
        retries: int = RETRIES,
    ) -> builtins.list[Outcome]:
        """Terminates every sandbox of the project that has all of ``metadata``, which must not be empty.

        One that fails doesn't stop the others: its outcome has the error, and there is a `HutchWarning`.
        """
        outcomes = for_matching(Transport(Endpoint(url, api_key, retries)), "terminate", metadata, {"discard": discard})
        for outcome in outcomes:
            if outcome.info:
                warn_of_unsaved_work(outcome.info)
        return outcomes

    @staticmethod
    def pause_matching(
        metadata: Mapping[str, str],
        *,
        memory: bool | None = None,
        wait_stored: bool = False,
        url: str | None = None,
        api_key: str | None = None,
        retries: int = RETRIES,
    ) -> builtins.list[Outcome]:
        """Is `terminate_matching` for a pause. Those that are paused already are left out."""
        return for_matching(
            Transport(Endpoint(url, api_key, retries)),
            "pause",
            metadata,
            {"memory": memory, "waitStored": wait_stored},
        )

    def info(self) -> SandboxInfo:
        """Returns the sandbox's present state, also after it has ended. It doesn't wake a paused one."""
        return SandboxInfo._parse(self._call("SandboxService/GetSandbox"))

    def set_timeout(self, seconds: float) -> None:
        """Sets when the sandbox's timeout passes, counted from now, or from its resume if it is paused."""
        self._call("SandboxService/SetTimeout", timeoutSeconds=_seconds(seconds))

    def fork(
        self,
        count: int = 1,
        *,
        memory: bool | None = None,
        inherit_secrets: bool = False,
        timeout: float | None = None,
        on_timeout: OnTimeout | None = None,
        metadata: Mapping[str, str] | None = None,
        idempotency_key: str | None = None,
    ) -> builtins.list[Sandbox]:
        """Starts copies of the sandbox: all, or none. Leaving the ``with`` of one terminates it.

        ``memory`` is as for `pause`. ``inherit_secrets`` is needed if the sandbox was handed a secret's value.
        """
        request = {
            "sandboxId": self.id,
            "count": count,
            "memory": memory,
            "inheritSecrets": inherit_secrets,
            "timeoutSeconds": _seconds(timeout),
            "onTimeout": on_timeout,
            "metadata": _strings("metadata", metadata),
            "idempotencyKey": idempotency_key,
        }
        m = _make(self._transport, "SandboxService/ForkSandbox", request)
        return [self._created(self._transport, child) for child in m["sandboxes"]]

    def terminate(self, discard: bool = False) -> SandboxInfo:
        """Saves its workspace and volumes, unless ``discard`` is set, and ends the sandbox. It is harmless twice.

        A save or a push that failed is a `HutchWarning`, and so are files that were left out.
        """
        info = SandboxInfo._parse(self._call("SandboxService/TerminateSandbox", discard=discard))
        return warn_of_unsaved_work(info)

    def token(self, lifetime: float | None = None, scopes: Sequence[str] | None = None) -> SandboxToken:
        """Returns a token for this sandbox's commands and files, to hand to a browser. By default it lasts 900 s."""
        if scopes is not None and not scopes:
            raise invalid("scopes is empty", "Name at least one, or leave it out for the default.")
        m = self._call("CredentialService/CreateSandboxToken", lifetimeSeconds=_seconds(lifetime), scopes=scopes)
        return SandboxToken(m["token"], m["scopes"], _time(m["expiresAt"]))

    def forward(self, port: int, local_port: int = 0) -> Forward:
        """Carries connections from a port of 127.0.0.1 on this machine, by default any free one, to ``port`` inside."""
        check_port("port", port, 1)
        return Forward(self._transport, target("/v1/sandboxes/{}/ports/{}", self.id, str(port)), local_port)

    def forward_ssh(self, user: str, local_port: int = 0) -> Forward:
        """Is `forward` to the sandbox's SSH server, which lets whoever connects in as ``user``, with no key."""
        return Forward(self._transport, target("/v1/sandboxes/{}/ssh", self.id, user=user), local_port)

    def ssh_host_key(self) -> str:
        """Returns the key that `forward_ssh` leads to, as it follows the host in a line of known_hosts."""
        key = join(download(self._transport, target("/v1/sandboxes/{}/ssh/host-key", self.id)))
        return key.decode().strip()

    def lend(self, secret: str | InlineSecret) -> None:
        """Gives the running sandbox a secret, or replaces the one of that name. Its placeholder stays the same."""
        self._call("SecretService/LendSecret", secret=loan_message(secret))

    def withdraw(self, name: str) -> None:
        """Takes a secret from the running sandbox."""
        self._call("SecretService/WithdrawSecret", name=name)

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._owned:
            leave(self.terminate, error_type)


def _make(transport: Transport, procedure: str, request: Message) -> Message:
    """Creates or forks. A caller who gives up can come back for the sandboxes only with a key of their own."""
    keyed = request | {"idempotencyKey": request["idempotencyKey"] or new_id()}

    def discard(answer: Message) -> None:
        for m in [] if request["idempotencyKey"] else answer.get("sandboxes", [answer]):
            with suppress(HutchError):
                transport.call("SandboxService/TerminateSandbox", {"sandboxId": m["id"], "discard": True})

    return undoing(lambda: transport.call(procedure, keyed, has_waited=bool(request.get("waitSeconds"))), discard)
