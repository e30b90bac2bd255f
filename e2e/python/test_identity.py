"""Every way in, in a real browser. The OpenID provider is oidc-provider, which e2e/oidc runs."""

import base64
import contextlib
import glob
import hashlib
import hmac
import json
import os
import re
import shutil
import stat
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

import pytest
from console import PASSWORD, check, confirm, enter, sign_out
from playwright.sync_api import expect

from hutch import PermissionDeniedError, Sso

REPO = Path(__file__).parents[2]
HUTCH = REPO / "bin/hutch"
CLIENT_SECRET = "a secret: with what needs escaping/+"


class Installation:
    """A `hutch dev` with a wait-list and a provider of its own. Its mail is in its output."""

    def __init__(self, directory):
        self.data, self.log = directory / "data", directory / "log"
        command = [HUTCH, "dev", "--data-dir", self.data, "--listen", "127.0.0.1:0", "--runtime", "kernel"]
        command += ["--sign-up", "waitlist", "--oidc-issuer", "https://idp.test", "--oidc-client-id", "hutch"]
        command += ["--oidc-name", "Example ID", *os.environ["HUTCH_TEST_FLAGS"].splitlines()]
        with self.log.open("w") as out:
            env = os.environ | {"HUTCH_OIDC_CLIENT_SECRET": CLIENT_SECRET}
            self.server = subprocess.Popen(command, stdout=out, stderr=out, env=env)

    def await_output(self, pattern):
        deadline = time.monotonic() + 60
        while not (found := re.search(pattern, self.log.read_text())):
            assert self.server.poll() is None, self.log.read_text()
            assert time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.02)
        return found[1]

    def link(self, email, path):
        return self.await_output(rf"To: {email}\n(?:(?!To:).*\n)*? *(http\S+{path}\?\S+)")

    def admin(self, *args):
        return subprocess.check_output([HUTCH, "admin", *args, "--data-dir", self.data], text=True).strip()

    def sql(self, statement):
        socket = hashlib.sha256(bytes(self.data / "postgres")).hexdigest()[:16]
        psql = max(glob.glob("/usr/lib/postgresql/*/bin/psql"))
        subprocess.check_call([psql, "-qh", f"/run/hutch/postgres-{socket}", "-Uhutch", "postgres", "-c", statement])


@pytest.fixture(scope="module")
def site():
    directory = Path(tempfile.mkdtemp(prefix="hutch-python-", dir=os.environ["HUTCH_TEST_DIR"]))
    site = Installation(directory)
    try:
        site.await_output("(Scripts can use)")
        site.url = site.await_output(r"running at (\S+)")
        yield site
    finally:
        site.server.terminate()
        assert site.server.wait() == 0, site.log.read_text()
        shutil.rmtree(directory)


@contextlib.contextmanager
def provider(client_id, redirect_url):
    assert (REPO / "e2e/oidc/node_modules").exists(), "NOT TESTED: `./task needs:browser` gets oidc-provider."
    client = {"client_id": client_id, "client_secret": CLIENT_SECRET, "redirect_uris": [redirect_url]}
    client["grant_types"] = ["authorization_code", "refresh_token"]
    command = ["node", REPO / "e2e/oidc/provider.js", json.dumps([client])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as node:
        try:
            assert "ready\n" in node.stdout
            yield
        finally:
            node.terminate()


def post(url, host):
    request = urllib.request.Request(url, method="POST", headers={"Host": host})
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()


def directory(query):
    post(f"http://203.0.113.10/directory?{query}", "idp.test")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def at_provider(page, email):
    page.locator("[name=login]").fill(email)
    page.locator("[name=password]").fill("any")
    press(page, "Sign-in")
    press(page, "Continue")


def authenticator(key, periods_ahead=0):
    """RFC 6238, apart from the server's library."""
    mac = hmac.digest(base64.b32decode(key), (int(time.time()) // 30 + periods_ahead).to_bytes(8, "big"), "sha1")
    return f"{(int.from_bytes(mac[mac[-1] & 15 :][:4], 'big') & 0x7FFFFFFF) % 10**6:06}"


def test_from_the_wait_list_to_two_step_and_a_reset(site, page):
    email = "ada@example.com"
    page.goto(site.url + "/signup")
    check(page, "signup")
    enter(page, "Sign up", email)
    expect(page.get_by_role("heading", name="You are on the wait-list")).to_be_visible()
    assert re.search(rf"{email} +waiting", site.admin("ls-sign-ups"))
    site.admin("admit", email)
    page.goto(site.url + "/signup")
    enter(page, "Sign up", email)
    page.wait_for_url("**/start")
    page.goto(site.link(email, "/verify"))
    press(page, "Confirm")
    expect(page.get_by_text("Your address is confirmed.")).to_be_visible()

    page.get_by_label("Your password").fill(PASSWORD)
    press(page, "Set it up")
    key = page.locator("#key code").inner_text()
    page.get_by_role("textbox", name="Code").fill("12345")
    press(page, "Turn on")
    expect(page.get_by_role("textbox", name="Code")).to_have_accessible_description(re.compile("code is wrong"))
    check(page, "two-step")
    page.get_by_role("textbox", name="Code").fill(authenticator(key))
    press(page, "Turn on")
    recovery = page.locator("pre").inner_text().split()
    page.get_by_role("link", name="I have saved them").click()
    check(page, "account")
    sign_out(page)

    page.goto(site.url + "/approvals")
    check(page, "signin")
    page.get_by_role("link", name="Forgot your password?").click()
    page.get_by_label("Email").fill(email)
    press(page, "Send the link")
    page.goto(site.link(email, "/reset"))
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_label("Code").fill(recovery[0])
    check(page, "reset")
    press(page, "Set the password")
    page.wait_for_url(site.url + "/approvals")

    sign_out(page)
    page.goto(site.url + "/account")
    enter(page, "Sign in", email)
    page.get_by_label("Code").fill(authenticator(key, 1))
    press(page, "Continue")
    expect(page.get_by_text("9 recovery codes left")).to_be_visible()
    page.get_by_role("textbox", name="Code").fill(recovery[1])
    confirm(page.get_by_role("button", name="Turn off"))
    expect(page.get_by_text("Two-step sign-in is off.")).to_be_visible()


def test_hutch_login_through_the_installations_provider(site, page, tmp_path):
    env = {"HOME": str(tmp_path)}

    def hutch(*args, **more):
        return subprocess.run([HUTCH, *args], env=env | more, capture_output=True, text=True, check=False)

    site.admin("invite", "grace@example.com")
    login = subprocess.Popen([HUTCH, "login", site.url + "/"], env=env, stderr=subprocess.PIPE, text=True)
    try:
        code = re.search(r"code (\S+):", login.stderr.readline())[1]
        page.goto(next(line for line in login.stderr if "http" in line).strip())
        with provider("hutch", site.url + "/signin/callback"):
            press(page, "Continue with Example ID")
            at_provider(page, "grace@example.com")
            expect(page.get_by_text(code)).to_be_visible()
        check(page, "cli")
        press(page, "Allow")
        assert "You are grace@example.com" in login.communicate(timeout=30)[1]
    finally:
        login.kill()
        login.wait()

    file = tmp_path / ".config/hutch/logins.json"
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    token = json.loads(file.read_text())["tokens"][site.url]
    assert "grace@example.com (owner)" in hutch("whoami").stdout
    assert hutch("sandbox", "ls").returncode == 0
    assert "permission_denied" in hutch("sso", "show").stderr
    assert "run `hutch login" in hutch("whoami", HUTCH_URL="http://127.0.0.1:1").stderr
    assert hutch("logout").returncode == 0
    assert token not in file.read_text()
    assert "unauthenticated" in hutch("whoami", HUTCH_URL=site.url, HUTCH_TOKEN=token).stderr


def test_an_org_sets_up_its_provider_and_requires_it(site, new_page):
    owner, colleague = new_page(), new_page()
    owner.goto(site.admin("invite", "owner@corp.test"))
    owner.get_by_label("Password").fill(PASSWORD)
    press(owner, "Confirm")
    owner.get_by_role("link", name="Single sign-on").click()
    owner.get_by_role("textbox", name="Domain").fill("Corp.test")
    press(owner, "Add the domain")
    press(owner, "Verify corp.test")
    expect(owner.get_by_role("alert")).to_contain_text("has no TXT record")
    name, value = owner.locator(".record code").all_inner_texts()
    post(f"http://203.0.113.10/txt?name={name}&value={value}", "dns.test")
    press(owner, "Verify corp.test")

    with provider("corp", owner.locator("dd code").first.inner_text()):
        owner.get_by_label("Issuer").fill("https://idp.test")
        owner.get_by_label("Client id").fill("corp")
        owner.get_by_label("Client secret").fill(CLIENT_SECRET)
        press(owner, "Save the provider")
        owner.get_by_label("Group 1").fill("engineers")
        press(owner, "Save the roles")
        confirm(owner.get_by_role("button", name="Require it"))
        expect(owner.get_by_role("alert")).to_contain_text("would lock you out")
        press(owner, "Try the provider")
        at_provider(owner, "owner@corp.test")
        confirm(owner.get_by_role("button", name="Require it"))
        expect(owner.get_by_text("The provider is required.")).to_be_visible()
        check(owner, "sso")

        site.admin("invite", "lin@corp.test")
        directory("login=lin@corp.test&group=engineers")
        colleague.goto(site.url + "/keys")
        colleague.get_by_role("link", name="Use your org's single sign-on").click()
        colleague.get_by_label("Email").fill("lin@corp.test")
        press(colleague, "Continue")
        at_provider(colleague, "lin@corp.test")
        colleague.wait_for_url(site.url + "/keys")
        colleague.goto(site.url + "/account")
        expect(colleague.get_by_text("reaches that org alone")).to_be_visible()

        # The provider is asked about both again. It still knows the owner, whose word has run out meanwhile.
        directory("login=lin@corp.test&gone=1")
        site.sql("UPDATE identities SET confirm_at = now(), confirmed_until = now() WHERE subject = 'owner@corp.test'")
        site.sql("UPDATE identities SET confirm_at = now() WHERE subject = 'lin@corp.test'")
        for page, status in ((colleague, 303), (owner, 200)):
            deadline = time.monotonic() + 20
            while page.request.get(site.url + "/keys", max_redirects=0).status != status:
                assert time.monotonic() < deadline, site.log.read_text()
                page.wait_for_timeout(100)

    owner.goto(site.url + "/tokens")
    org = owner.locator("body").get_attribute("data-place").split("/")[0]
    fields = f"name=t&scope=org.manage&scope=org.own&in={org}"
    kind = {"Content-Type": "application/x-www-form-urlencoded"}
    made = owner.request.post(site.url + "/tokens", data=fields, headers=kind).text()
    token = re.search(r"hutch_user_\w{64}", made)[0]
    env = {"HUTCH_URL": site.url, "HUTCH_TOKEN": token}
    site.admin("unrequire-sso", org)
    shown = subprocess.check_output([HUTCH, "sso", "roles", "--default", "none"], env=env, text=True)
    assert re.search(r"Required: +false", shown)
    assert "corp.test" in shown
    assert "engineers" not in shown

    sso = Sso(url=site.url, api_key=token)
    assert (sso.get().issuer, sso.require(False).required) == ("https://idp.test", False)
    with pytest.raises(PermissionDeniedError):  # The token lacks what a viewer has.
        sso.set_group_roles({"staff": "viewer"})
    assert [(d.name, bool(d.verified_at)) for d in sso.add_domain("b.test").domains] == [
        ("b.test", False),
        ("corp.test", True),
    ]
    assert len(sso.remove_domain("b.test").domains) == 1
    assert sso.delete_provider().issuer is None
