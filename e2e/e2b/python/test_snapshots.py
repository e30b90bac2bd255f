import secrets

import pytest
from flavours import needs_newest


def ids(paginator):
    found = []
    while paginator.has_next:
        found.append([snapshot.snapshot_id for snapshot in paginator.next_items()])
    return found


def note_in(e2b, snapshot, **key):
    with e2b.Sandbox.create(snapshot, **key) as copy:
        return copy.commands.run("whoami; cat note").stdout


def test_a_snapshot_outlives_its_sandbox_until_it_is_deleted(e2b):
    with e2b.Sandbox.create() as sb:
        sb.commands.run("echo first >note")
        snapshot = sb.create_snapshot()
        sb.commands.run("echo later >note")
    assert snapshot.names == []
    assert snapshot.snapshot_id.endswith(":default")
    assert note_in(e2b, snapshot.snapshot_id) == "user\nfirst\n"
    with pytest.raises(e2b.SandboxNotFoundException):
        e2b.Sandbox.create_snapshot(sb.sandbox_id)

    with e2b.Sandbox.create(snapshot.snapshot_id.removesuffix(":default")) as copy:
        assert e2b.Sandbox.delete_snapshot(snapshot.snapshot_id) is True
        assert copy.commands.run("cat note").stdout == "first\n"
    assert e2b.Sandbox.delete_snapshot(snapshot.snapshot_id) is False
    with pytest.raises(e2b.SandboxException, match="404"):
        e2b.Sandbox.create(snapshot.snapshot_id)


def test_names_and_tags_move_and_lists_have_filters_and_pages(e2b, project):
    key, name = project.key, "s_" + secrets.token_hex(40)
    whole = f"{project.name}/{name}"
    with e2b.Sandbox.create(**key) as sb, e2b.Sandbox.create(**key) as other:
        sb.commands.run("echo one >note")
        first = sb.create_snapshot(name)
        assert (first.snapshot_id, first.names) == (f"{whole}:default", [f"{whole}:default"])
        tagged = e2b.Sandbox.create_snapshot(sb.sandbox_id, f"{name}:latest", **key).snapshot_id
        sb.commands.run("echo two >note")
        assert sb.create_snapshot(whole) == first
        assert (note_in(e2b, name, **key), note_in(e2b, tagged, **key)) == ("user\ntwo\n", "user\none\n")
        native = project.call("SnapshotService/CreateSnapshot", sandboxId=other.sandbox_id, name="native")
        listed = f"{project.name}/native:default"

        assert ids(e2b.Sandbox.list_snapshots(limit=2, **key)) == [[listed, first.snapshot_id], [tagged]]
        assert ids(sb.list_snapshots()) == [[first.snapshot_id, tagged]]
        assert ids(sb.list_snapshots(name=f"{name}:latest")) == [[tagged]]
        assert ids(e2b.Sandbox.list_snapshots(name=native["id"], **key)) == [[listed]]
        assert ids(other.list_snapshots(name=name)) == ids(sb.list_snapshots(name="no such")) == [[]]
        for refused, why in [("base", "built-in"), ("a b", "no name"), ("other/x", "namespace"), ("x:", "NAME:TAG")]:
            with pytest.raises(e2b.SandboxException, match=why):
                sb.create_snapshot(refused)

    assert e2b.Template.exists(name, **key)
    assert not e2b.Template.exists(name)
    assert ids(e2b.Sandbox.list_snapshots(name=name)) == [[]]
    assert not e2b.Sandbox.delete_snapshot(native["id"])
    with pytest.raises(e2b.SandboxException, match="404"):
        e2b.Sandbox.create(native["id"])
    with pytest.raises(e2b.BuildException, match=r"snapshot .* already"):
        e2b.Template.build(e2b.Template().from_base_image(), "native", **key)

    project.policy("{name: keep-them, action: snapshot.delete, tier: blocked}")
    with pytest.raises(Exception, match="keep-them"):
        e2b.Sandbox.delete_snapshot(name, **key)
    project.policy()
    assert e2b.Sandbox.delete_snapshot(name, **key)
    assert ids(e2b.Sandbox.list_snapshots(**key)) == [[listed]]


@needs_newest
def test_memory_that_is_asked_for_follows_the_runtime(e2b, sb):
    sb.commands.run("echo kept >note")
    with pytest.raises(e2b.SandboxException, match="memory_unavailable"):
        sb.create_snapshot(mode="full")
    assert note_in(e2b, sb.create_snapshot(mode="filesystem").snapshot_id) == "user\nkept\n"
