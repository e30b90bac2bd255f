"""What a cell gives, as events, within its limit."""

import codecs
import math
import re
from typing import Any

from . import forms
from .caller import Caller, encode

# These many bytes get through whatever the limit, as they say how the cell went.
LAST_VALUE = 4 * 1024
MESSAGE = 16 * 1024
TRACEBACK = 64 * 1024

_EXIT_CODES = {"ok": 0, "error": 1, "timed_out": 124, "interrupted": 130, "died": 137}
_ADVICE = "Print less, write to a file, or raise max_output."
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class Cell:
    def __init__(self, caller: Caller, more_forms: bool) -> None:
        self.caller, self.more_forms = caller, more_forms
        self.id: str = caller.request["id"]
        self.code: str = caller.request["code"]
        self.env: dict[str, str] = caller.request.get("env") or {}
        self.timeout: float = caller.request.get("timeout") or math.inf
        self.failed = False
        self._limit: int = caller.request["max_output"]
        self._room = self._limit
        self._dropped = 0
        self._has_value = False
        self._decoders = {name: codecs.getincrementaldecoder("utf-8")("replace") for name in ("stdout", "stderr")}

    def start(self, context: str) -> None:
        self.caller.send("event", {"started": {"id": self.id, "contextId": context}})

    def print(self, stream: str, data: bytes, final: bool = False) -> None:
        if self._room == 0:
            self._dropped += len(data)
            return
        data = self._decoders[stream].decode(data, final).encode()
        if text := self._head(data, self._room):
            self.caller.send("event", {stream: text})
        self._room = max(0, self._room - len(data))

    def show(self, bundle: dict[str, Any], main: bool) -> None:
        main, self._has_value = main and not self._has_value, self._has_value or main
        if isinstance(dropped := bundle.get(forms.DROPPED), int):
            self._dropped += dropped
        result = {}
        for field, value, size in forms.forms(bundle, self.more_forms):
            if size <= self._room:
                result[field] = value
                self._room -= size
            elif field == "text" and main:
                data, most = value.encode(errors="replace"), max(self._room, LAST_VALUE)
                # Escapes make it longer on its way.
                over = len(encode(data[:most].decode(errors="ignore"))) - most
                result[field], self._room = self._head(data, max(most - max(over, 0), most // 6)), 0
            else:
                self._dropped += size
        if result:
            self.caller.send("event", {"result": {"main": main, **result}})

    def fail(self, name: str, message: str, traceback: str) -> None:
        if not self.failed:
            self.failed = True
            # Frameworks return an agent's answer as an exception's message, which is no use unless it is whole.
            whole = self.more_forms and len(encode(message)) <= self._room
            error = {"name": self._ends(name, 256), "message": message if whole else self._ends(message, MESSAGE)}
            self.caller.send("event", {"error": {**error, "traceback": self._ends(traceback, TRACEBACK)}})

    def end(self, status: str, count: int, lost: str, note: str = "") -> int:
        """Returns the command's exit code. Lost says why the state is gone, if it is."""
        for stream in self._decoders:
            self.print(stream, b"", final=True)
        notes = [text for text in (lost, note) if text]
        if self._dropped:
            notes.append(
                f"{self._dropped} bytes of output were left out, as the limit is {self._limit}. "
                + ("Print less, or write to a file." if self.more_forms else _ADVICE)
            )
        end = {"status": status, "executionCount": count, "droppedBytes": self._dropped, "stateLost": bool(lost)}
        self.caller.send("event", {"end": {**end, "note": " ".join(notes)}})
        return _EXIT_CODES[status]

    def _head(self, data: bytes, most: int) -> str:
        text = data[:most].decode(errors="ignore")
        self._dropped += len(data) - len(text.encode())
        return text

    def _ends(self, text: str, most: int) -> str:
        data = _COLOUR.sub("", text).encode(errors="replace")
        if len(data) > most:
            self._dropped += len(data) - most
            data = data[: most // 2] + b" [...] " + data[-most // 2 :]
        return data.decode(errors="ignore")
