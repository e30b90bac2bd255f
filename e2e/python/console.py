"""Steps that the browser's tests share."""

PASSWORD = "correct horse battery"


def enter(page, button, email):
    page.get_by_label("Email").fill(email)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name=button).click()
