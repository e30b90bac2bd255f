"""Forwarded ports, through the Python SDK. e2e/ssh has the rest."""

import os
import socket
import threading

import pytest

from hutch import InvalidArgumentError, Sandbox

# It speaks first, echoes, and says goodbye only once its input has ended.
SERVER = """
import os, socket
listener = socket.create_server(("::1", 7001), family=socket.AF_INET6)
if os.fork():
    raise SystemExit
while True:
    with listener.accept()[0] as c:
        c.sendall(b"hello")
        while data := c.recv(65536):
            c.sendall(data)
        c.sendall(b"bye")
"""


def test_a_forward_carries_both_ways_until_it_is_cut(sb: Sandbox) -> None:
    sb.files.write("server.py", SERVER)
    assert sb.exec("python3 server.py >/dev/null 2>&1").exit_code == 0
    data = os.urandom(5 << 20)
    with sb.forward(7001) as forward:
        with socket.create_connection(forward.address, timeout=90) as c, c.makefile("rb") as answer:

            def speak() -> None:
                c.sendall(data)
                c.shutdown(socket.SHUT_WR)

            threading.Thread(target=speak).start()
            assert answer.read() == b"hello" + data + b"bye"
        assert forward.error is None

        with socket.create_connection(forward.address, timeout=90) as c:
            assert c.recv(5) == b"hello"
            sb.terminate()
            with pytest.raises(ConnectionResetError):
                c.recv(1)
        assert forward.error is not None
        assert forward.error.code == "sandbox_not_running"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(forward.address)


def test_a_forward_says_what_is_wrong(sb: Sandbox) -> None:
    with sb.forward(7009) as forward:
        with pytest.raises(ConnectionResetError), socket.create_connection(forward.address, timeout=90) as c:
            c.recv(1)
        assert forward.error is not None
        assert forward.error.code == "port_closed"
        with pytest.raises(InvalidArgumentError, match="in use"):
            sb.forward(80, forward.port)
    for port in 0, 65536, "80", True:
        with pytest.raises(InvalidArgumentError, match="port is"):
            sb.forward(port)
