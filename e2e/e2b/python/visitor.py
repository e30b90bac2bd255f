"""A server in a sandbox, and a program that visits its hosts."""

import base64
import os
import socket
import ssl
from pathlib import Path

import httpx

APP = (Path(__file__).parents[1] / "echo_app.py").read_text()
SECURE = os.environ["HUTCH_URL"].startswith("https:")
TRUST = ssl.create_default_context() if SECURE else None
CLIENT = httpx.Client(verify=TRUST or False, timeout=120)


def serve(sb, *ports):
    sb.files.write("app.py", APP)
    sb.commands.run(f"(setsid python3 app.py {' '.join(map(str, ports))} 2>&1 &) | grep -m1 ready")


def visit(sb, port, token=None, method="GET", path="/", headers=None, **options):
    """Without TLS, the host is a name under localhost, which this network doesn't resolve."""
    host = sb.get_host(port)
    headers = {"Host": host, **(headers or {})} | ({"E2B-Traffic-Access-Token": token} if token else {})
    origin = f"https://{host}" if SECURE else os.environ["HUTCH_URL"]
    return CLIENT.request(method, origin + path, headers=headers, **options)


def echo_by_websocket(sb, port, text):
    host = sb.get_host(port)
    name, _, listening = host.partition(":")
    line = socket.create_connection((name if SECURE else "127.0.0.1", int(listening)), timeout=120)
    with TRUST.wrap_socket(line, server_hostname=name) if SECURE else line as line, line.makefile("rb") as answer:
        line.sendall(
            f"GET / HTTP/1.1\r\nHost: {host}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
            f"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {base64.b64encode(os.urandom(16)).decode()}\r\n"
            f"E2B-Traffic-Access-Token: {sb.traffic_access_token}\r\n\r\n".encode()
        )
        assert b" 101 " in answer.readline()
        while answer.readline().strip():
            pass
        line.sendall(bytes([0x81, 0x80 | len(text), 0, 0, 0, 0]) + text.encode())
        return answer.read(answer.read(2)[1]).decode()
