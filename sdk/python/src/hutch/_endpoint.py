"""Which installation to call, with which credential."""

from __future__ import annotations

import os
import re
from urllib.parse import quote, urlsplit

from ._errors import AuthenticationError, invalid
from ._route import Address, Route
from ._trace import trace_headers

RETRIES = 4

_KEY_START = 20
"""A little more than the prefix that names a key in public."""


class Endpoint:
    def __init__(
        self, url: str | None, api_key: str | None, retries: int, *, anonymous: bool = False, person: bool = False
    ) -> None:
        env = os.environ
        url_name = "url" if url else "HUTCH_URL"
        prefers_token = (person and env.get("HUTCH_TOKEN", "").strip()) or not env.get("HUTCH_API_KEY")
        key_name = "api_key" if api_key else "HUTCH_TOKEN" if prefers_token else "HUTCH_API_KEY"
        url = (url or env.get("HUTCH_URL", "")).strip().rstrip("/")
        key = "" if anonymous else (api_key or env.get(key_name, "")).strip()
        address = Address.of(url)
        if address is None or address.scheme not in ("http", "https"):
            shown = "no address" if "hutch_" in url or "@" in url else repr(url)  # It may be a key, or have a password.
            raise invalid(
                f"{url_name} is {shown}" if url else f"{url_name} is not set",
                "Give Hutch's address, as in http://127.0.0.1:8080, in url= or else HUTCH_URL.",
            )
        if not anonymous and not (key and key.isascii() and key.isprintable()):
            raise AuthenticationError(
                f"{key_name} is not a key" if key or api_key else "HUTCH_API_KEY is not set",
                "unauthenticated",
                "Every call needs a credential.",
                "Create a key in the console, and set HUTCH_API_KEY or pass api_key=.",
            )
        if type(retries) is not int or retries < 0:
            raise invalid(f"retries is {retries!r:.50}", "Pass a whole number, or 0 for none.")
        self.retries = retries
        self.route = Route.to(address)
        self.prefix = quote(urlsplit(url).path, safe="/%")
        self._key = key

    @classmethod
    def of_person(cls, url: str | None, api_key: str | None, retries: int) -> Endpoint:
        """For what no key may do, so it prefers a personal token."""
        return cls(url, api_key, retries, person=True)

    def headers(self) -> list[tuple[str, str]]:
        return [
            ("Host", self.route.target.authority),
            ("User-Agent", "hutch-python"),
            ("Accept-Encoding", "identity"),
            *([("Authorization", f"Bearer {self._key}")] if self._key else []),
            *trace_headers(),
        ]

    def without_key(self, refusal: bytes) -> bytes:
        """An error may quote an argument or its start, and the key may have been passed as one by mistake."""
        if len(self._key) < _KEY_START:
            return refusal
        return re.sub(re.escape(self._key[:_KEY_START].encode()) + rb"[\w-]*(\.[\w-]+)*", b"[the key]", refusal)
