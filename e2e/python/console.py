"""Steps and checks that the browser's tests share."""

import functools
import os
from pathlib import Path

from playwright.sync_api import Locator, Page

PASSWORD = "correct horse battery"
WIDTHS = {"desktop": (1280, 900), "phone": (390, 844)}
THEMES = ("light", "dark")
# What a name, a command or a log may hold. It must stay text.
HOSTILE = '<img src=x onerror=alert(1)><b id="injected">\x1b[31m\u202e'


def enter(page, button, email):
    page.get_by_label("Email").fill(email)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name=button).click()


def confirm(button: Locator) -> None:
    """Clicks a button that asks first, types the name if the dialog wants one, and says yes."""
    button.click()
    dialog = button.page.get_by_role("alertdialog")
    dialog.wait_for()
    if dialog.get_by_role("textbox").count():
        dialog.get_by_role("textbox").fill(dialog.locator("label code").inner_text())
    dialog.get_by_role("button").last.click()
    dialog.wait_for(state="detached")
    button.page.wait_for_load_state()


def sign_out(page: Page) -> None:
    page.locator("#person summary").click()
    page.get_by_role("button", name="Sign out").click()


@functools.cache
def axe_source() -> str:
    path = Path(__file__).parents[2] / ".tools/axe/axe.js"
    assert path.exists(), "NOT TESTED: axe-core is missing. `./task needs:browser` gets it."
    return path.read_text()


def axe(page: Page, only: str = "") -> list[str]:
    """Returns what axe finds that is serious or critical, by all of its rules or by one."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(axe_source())
    # Preloading would fetch the stylesheets, which the content security policy doesn't allow for.
    options = {"resultTypes": ["violations"], "preload": False} | ({"runOnly": [only]} if only else {})
    found = page.evaluate("options => axe.run(options).then(results => results.violations)", options)
    serious = [rule for rule in found if rule["impact"] in ("serious", "critical")]
    return [f"{rule['id']}: {node['html'][:200]} {node['failureSummary']}" for rule in serious for node in rule["nodes"]]


def flaws(page: Page, name: str = "") -> list[str]:
    """Looks at the page as it stands, at both widths and in both themes, and returns what is wrong with it.

    With HUTCH_SCREENSHOTS=DIR and a name, it also leaves the four screenshots there.
    """
    found = ["markup was injected"] if page.locator("#injected, img[src=x]").count() else []
    directory, before = os.environ.get("HUTCH_SCREENSHOTS"), page.viewport_size
    for size, (width, height) in WIDTHS.items():
        page.set_viewport_size({"width": width, "height": height})
        if page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth"):
            found.append(f"{size}: it scrolls sideways")
        for theme in THEMES:
            page.emulate_media(color_scheme=theme, reduced_motion="reduce")
            # A theme changes only colours.
            found += [f"{size}, {theme}: {flaw}" for flaw in axe(page, "color-contrast" if theme == "dark" else "")]
            if directory and name:
                page.screenshot(path=f"{directory}/{name}-{size}-{theme}.png", full_page=True, caret="initial")
    page.emulate_media(color_scheme="light")
    page.set_viewport_size(before)
    return [f"{page.url}: {flaw}" for flaw in found]


def check(page: Page, name: str = "") -> None:
    found = flaws(page, name)
    assert not found, "\n".join(found)
