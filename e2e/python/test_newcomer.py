"""The README's path: a real browser, then its example under an SDK that was installed the way it says."""

import os
import re
import subprocess
import venv
from pathlib import Path

import pytest
from console import confirm, enter, go, sign_out, sign_up
from playwright.sync_api import expect

import hutch

REPO = Path(__file__).parents[2]


def blocks(document, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPO / document).read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    directory = tmp_path_factory.mktemp("venv")
    venv.create(directory, with_pip=True)
    outside = ["nsenter", f"--net={os.environ['HUTCH_TEST_OUTSIDE']}"]  # For the SDK's dependencies.
    subprocess.run([*outside, directory / "bin/pip", "install", "--quiet", "./sdk/python"], cwd=REPO, check=True)
    return directory / "bin/python"


def test_from_the_printed_link_to_a_sandbox(dev, page, python, tmp_path):
    page.goto(dev.signup_url)
    enter(page, "Sign up", "first@example.com")
    go(page, "API keys")
    # The operator owns the starter org, whose key is in dev.env.
    expect(page.get_by_role("row", name=dev.key[:17])).to_be_visible()

    page.get_by_label("Name", exact=True).fill("my laptop")
    page.get_by_role("button", name="Create key").click()
    exports, key = page.locator("#exports").inner_text(), page.locator("#secret").inner_text()
    for_e2b = page.locator("#e2b-exports").inner_text().replace("export ", "").split()
    assert for_e2b[0] == "E2B_API_KEY=" + key.replace("hutch_live_", "e2b_")
    assert for_e2b[1:] == (dev.data / "dev.env").read_text().split()[3:]

    def run_example():
        (tmp_path / "example.py").write_text(blocks("README.md", "python")[0])
        env = {"PATH": os.environ["PATH"]}
        command = ["sh", "-c", f'{exports}\n"$0" example.py', python]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    run = run_example()
    assert (run.stderr, run.stdout) == ("", blocks("README.md", "text")[0])

    go(page, "Sandboxes")
    expect(page.get_by_role("row").nth(1)).to_contain_text("terminated")

    go(page, "API keys")
    assert key not in page.content()
    confirm(page.get_by_role("button", name="Revoke my laptop"))
    expect(page.get_by_role("row", name="my laptop")).to_contain_text("revoked")
    assert "AuthenticationError" in run_example().stderr

    sign_out(page)
    page.goto(dev.signup_url)
    enter(page, "Sign up", "second@example.com")
    expect(page.get_by_role("alert")).to_contain_text("link is not valid")

    page.goto(dev.url)
    enter(page, "Sign in", "First@Example.com")
    expect(page.get_by_role("heading", level=1)).to_have_text("Sandboxes")


def test_anyone_else_gets_an_org_of_their_own(dev, page, sb):
    page.goto(dev.url)
    page.get_by_role("link", name="Sign up").click()
    enter(page, "Sign up", "other@example.com")
    go(page, "Sandboxes")
    expect(page.get_by_text("No sandboxes here")).to_be_visible()


def test_a_floor_set_in_the_console_holds(dev, page):
    key = sign_up(dev, page).key

    def set_floor(tier):
        page.goto(dev.url + "/placement")
        row = page.get_by_role("row", name="This org")
        row.get_by_label("This org", exact=True).select_option(label=tier)
        with page.expect_navigation():
            row.get_by_role("button", name="Save").click()
        expect(row.locator("option:checked")).to_have_text(tier)

    set_floor("gvisor")
    with pytest.raises(hutch.PreconditionError, match="gvisor or better"):
        hutch.Sandbox.create(api_key=key)
    set_floor("none")
    with hutch.Sandbox.create(api_key=key):
        go(page, "Sandboxes")
        expect(page.get_by_role("row").nth(1)).to_contain_text("kernel: linux")


@pytest.mark.parametrize(
    ("document", "least"),
    [
        ("python", 4),
        ("access", 1),
        ("network", 1),
        ("secrets", 2),
        ("templates", 2),
        ("lifecycle", 2),
        ("workspaces", 2),
    ],
)
def test_the_manuals_python_examples(dev, python, tmp_path, document, least):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/main.py").write_text("print('hello')")
    examples = blocks(f"docs/{document}.md", "python")
    assert len(examples) >= least
    run = subprocess.run([python, "-c", "\n".join(examples)], cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
