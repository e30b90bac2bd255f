"""Templates: what sandboxes start from."""

from __future__ import annotations

import base64
import codecs
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict
from urllib.parse import quote

from . import _context, _tree
from ._arguments import _seconds, _strings
from ._builds import Build, Builds
from ._commands import Command
from ._errors import connection_failed, invalid
from ._files import LocalPath
from ._models import Mode, _optional_time
from ._network import Entries, listed, rules_message
from ._placement import Tier
from ._transport import Message, Stream, Transport, decode

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True)
class Template:
    """One version of a name."""

    name: str
    tags: list[str]
    digest: str
    size_bytes: int
    """Of its layers, unpacked. Zero for a built-in one."""
    created_at: datetime | None
    builtin: bool

    @property
    def ref(self) -> str:
        """What names this version for good."""
        return self.name if self.builtin else f"{self.name}@{self.digest}"

    @classmethod
    def _parse(cls, m: Message) -> Template:
        created_at = _optional_time(m.get("createdAt"))
        return cls(m["name"], m["tags"], m["digest"], int(m["sizeBytes"]), created_at, m["builtin"])


class TemplateOptions(TypedDict, total=False):
    tags: Entries
    """Further ones."""
    start: Command | None
    """Runs in each sandbox before that is handed out."""
    start_entrypoint: bool
    """Takes the image's ENTRYPOINT and CMD as the start command."""
    ready: Command | None
    """A sandbox is ready once this exits with 0."""
    ready_port: int | None
    """And once this port takes connections."""
    ready_timeout: float | None
    """Default: 60 seconds."""
    vcpu: int | None
    """This and the next four are for the build's own sandboxes."""
    memory_mib: int | None
    disk_mib: int | None
    min_tier: Tier | None
    node_labels: Mapping[str, str] | None
    timeout: float | None
    """For the whole build. Default: 3600 seconds."""
    on_log: Callable[[str], object] | None
    """Is given each line of the log as it comes, as ``print`` would be."""


class BuildOptions(TemplateOptions, total=False):
    file: LocalPath | None
    dockerfile: str | None
    image: str | None
    template: str | None
    args: Mapping[str, str] | None
    target: str | None
    no_cache: bool
    secrets: Entries
    registry_secrets: Entries
    network: Mode | None
    allow: Entries
    deny: Entries
    http: Entries


def _command(command: Command | None) -> Message | None:
    if command is None:
        return None
    return {"shell": command} if isinstance(command, str) else {"argv": list(command)}


def _request(name: str, options: TemplateOptions, known: frozenset[str]) -> Message:
    if unknown := options.keys() - known:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    return {
        "name": name,
        "tags": listed(options.get("tags")),
        "start": _command(options.get("start")),
        "startEntrypoint": options.get("start_entrypoint"),
        "ready": _command(options.get("ready")),
        "readyPort": options.get("ready_port"),
        "readyTimeoutSeconds": _seconds(options.get("ready_timeout")),
        "vcpu": options.get("vcpu"),
        "memoryMib": options.get("memory_mib"),
        "diskMib": options.get("disk_mib"),
        "minTier": options.get("min_tier"),
        "nodeLabels": _strings("node_labels", options.get("node_labels")),
        "timeoutSeconds": _seconds(options.get("timeout")),
    }


_MAX_LINE = 64 << 10


def _follow(events: Stream, on_log: Callable[[str], object]) -> Template:
    decoder, pending, built = codecs.getincrementaldecoder("utf-8")("replace"), "", None
    try:
        for event in events:
            pending += decoder.decode(base64.b64decode(event.get("output", "")))
            if step := event.get("step"):
                cached = " (cached)" if step["cached"] else ""
                pending += "\n" * bool(pending) + f"[line {step['line']}] {step['instruction']}{cached}\n"
            *lines, pending = (pending + "\n" * (len(pending) > _MAX_LINE)).split("\n")
            for line in lines:
                on_log(line)
            built = event.get("done", built)
    finally:
        if pending:
            on_log(pending)
    if built is None:
        raise connection_failed("The build ended without a template")
    return Template._parse(built)


class Templates:
    """The org's templates. Each is named ``NAME``, ``NAME:TAG`` or ``NAME@DIGEST``."""

    def __init__(self, *, url: str | None = None, api_key: str | None = None) -> None:
        self._transport = Transport(url, api_key)
        self.builds = Builds(self._transport)

    def build(self, name: str, directory: LocalPath | None = None, **options: Unpack[BuildOptions]) -> Template:
        """Makes a template from a Dockerfile, an ``image`` in a registry, or another ``template``.

        The Dockerfile is the text in ``dockerfile``, the one at ``file``, or else the one in ``directory``,
        which is what COPY reads. RUN reaches the package registries and ``allow``, and can use brokered ``secrets``.
        """
        return self._build(self._with_source(name, directory, options), options)

    def start_build(self, name: str, directory: LocalPath | None = None, **options: Unpack[BuildOptions]) -> Build:
        """Is `build` without the wait: it goes on without this program. Follow it with ``builds.wait``."""
        if options.get("on_log"):
            raise invalid("start_build doesn't wait for a log", "Pass on_log to builds.wait.")
        request = self._with_source(name, directory, options)
        return Build._parse(self._transport.call("TemplateService/StartBuild", request))

    def import_(self, name: str, archive: LocalPath, **options: Unpack[TemplateOptions]) -> Template:
        """Makes a template of an OCI layout, its archive, or the output of ``docker save``."""
        request = _request(name, options, TemplateOptions.__optional_keys__)
        return self._build(request | self._archive(Path(archive)), options)

    def export(self, template: str, archive: LocalPath) -> None:
        """Writes a file that `import_`, ``docker load`` and OCI's tools read."""
        with self._transport.request("GET", f"/v1/templates/{quote(template, safe='')}/archive") as response:
            _tree.save(response.iter_bytes(), Path(archive), 0o600, time.time())

    def get(self, template: str) -> Template:
        """Returns the version that a name stands for now."""
        return Template._parse(self._transport.call("TemplateService/GetTemplate", {"template": template}))

    def list(self, name: str | None = None) -> Iterator[Template]:
        """Yields the built-in ones and then the org's, newest first."""
        pages = self._transport.pages("TemplateService/ListTemplates", {"name": name}, "templates")
        return map(Template._parse, pages)

    def tag(self, template: str, tag: str) -> Template:
        """Points a tag of the same name at a template."""
        return Template._parse(self._transport.call("TemplateService/TagTemplate", {"template": template, "tag": tag}))

    def delete(self, template: str) -> None:
        """Removes all of ``NAME``, one digest, or a tag and its version if that has no other."""
        self._transport.call("TemplateService/DeleteTemplate", {"template": template})

    def _with_source(self, name: str, directory: LocalPath | None, options: BuildOptions) -> Message:
        request, dockerfile = _request(name, options, BuildOptions.__optional_keys__), options.get("dockerfile")
        context, path = (None if given is None else Path(given) for given in (directory, options.get("file")))
        if path and dockerfile is not None:
            raise invalid("both file and dockerfile are given", "Pass a Dockerfile's path or its text.")
        if context and not context.is_dir():
            raise invalid(f"{context} is no directory", "Pass a Dockerfile as file=, and an archive to import_.")
        if context and dockerfile is None and not (path := path or _context.find_dockerfile(context)):
            if not (context / "oci-layout").exists():
                raise invalid(f"{context} has no Dockerfile", "Add one, or pass file= or dockerfile=.")
            return request | self._archive(context)
        rules = options.get("network"), options.get("allow"), options.get("deny"), options.get("http")
        request |= {
            "dockerfile": _context.read_text(path) if path else dockerfile and textwrap.dedent(dockerfile),
            "image": options.get("image"),
            "template": options.get("template"),
            "buildArgs": _strings("args", options.get("args")),
            "target": options.get("target"),
            "noCache": options.get("no_cache"),
            "secrets": listed(options.get("secrets")),
            "registrySecrets": listed(options.get("registry_secrets")),
            "network": rules_message(*rules),
        }
        if context:
            request["context"] = self._upload(_tree.pack(context, _context.Ignored.of(context, path)))
        return request

    def _archive(self, path: Path) -> Message:
        if path.is_dir():
            return {"archive": self._upload(_tree.pack(path))}
        with path.open("rb") as file:
            return {"archive": self._upload(_tree.chunks(file))}

    def _upload(self, archive: Iterable[bytes]) -> str:
        with self._transport.request("POST", "/v1/uploads", content=archive) as response:
            return str(decode(response.read())["id"])

    def _build(self, request: Message, options: TemplateOptions) -> Template:
        with closing(self._transport.stream("TemplateService/BuildTemplate", request)) as events:
            return _follow(events, options.get("on_log") or (lambda _: None))
