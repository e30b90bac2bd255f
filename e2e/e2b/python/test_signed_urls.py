import gzip
import os

import e2b
import httpx
import pytest
from flavours import eventually, needs_newest
from visitor import TRUST

INVALID = {"code": 401, "message": "invalid signature"}


@pytest.fixture(scope="module")
def http():
    with httpx.Client(timeout=120, verify=TRUST) as client:
        yield client


@pytest.fixture(scope="module")
def shared():
    with e2b.Sandbox.create() as sandbox:
        yield sandbox


def test_a_url_uploads_and_downloads_without_a_key(sb, http):
    sent = http.post(sb.upload_url("a b:c+.txt", use_signature_expiration=600), files={"file": ("other", b"hello")})
    assert sent.json() == [{"name": "a b:c+.txt", "path": "/home/user/a b:c+.txt", "type": "file"}]
    assert http.get(sb.download_url("a b:c+.txt")).text == "hello"
    assert http.post(sb.upload_url("x", user="root"), files={"file": b"root's"}).json()[0]["path"] == "/root/x"
    assert http.get(sb.download_url("x", user="root", use_signature_expiration=600)).text == "root's"
    assert http.get(sb.download_url("absent")).status_code == 404
    for method, make in ("GET", sb.download_url), ("POST", sb.upload_url):
        late = http.request(method, make("x", use_signature_expiration=-10))
        assert (late.status_code, late.json()) == (401, {"code": 401, "message": "signature is already expired"})


@needs_newest
def test_a_signature_covers_all_of_its_url(shared, http):
    shared.files.write("a:write:", "mine")
    url = httpx.URL(shared.download_url("a:write:", use_signature_expiration=600))
    assert http.get(url).text == "mine"
    for changed in (
        url.copy_set_param("path", ".bashrc"),
        url.copy_set_param("username", "root"),
        url.copy_set_param("signature_expiration", 2**40),
        url.copy_remove_param("signature_expiration"),
        url.copy_set_param("signature", "v1_short"),
    ):
        assert http.get(changed).json() == INVALID
    assert http.post(url, files={"file": b"theirs"}).json() == INVALID
    assert http.get(url.copy_remove_param("signature")).status_code == 401
    # These are the same signed text.
    recut = http.post(url.copy_merge_params({"path": "a", "username": ":read:"}), files={"file": b"theirs"})
    assert recut.status_code == 400
    assert "colon" in recut.text

    with e2b.Sandbox.create() as other:
        url = httpx.URL(os.environ["HUTCH_URL"]).copy_with(raw_path=url.raw_path)
        assert http.get(url, headers={"E2b-Sandbox-Id": shared.sandbox_id}).text == "mine"
        elsewhere = str(url).replace(shared.sandbox_id, other.sandbox_id)  # A wildcard host names it too.
        assert http.get(elsewhere, headers={"E2b-Sandbox-Id": other.sandbox_id}).json() == INVALID
    two = http.post(shared.upload_url("one"), files=[("file", ("p", b"1")), ("file", ("q", b"2"))])
    assert two.status_code == 400
    assert not shared.files.exists("q")


@needs_newest
def test_a_url_acts_as_the_key_that_made_it(project, http):
    with e2b.Sandbox.create(**project.key) as sb:
        sb.files.write("file", "hello")
        own = sb.download_url("file")
        assert http.get(own).text == "hello"
        key_id, key = project.new_key(["sandbox.read", "sandbox.manage", "files.read"])
        reader = e2b.Sandbox.connect(sb.sandbox_id, **key)
        url = reader.download_url("file")
        assert url != own
        assert http.get(url).text == "hello"
        assert http.post(reader.upload_url("file"), files={"file": b"x"}).status_code == 403

        project.call("CredentialService/RevokeCredential", kind="key", id=key_id)
        eventually(lambda: http.get(url).status_code == 401)
        assert http.get(own).text == "hello"
        project.policy("{name: no-reading, action: files.read, tier: blocked}")
        assert "no-reading" in http.get(own).json()["message"]


@needs_newest
def test_a_download_is_never_rendered_and_has_ranges_and_gzip(shared, http):
    page = "<script>alert(1)</script>" * 100
    shared.files.write("page.html", page)
    url = shared.download_url("page.html")
    whole = http.get(url, headers={"Origin": "https://app.test"})
    expected = {
        "Content-Type": "application/octet-stream",
        "Content-Disposition": "attachment; filename=page.html",
        "X-Content-Type-Options": "nosniff",
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "Content-Length": "2500",
        "Access-Control-Allow-Origin": "*",
    }
    assert {name: whole.headers[name] for name in expected} == expected
    assert "POST" in http.options(url, headers={"Origin": "https://app.test"}).headers["Access-Control-Allow-Methods"]

    part = http.get(url, headers={"Range": "bytes=1-6", "Accept-Encoding": "gzip"})
    assert (part.status_code, part.text, part.headers["Content-Range"]) == (206, "script", "bytes 1-6/2500")
    assert http.get(url, headers={"Range": "bytes=1-6", "If-Range": '"older"'}).text == page
    assert http.get(url, headers={"Range": "bytes=1-2,4-5"}).text == page
    shared.files.write("empty", "")
    assert [http.head(u).headers["Content-Length"] for u in (url, shared.download_url("empty"))] == ["2500", "0"]
    assert http.get(url, headers={"Range": "bytes=2500-"}).status_code == 416
    for accepted in "gzip", "br, gzip;q=0.5, identity;q=0":
        packed = http.get(url, headers={"Accept-Encoding": accepted})
        assert packed.text == page
        assert packed.num_bytes_downloaded < 500
    assert http.get(url, headers={"Accept-Encoding": "br, *;q=0"}).status_code == 406


@needs_newest
def test_a_bad_upload_is_refused_and_changes_nothing(shared, http):
    url, raw = shared.upload_url("kept"), {"Content-Type": "application/octet-stream"}
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    part = b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\nold'
    assert http.post(
        url, content=gzip.compress(part + b"\r\n--b--"), headers=form | {"Content-Encoding": "gzip"}
    ).is_success
    for content, headers, words in (
        (b"new", raw | {"Content-Encoding": "gzip"}, "can't be read"),
        (gzip.compress(b"new")[:-4], raw | {"Content-Encoding": "gzip"}, "can't be read"),
        (b"new", raw | {"Content-Encoding": "br"}, "Content-Encoding"),
        (b"new", {"Content-Type": "text/plain"}, "content type"),
        (b"new", raw | {"X-Metadata-K": "é".encode()}, "ASCII"),
        (
            gzip.compress(b"filler\r\n" * 200_000 + part + b"er\r\n--b--"),
            form | {"Content-Encoding": "gzip"},
            "no file's",
        ),
        (part + b" and cut short", form, "can't be read"),
        (part.replace(b"file", b"other") + b"\r\n--b--", form, "no part"),
    ):
        refused = http.post(url, content=content, headers=headers)
        assert refused.status_code == 400, refused.text
        assert words in refused.text
    assert shared.files.read("kept") == "old"
