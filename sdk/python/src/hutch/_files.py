"""A sandbox's files."""

from __future__ import annotations

import builtins
import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing
from pathlib import Path, PurePosixPath
from typing import IO
from urllib.parse import quote

import httpx

from . import _tree
from ._errors import HutchError, NotFoundError, invalid
from ._models import FileEvent, FileInfo
from ._process import to_bytes
from ._transport import Message, Stream, Transport, decode

RemotePath = str | PurePosixPath
LocalPath = str | os.PathLike[str]


class Files:
    """A relative path starts where commands do. ``user`` defaults to the one that they run as."""

    def __init__(self, transport: Transport, sandbox_id: str) -> None:
        self._transport = transport
        self._sandbox_id = sandbox_id

    def write(
        self,
        path: RemotePath,
        data: str | bytes | IO[bytes] | Iterable[bytes],
        *,
        mode: int | None = None,
        user: str | None = None,
    ) -> FileInfo:
        """Replaces a file, and makes its parents. If anything fails, the old file stays.

        An open file or an iterable is streamed. Without ``mode``, the file keeps its own, or gets 0o644.
        """
        content: bytes | Iterable[bytes]
        if isinstance(data, str | bytes | bytearray | memoryview):
            content = data.encode() if isinstance(data, str) else bytes(data)
        else:
            content = _tree.chunks(data) if hasattr(data, "read") else map(to_bytes, data)  # type: ignore[arg-type]
        return self._put("file", path, user, content, mode="" if mode is None else f"{mode:o}")

    def read_stream(
        self, path: RemotePath, *, offset: int = 0, length: int | None = None, user: str | None = None
    ) -> Generator[bytes, None, None]:
        """Yields a file, or ``length`` bytes of it from ``offset``. A negative offset counts from its end."""
        if length is not None and (length < 0 or offset < 0):
            raise invalid(f"can't read {length} bytes from {offset}", "With a length, neither is negative.")
        if length == 0:
            return
        span = f"{offset}" if offset < 0 else f"{offset}-{offset + length - 1 if length else ''}"
        headers = {"Range": f"bytes={span}"} if offset or length else {}
        try:
            with self._request("GET", "file", path, user, headers=headers) as response:
                yield from response.iter_bytes()
        except HutchError as error:
            if error.code != "range_not_satisfiable":
                raise

    def read_bytes(
        self, path: RemotePath, *, offset: int = 0, length: int | None = None, user: str | None = None
    ) -> bytes:
        """Returns what `read_stream` yields."""
        return b"".join(self.read_stream(path, offset=offset, length=length, user=user))

    def read_text(self, path: RemotePath, *, encoding: str = "utf-8", user: str | None = None) -> str:
        """Returns a file's text exactly: line ends are not translated."""
        return self.read_bytes(path, user=user).decode(encoding)

    def upload(self, local: LocalPath, path: RemotePath, *, user: str | None = None) -> FileInfo:
        """Copies a local file to ``path``, or what is in a local directory into it, with modes and symlinks."""
        local = Path(local)
        if local.is_dir():
            return self._put("tree", path, user, _tree.pack(local))
        with local.open("rb") as file:
            return self.write(path, file, mode=local.stat().st_mode & 0o777, user=user)

    def download(self, path: RemotePath, local: LocalPath, *, user: str | None = None) -> None:
        """Copies a file to ``local``, or what is in a directory into it, with modes and symlinks.

        The sandbox may be hostile, so nothing is written outside ``local``, and setuid bits are dropped.
        """
        info = self.stat(path, user=user)
        for _ in range(40):
            if info.symlink_target is None:
                break
            info = self.stat(PurePosixPath(info.path).parent / info.symlink_target, user=user)
        if info.type == "directory":
            with self._request("GET", "tree", path, user) as response:
                _tree.unpack(response.iter_bytes(), Path(local))
        else:
            with closing(self.read_stream(path, user=user)) as content:
                _tree.save(content, Path(local), info.mode, info.modified_at.timestamp())

    def stat(self, path: RemotePath, *, user: str | None = None) -> FileInfo:
        """Describes a file, without following a final symlink."""
        return FileInfo._parse(self._call("StatFile", path, user))

    def exists(self, path: RemotePath, *, user: str | None = None) -> bool:
        try:
            self.stat(path, user=user)
        except NotFoundError as error:
            if error.code != "file_not_found":
                raise
            return False
        return True

    def list(self, path: RemotePath = ".", *, user: str | None = None) -> builtins.list[FileInfo]:
        """Lists a directory, sorted by name."""
        return [FileInfo._parse(m) for m in self._call("ListFiles", path, user)["files"]]

    def mkdir(self, path: RemotePath, *, mode: int | None = None, user: str | None = None) -> FileInfo:
        """Makes a directory and its parents. An existing one is no error."""
        return FileInfo._parse(self._call("MakeDir", path, user, mode=mode))

    def move(self, path: RemotePath, destination: RemotePath, *, user: str | None = None) -> FileInfo:
        """Renames a file or a directory, replacing a file at the destination."""
        return FileInfo._parse(self._call("MoveFile", path, user, destination=str(destination)))

    def remove(self, path: RemotePath, *, recursive: bool = False, user: str | None = None) -> None:
        """Removes a file or a directory, which must be empty unless ``recursive`` is set."""
        self._call("RemoveFile", path, user, recursive=recursive)

    def watch(self, path: RemotePath = ".", *, recursive: bool = False, user: str | None = None) -> Watch:
        """Returns the changes under a path from now on. Use it in ``with``."""
        request = self._message(path, user, recursive=recursive)
        return Watch(self._transport.stream("FileService/WatchFiles", request))

    def _message(self, path: RemotePath, user: str | None, **fields: object) -> Message:
        return {"sandboxId": self._sandbox_id, "path": str(path), "user": user, **fields}

    def _call(self, method: str, path: RemotePath, user: str | None, **fields: object) -> Message:
        return self._transport.call(f"FileService/{method}", self._message(path, user, **fields))

    def _request(
        self,
        method: str,
        route: str,
        path: RemotePath,
        user: str | None,
        *,
        content: bytes | Iterable[bytes] | None = None,
        headers: dict[str, str] | None = None,
        params: dict[str, str] | None = None,
    ) -> AbstractContextManager[httpx.Response]:
        return self._transport.request(
            method,
            f"/v1/sandboxes/{quote(self._sandbox_id, safe='')}/{route}",
            params={"path": str(path), "user": user or "", **(params or {})},
            content=content,
            headers=headers,
        )

    def _put(
        self, route: str, path: RemotePath, user: str | None, content: bytes | Iterable[bytes], **params: str
    ) -> FileInfo:
        with self._request("PUT", route, path, user, content=content, params=params) as response:
            return FileInfo._parse(decode(response.read()))


class Watch:
    """An iterator of `FileEvent`. It ends when any thread closes it, or the watched directory is gone."""

    def __init__(self, events: Stream) -> None:
        self._events = events
        next(events)  # "ready"

    def __iter__(self) -> Iterator[FileEvent]:
        return self

    def __next__(self) -> FileEvent:
        event = next(self._events)
        return FileEvent(event["type"], event["path"])

    def close(self) -> None:
        self._events.close()

    def __enter__(self) -> Watch:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
