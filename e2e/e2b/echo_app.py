"""Runs in a sandbox, on loopback. It answers with what it was asked, and echoes a WebSocket's first short message.

Usage: echo_app.py PORT... A port such as tls:3001 speaks TLS, with a certificate of its own.
"""

import base64
import hashlib
import json
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class App(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        if key := self.headers["Sec-WebSocket-Key"]:
            self.echo_socket(key)
            return
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = json.dumps({"port": self.server.server_port, "path": self.path, "body": body, "headers": headers})
        self.send_response(200)
        self.send_header("Content-Length", str(len(seen)))
        self.end_headers()
        self.wfile.write(seen.encode())

    do_GET = do_POST = answer

    def echo_socket(self, key):
        digest = hashlib.sha1((key + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11").encode()).digest()
        self.send_response(101)
        self.send_header("Connection", "Upgrade")
        self.send_header("Upgrade", "websocket")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(digest).decode())
        self.end_headers()
        size, mask = self.rfile.read(2)[1] & 127, self.rfile.read(4)
        self.wfile.write(bytes([0x81, size, *(b ^ mask[i % 4] for i, b in enumerate(self.rfile.read(size)))]))
        self.close_connection = True

    def log_message(self, *_):
        pass


for word in sys.argv[1:]:
    server = ThreadingHTTPServer(("127.0.0.1", int(word.removeprefix("tls:"))), App)
    if word.startswith("tls:"):
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=app -out c -keyout k"
        subprocess.run(request.split(), check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain("c", "k")
        server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever).start()
print("ready", flush=True)
