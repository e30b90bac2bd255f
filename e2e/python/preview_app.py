"""Runs in a sandbox, on the ports that it is given. It trusts every origin, so only Hutch keeps one out.

Each request's port and path are appended to the file "seen". A query such as ?Set-Cookie=a%3D1 adds that header.
"""

import base64
import hashlib
import html
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


class App(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with open("seen", "a") as seen:
            print(self.server.server_port, self.path, file=seen)
        greeting = f"The app on {self.server.server_port}"
        if key := self.headers["Sec-WebSocket-Key"]:
            self.greet_socket(key, greeting.encode())
            return
        facts = {"path": self.path, "cookies": self.headers["Cookie"] or "", "headers": str(self.headers)}
        page = f'<link rel="icon" href="data:,"><h1>{greeting}</h1><a href="/next">Next</a>'
        page += "".join(f'<pre id="{name}">{html.escape(text)}</pre>' for name, text in facts.items())
        page = "" if self.path.endswith(".js") else page
        self.send_response(200)
        self.send_header("Content-Type", "text/javascript" if self.path.endswith(".js") else "text/html")
        self.send_header("Content-Length", str(len(page.encode())))
        self.send_header("Access-Control-Allow-Origin", self.headers["Origin"] or "*")
        self.send_header("Access-Control-Allow-Credentials", "true")
        self.send_header("Access-Control-Allow-Headers", "Content-Type")
        for name, value in parse_qsl(urlsplit(self.path).query):
            if name in ("Set-Cookie", "Clear-Site-Data", "Cache-Control"):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(page.encode())

    do_GET = do_POST = do_OPTIONS = answer

    def greet_socket(self, key: str, text: bytes) -> None:
        digest = hashlib.sha1((key + WEBSOCKET_GUID).encode()).digest()
        self.send_response(101)
        self.send_header("Connection", "Upgrade")
        self.send_header("Upgrade", "websocket")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(digest).decode())
        self.end_headers()
        self.wfile.write(bytes([0x81, len(text)]) + text)
        self.rfile.read(1)  # Until the browser closes it.
        self.close_connection = True

    def log_message(self, *_: object) -> None:
        pass


for port in sys.argv[1:]:
    threading.Thread(target=ThreadingHTTPServer(("127.0.0.1", int(port)), App).serve_forever).start()
print("ready", flush=True)
