"""Volumes: disks that outlive sandboxes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from ._errors import invalid
from ._files import RemotePath
from ._models import _optional_time, _time
from ._transport import Message, Transport


@dataclass(frozen=True)
class Volume:
    name: str
    size_mib: int
    writer: str | None
    """The sandbox that has it for writing."""
    readers: int
    vm_only: bool
    """A virtual machine has written it, so only the firecracker runtime can have it."""
    created_at: datetime
    saved_at: datetime | None
    """When a writer last gave it back."""

    @classmethod
    def _parse(cls, m: Message) -> Volume:
        return cls(
            name=m["name"],
            size_mib=m["sizeMib"],
            writer=m["writer"] or None,
            readers=m["readers"],
            vm_only=m["vmOnly"],
            created_at=_time(m["createdAt"]),
            saved_at=_optional_time(m.get("savedAt")),
        )


@dataclass(frozen=True)
class VolumeMount:
    """A volume in a sandbox, which has it until it is terminated."""

    volume: str
    path: RemotePath | None = None
    """Absolute. Default: /mnt/VOLUME."""
    read_only: bool = False

    @classmethod
    def _parse(cls, m: Message) -> VolumeMount:
        return cls(m["volume"], m["path"], m["readOnly"])


Mounts = str | VolumeMount | Sequence[str | VolumeMount] | None


def mount_messages(volumes: Mounts) -> list[Message]:
    given = [volumes] if isinstance(volumes, str | VolumeMount) else list(volumes or ())
    # A mapping would pass for a list of its keys, and lose its paths.
    if isinstance(volumes, Mapping) or not all(isinstance(v, str | VolumeMount) for v in given):
        raise invalid("volumes can't be read", "Pass a list of names, or of VolumeMount.")
    mounts = (VolumeMount(v) if isinstance(v, str) else v for v in given)
    return [{"volume": m.volume, "path": str(m.path or ""), "readOnly": m.read_only} for m in mounts]


class Volumes:
    """The project's volumes. One sandbox writes a volume at a time, or any number read it."""

    def __init__(self, *, url: str | None = None, api_key: str | None = None) -> None:
        self._transport = Transport(url, api_key)

    def create(self, name: str, size_mib: int | None = None) -> Volume:
        """Makes an empty one, of 10240 MiB by default."""
        return Volume._parse(self._transport.call("VolumeService/CreateVolume", {"name": name, "sizeMib": size_mib}))

    def get(self, name: str) -> Volume:
        return Volume._parse(self._transport.call("VolumeService/GetVolume", {"volume": name}))

    def list(self) -> Iterator[Volume]:
        """Yields them, newest first."""
        return map(Volume._parse, self._transport.pages("VolumeService/ListVolumes", {}, "volumes"))

    def delete(self, name: str) -> None:
        """Removes one and its files. It is refused while a sandbox has it."""
        self._transport.call("VolumeService/DeleteVolume", {"volume": name})
