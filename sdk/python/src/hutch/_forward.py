"""A port on this machine that leads to one in a sandbox."""

from __future__ import annotations

import base64
import contextvars
import logging
import os
import socket
import struct
import threading
from contextlib import suppress
from urllib.parse import quote

import httpcore

from ._errors import HutchError, invalid
from ._relay import POLL_SECONDS, relay
from ._transport import Transport

_log = logging.getLogger("hutch")


class Forward:
    """Listens on 127.0.0.1 until it is closed, as leaving ``with`` does. Get one from `Sandbox.forward`."""

    def __init__(self, transport: Transport, sandbox_id: str, port: int, local_port: int) -> None:
        for name, value, least in ("port", port, 1), ("local_port", local_port, 0):
            if type(value) is not int or not least <= value <= 65535:
                raise invalid(f"{name} is {value!r}", f"Pass a whole number from {least} to 65535.")
        try:
            self._listener = socket.create_server(("127.0.0.1", local_port))
        except OSError as error:
            raise invalid(
                f"port {local_port} of this machine can't be used: {error.strerror}",
                "Choose another local_port, or leave it out for any free one.",
            ) from error
        self.port: int = self._listener.getsockname()[1]
        """The one on this machine."""
        self.error: HutchError | None = None
        """Why Hutch last refused or cut a connection, which its program sees as a reset."""
        self._transport = transport
        self._route = f"/v1/sandboxes/{quote(sandbox_id, safe='')}/ports/{port}"
        self._closed = threading.Event()
        # The caller's, for its approval_timeout.
        self._context = contextvars.copy_context()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    @property
    def address(self) -> tuple[str, int]:
        return "127.0.0.1", self.port

    def close(self) -> None:
        """Stops listening, and resets the connections that are open."""
        self._closed.set()
        self._acceptor.join()

    def __enter__(self) -> Forward:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _accept(self) -> None:
        with self._listener:
            self._listener.settimeout(POLL_SECONDS)
            while not self._closed.is_set():
                try:
                    local, _ = self._listener.accept()
                except TimeoutError:
                    continue
                except OSError:  # Out of descriptors, which passes.
                    self._closed.wait(POLL_SECONDS)
                    continue
                # From the start, so that a cut stream doesn't look whole even if this program exits first.
                _reset_on_close(local, True)
                threading.Thread(target=self._context.copy().run, args=(self._carry, local), daemon=True).start()

    def _carry(self, local: socket.socket) -> None:
        headers = {
            "Connection": "Upgrade",
            "Upgrade": "websocket",
            "Sec-WebSocket-Version": "13",
            "Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode(),
            "Sec-WebSocket-Protocol": "hutch-stream.v1",
        }
        with local:
            try:
                with self._transport.request("GET", self._route, headers=headers) as response:
                    stream, early = response.extensions["network_stream"], b""
                    # What came with the answer's headers is no longer in the socket.
                    with suppress(httpcore.ReadTimeout):
                        early = stream.read(1 << 20, timeout=1e-6)
                    if relay(local, stream.get_extra_info("socket"), early, self._closed):
                        _reset_on_close(local, False)
            except HutchError as error:
                if error.code != "canceled":  # Which is one of the two ends breaking off.
                    self.error = error
                    _log.warning("A forwarded connection failed: %s", error)
            except (OSError, httpcore.NetworkError):
                pass


def _reset_on_close(local: socket.socket, reset: bool) -> None:
    with suppress(OSError):
        local.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("HH" if os.name == "nt" else "ii", reset, 0))
