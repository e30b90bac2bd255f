"""What holds for DevTools' port in any sandbox. browser_template.py has the real Chromium."""

import pytest

import hutch


@pytest.mark.parametrize("share", ["public", "authenticated"])
def test_its_port_alone_is_never_open_to_everyone(sb: hutch.Sandbox, share: hutch.Share) -> None:
    with pytest.raises(hutch.PermissionDeniedError, match="never open to everyone"):
        sb.expose(9222, share)
    assert sb.expose(9223, share).share == share
    assert sb.expose(9222, "authenticated", audience="me@example.com").port == 9222
