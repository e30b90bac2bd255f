"""The bounds on finding the sandbox of a signed URL. They hold for a whole installation, so this has its own."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import e2b
import httpx
from flavours import eventually, needs_newest

sys.path.append(str(Path(__file__).parents[2] / "python"))
from hutch_dev import running

# Paused copies of the one sandbox, each newer than it.
CROWD = """INSERT INTO sandboxes SELECT copy.* FROM sandboxes s, generate_series(1, 10000) n,
    jsonb_populate_record(s, jsonb_build_object('id', translate(left(md5(n::text), 26), '0189', 'wxyz'),
        'state', 'paused', 'paused_at', now(), 'created_at', now(), 'expires_at', '9999-01-01Z',
        'idempotency_key', NULL)) copy"""


@needs_newest
def test_the_search_is_bounded_and_a_named_sandbox_needs_none():
    with running() as dev, httpx.Client(timeout=120) as http, ThreadPoolExecutor(8) as threads:
        key = dev.key.replace("hutch_live_", "e2b_")
        sb = e2b.Sandbox.create(api_key=key, api_url=dev.url + "/e2b", sandbox_url=dev.url + "/e2b/sandbox")
        url, named = httpx.URL(sb.download_url("/etc/passwd")), {"E2b-Sandbox-Id": sb.sandbox_id}
        wrong = url.copy_set_param("path", "/etc/shadow")

        def statuses(url, times):
            return set(threads.map(lambda _: http.get(url).status_code, range(times)))

        assert statuses(url, 130) == {200}
        assert statuses(wrong, 16) == {401}
        eventually(lambda: 429 in statuses(wrong, 32))
        assert http.get(url, headers=named).status_code == 200

        dev.sql(CROWD)
        beyond = eventually(
            lambda: (answer := http.get(wrong)).status_code == 401 and "10000" in answer.text and answer
        )
        assert "E2B_SANDBOX_URL" in beyond.text
        eventually(lambda: http.get(url).status_code == 200)  # It runs, so it comes before them.
        dev.sql(f"DELETE FROM sandboxes WHERE id <> '{sb.sandbox_id}'")
