"""One of each kind of call, by wildcard hosts alone. ../run.py runs this against an installation under TLS."""

import os

import httpx
from visitor import TRUST, serve


def test_every_host(e2b):
    assert {name for name in os.environ if name.startswith("E2B_")} == {"E2B_API_KEY", "E2B_DOMAIN"}
    with e2b.Interpreter.create() as sb, httpx.Client(http2=True, verify=TRUST, timeout=120) as client:
        cat = sb.commands.run("head -1", background=True, stdin=True)
        sb.commands.send_stdin(cat.pid, "hello\n")
        assert cat.wait().stdout == "hello\n"
        sb.files.write("big", "x" * 3_000_000)
        assert sb.files.read("big") == "x" * 3_000_000
        assert len(client.get(sb.download_url("big")).text) == 3_000_000
        assert sb.run_code("6 * 7").text == "42"
        assert sb.list_code_contexts()
        serve(sb, 3000)
        answer = client.post(f"https://{sb.get_host(3000)}/a", content="hello")
        assert (answer.http_version, answer.json()["body"]) == ("HTTP/2", "hello")
        answer = client.get(f"https://api.{os.environ['E2B_DOMAIN']}/v2/sandboxes")
        assert (answer.http_version, answer.json()["code"]) == ("HTTP/2", 401)
        assert sb.is_running()
        assert sb.kill()
        assert not sb.is_running()
