"""A build's local files: its Dockerfile, and what .dockerignore leaves of its directory."""

from __future__ import annotations

import codecs
import posixpath
import re
from pathlib import Path

from ._errors import invalid

_MAX_TEXT = 1 << 20
_TOKEN = re.compile(r"\*\*/?|\\.|\[\^?(?:\\.|[^]\\])+\]|.", re.DOTALL)


def read_text(path: Path) -> str:
    """Takes a small file as Windows' editors and shells save it, too."""
    with path.open("rb") as file:
        data = file.read(2 * _MAX_TEXT + 3)
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    if len(text) > _MAX_TEXT:
        raise invalid(f"{path} is over the limit of {_MAX_TEXT} bytes", "Make it smaller.")
    return text


def find_dockerfile(directory: Path) -> Path | None:
    paths = (directory / name for name in ("Dockerfile", "dockerfile", "Containerfile"))
    return next(filter(Path.exists, paths), None)


def _compile(pattern: str) -> re.Pattern[str]:
    """Go's filepath.Match, and ``**`` for any number of directories. It also matches all below a match."""
    parts = []
    for token in _TOKEN.finditer(pattern):
        text = token[0]
        if text in ("[", "\\"):
            raise re.error("it is cut short")
        if text.startswith("**"):
            parts.append(".*" if token.end() == len(pattern) or (token.start() == 0 and text == "**") else "(?:.*/)?")
        elif text.startswith("["):
            parts.append("[" + re.sub(r"\\(.)|([\[&~|])", lambda m: re.escape(m[1] or m[2]), text[1:]))
        else:
            parts.append({"*": "[^/]*", "?": "[^/]"}.get(text) or re.escape(text[-1]))
    return re.compile("".join(parts) + "(?:/.*)?", re.DOTALL)


class Ignored:
    """The patterns of a .dockerignore. The last that matches a path decides."""

    def __init__(self, text: str = "") -> None:
        self._rules: list[tuple[re.Pattern[str], bool]] = []
        for line in re.split("[\r\n]", text):
            if line.startswith("#") or not (line := line.strip()):
                continue
            pattern = line.removeprefix("!").strip()
            try:
                if not pattern:
                    raise re.error("it is empty")
                self._rules.append((_compile(posixpath.normpath(pattern).lstrip("/")), not line.startswith("!")))
            except re.error as error:
                raise invalid(f".dockerignore's pattern {line!r} is malformed: {error}", "Correct it.") from None
        self.has_exceptions = not all(ignores for _, ignores in self._rules)

    @classmethod
    def of(cls, directory: Path, dockerfile: Path | None) -> Ignored:
        """Reads the Dockerfile's own, else the directory's."""
        paths = [Path(f"{dockerfile}.dockerignore")] if dockerfile else []
        found = next(filter(Path.exists, [*paths, directory / ".dockerignore"]), None)
        return cls(read_text(found) if found else "")

    def __contains__(self, name: str) -> bool:
        return next((ignores for rule, ignores in reversed(self._rules) if rule.fullmatch(name)), False)
