"""Commands that have been started, and their output."""

from __future__ import annotations

import base64
import codecs
import signal as signals
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from ._errors import HutchError, connection_failed
from ._models import Chunk, Exit, ProcessInfo, Result
from ._transport import Message, Stream, Transport

_STREAMS: tuple[Literal["stdout", "stderr"], ...] = ("stdout", "stderr")
_WRITE_SIZE = 1 << 20


def to_bytes(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else data


class Process:
    """A handle to a command. The command goes on when the handle, or this program, is gone."""

    def __init__(self, transport: Transport, sandbox_id: str, process_id: str) -> None:
        self.id = process_id
        self._transport = transport
        self._ref = {"sandboxId": sandbox_id, "processId": process_id}

    def __repr__(self) -> str:
        return f"Process({self.id!r})"

    def attach(self, *, stdout_offset: int = 0, stderr_offset: int = 0) -> Output:
        """Streams the output from the given offsets, replaying what is still kept."""
        offsets = {"stdoutOffset": stdout_offset, "stderrOffset": stderr_offset}
        events = self._transport.stream("ProcessService/AttachProcess", self._ref | offsets)
        return Output(self, events, owned=False)

    def wait(self) -> Result:
        """Waits for the command to end, and returns all of its output that is kept or still comes."""
        kept = {name: bytearray() for name in _STREAMS}
        missed = dict.fromkeys(_STREAMS, 0)
        with self.attach() as output:
            for chunk in output:
                kept[chunk.stream] += chunk.data
                missed[chunk.stream] += chunk.missed
            return Result(
                **vars(output.wait()),
                stdout_bytes=bytes(kept["stdout"]),
                stderr_bytes=bytes(kept["stderr"]),
                stdout_dropped=missed["stdout"],
                stderr_dropped=missed["stderr"],
                process_id=self.id,
            )

    def write(self, data: str | bytes) -> None:
        """Sends to the command's input, and waits while the command doesn't read."""
        view = memoryview(to_bytes(data))
        for start in range(0, len(view), _WRITE_SIZE):
            self._call("WriteStdin", {"data": base64.b64encode(view[start : start + _WRITE_SIZE]).decode()})

    def close_stdin(self) -> None:
        self._call("WriteStdin", {"close": True})

    def signal(self, signal: str | int) -> None:
        """Sends a signal, such as ``"SIGTERM"``, to the command's process group."""
        self._call("SignalProcess", {"signal": signal if isinstance(signal, str) else signals.Signals(signal).name})

    def kill(self) -> None:
        """Ends the command's whole process tree, including what it left behind when it exited."""
        self.signal("SIGKILL")

    def resize(self, cols: int, rows: int) -> None:
        """Resizes the command's terminal."""
        self._call("ResizeTerminal", {"size": {"cols": cols, "rows": rows}})

    def _call(self, method: str, message: Message) -> None:
        self._transport.call(f"ProcessService/{method}", self._ref | message)

    def _abandon(self) -> None:
        with suppress(HutchError):
            self.kill()


class Output:
    """A command's output as it comes: an iterator of `Chunk`. A slow reader slows the command.

    Closing it early kills a command from `Sandbox.stream`, and only detaches from any other.
    """

    def __init__(self, process: Process, events: Stream, *, owned: bool) -> None:
        self.process = process
        self.exit: Exit | None = None
        """How the command ended, once all of its output has been read."""
        self._events = events
        self._owned = owned
        self._decoders = {name: codecs.getincrementaldecoder("utf-8")("replace") for name in _STREAMS}
        self.info = ProcessInfo._parse(next(events)["started"])

    def __iter__(self) -> Iterator[Chunk]:
        return self

    def __next__(self) -> Chunk:
        try:
            for event in self._events:
                if "exit" in event:
                    self.exit = Exit._parse(event["exit"])
                for name in _STREAMS:
                    if piece := event.get(name):
                        data = base64.b64decode(piece["data"])
                        text = self._decoders[name].decode(data)
                        return Chunk(name, data, text, int(piece["offset"]), int(piece["missed"]))
        except HutchError:
            self._owned = False  # The caller hasn't given up, and may attach again.
            raise
        raise StopIteration

    def wait(self) -> Exit:
        """Discards the rest of the output, and returns how the command ended."""
        for _ in self:
            pass
        if self.exit is None:
            raise connection_failed("The stream was closed before the command ended")
        return self.exit

    def close(self) -> None:
        self._events.close()
        if self._owned and self.exit is None:
            self._owned = False
            self.process._abandon()

    def __enter__(self) -> Output:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
