"""One sandbox that serves preview_app.py, and the people who visit it."""

import html
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import pytest
from console import join, sign_up
from hutch_dev import Dev, running
from playwright.sync_api import Browser, BrowserContext, Frame, Page

from hutch import Sandbox

PORTS = range(3000, 3040)


class Stage:
    def __init__(self, dev: Dev, browser: Browser) -> None:
        self.dev, self.browser, self.secure = dev, browser, dev.url.startswith("https:")
        self.contexts: list[BrowserContext] = []
        self.sessions: dict[str, list] = {}
        self.emails: dict[str, str] = {}
        self.ports = iter(PORTS)
        page = self.page()
        self.owner = sign_up(dev, page)
        self.keep("owner", self.owner.email, page)
        # A viewer is in the org, but may not run commands.
        self.keep("viewer", join(dev, page, self.owner, "viewer"), page)
        self.keep("outsider", sign_up(dev, page, "outsider@example.org").email, page)
        self.close_pages()
        self.sb = Sandbox.create(url=dev.url, api_key=self.owner.key, disk_mib=256, auto_resume=False)
        self.sb.files.upload(Path(__file__).with_name("preview_app.py"), "app.py")
        with self.sb.start(["python", "app.py", *map(str, PORTS)]).attach() as output:
            assert b"ready" in next(output).data

    def keep(self, who: str, email: str, page: Page) -> None:
        self.emails[who], self.sessions[who] = email, page.context.cookies()
        page.context.clear_cookies()

    def page(self, who: str = "") -> Page:
        """Opens a browser that has been to no preview, in which that person is signed in to the console."""
        context = self.browser.new_context(ignore_https_errors=True, viewport={"width": 1280, "height": 900})
        self.contexts.append(context)
        if who:
            context.add_cookies(self.sessions[who])
        return context.new_page()

    def close_pages(self) -> None:
        while self.contexts:
            self.contexts.pop().close()

    def port(self) -> int:
        """Returns one of the app's that no test has used."""
        return next(self.ports)

    def seen(self, port: int) -> list[str]:
        """Returns the paths that have reached the app there."""
        lines = self.sb.files.read_text("seen").splitlines()
        return [line.split()[1] for line in lines if line.startswith(f"{port} ")]


@contextmanager
def over_https(directory: Path) -> Iterator[Dev]:
    """Runs a Hutch whose previews are on a domain of their own, as in production."""
    certificate, key = directory / "certificate.pem", directory / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=previews -addext"
    names = "subjectAltName=IP:127.0.0.1,DNS:*.previews.example"
    subprocess.run([*request.split(), names, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    flags = ["--tls-cert", certificate, "--tls-key", key, "--preview-url", "https://previews.example:9443"]
    with running(*flags, listen="127.0.0.1:9443") as dev, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(certificate))
        yield dev


class Embedder(BaseHTTPRequestHandler):
    """Serves /?ADDRESS, which is a page that has that address in a frame."""

    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(f'<iframe src="{html.escape(unquote(self.path[2:]))}"></iframe>'.encode())

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def embedder() -> Iterator[int]:
    """Yields its port, which is on loopback since a browser keeps other addresses' pages from there."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Embedder) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_port
        server.shutdown()


def soon(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def heading(page: Page | Frame) -> str:
    """Waits until the browser has stopped being sent on, and returns the page's."""
    return page.locator("body:not(:has-text('Taking you to')) h1").inner_text()


def visit(page: Page, url: str) -> str:
    page.goto(url, wait_until="commit")
    return heading(page)


def fetch(page: Page | Frame, url: str, **options: object) -> str:
    """Returns the heading that the page's script can read there with the visitor's cookies, or "failed"."""
    script = """([url, options]) => fetch(url, {credentials: "include", ...options})
        .then(answer => answer.text()).then(text => /<h1>(.*?)</.exec(text)?.[1] ?? text, () => "failed")"""
    return page.evaluate(script, [url, options])


def socket(page: Page | Frame, url: str) -> str:
    """Returns the first message of a WebSocket that the page's script opens, or "failed"."""
    script = """url => new Promise(done => {
        const socket = new WebSocket(url.replace("http", "ws"));
        socket.onmessage = message => { done(message.data); socket.close(); };
        socket.onerror = () => done("failed");
    })"""
    return page.evaluate(script, url)


def add_frame(page: Page, url: str) -> Frame:
    script = """src => new Promise(done => {
        const frame = Object.assign(document.createElement("iframe"), {src, onload: () => done(frame)});
        document.body.append(frame);
    })"""
    return page.evaluate_handle(script, url).as_element().content_frame()
