"""Pauses, forks, snapshots, workspaces and volumes, on the kernel runtime."""

from datetime import timedelta

import pytest
from console import sign_up
from playwright.sync_api import expect

import hutch
from hutch import GitOutput, Sandbox, Snapshots, VolumeMount, Volumes, Workspaces
from hutch._sync.transport import Transport

pytestmark = [pytest.mark.usefixtures("dev"), pytest.mark.filterwarnings("error::hutch.HutchWarning")]


def refused(kind, call, *args, **options):
    with pytest.raises(kind) as caught:
        call(*args, **options)
    return caught.value.code


def test_a_pause_keeps_processes_and_only_a_call_into_it_wakes_it():
    with Sandbox.create(idle=0, retention=48 * 3600, metadata={"test": "pause"}) as sb:
        with sb.stream("echo ready; read word; echo $word", stdin_open=True) as output:
            next(output)
            pause = sb.pause()
            with pytest.raises(hutch.PreconditionError) as cut:
                output.wait()
        assert (cut.value.code, cut.value.retryable) == ("sandbox_paused", False)
        assert (pause.reason, pause.kept, pause.noticed_at) == ("requested", "memory", None)
        assert abs(pause.delete_at - pause.paused_at - timedelta(hours=48)) < timedelta(minutes=1)

        with Sandbox.connect(sb.id) as same:
            same.set_timeout(900)
        (info,) = Sandbox.list(metadata={"test": "pause"})
        assert (info.state, info.expires_at, info.on_timeout, info.idle) == ("paused", None, "pause", 0)

        assert sb.resume().restored == "memory"
        output.process.write("kept\n")
        assert output.process.wait().stdout == "ready\nkept\n"

        sb.files.write("note", "one")
        pause = sb.pause(memory=False, wait_stored=True)
        assert (pause.kept, pause.stored) == ("files", True)
        assert refused(hutch.PreconditionError, sb.resume, memory=True) == "memory_unavailable"
        assert sb.files.read_text("note") == "one"
        assert sb.info().restored == "files"
        sb.pause()
    assert sb.info().state == "terminated"


def test_forks_go_their_own_ways(sb):
    sb.files.write("note", "parent")
    left, right = sb.fork(2, metadata={"role": "child"}, idempotency_key="twins")
    with left, right:
        again = sb.fork(2, metadata={"role": "child"}, idempotency_key="twins")
        assert {child.id for child in again} == {left.id, right.id}
        assert (left.restored, left.info().parent_id, left.info().metadata) == ("files", sb.id, {"role": "child"})
        left.files.write("note", "left")
        assert [s.files.read_text("note") for s in (sb, left, right)] == ["parent", "left", "parent"]
    assert [s.info().state for s in (sb, left, right)] == ["running", "terminated", "terminated"]


def test_snapshots(sb):
    snapshots = Snapshots()
    sb.files.write("note", "one")
    snapshot = sb.snapshot("before")
    assert (snapshot.kept, snapshot.stored, snapshot.sandbox_id) == ("files", True, sb.id)
    assert list(snapshots.list(sb.id)) == [snapshots.get(snapshot.id)]
    assert refused(hutch.ConflictError, sb.snapshot, "before") == "name_taken"

    sb.files.write("note", "two")
    assert sb.roll_back("before").restored == "files"
    with Sandbox.create(snapshot="before") as copy:
        snapshots.delete("before")
        assert (copy.restored, copy.files.read_text("note"), sb.files.read_text("note")) == ("files", "one", "one")
    assert refused(hutch.NotFoundError, snapshots.get, "before") == "snapshot_not_found"


def test_workspaces():
    workspaces = Workspaces()
    assert workspaces.create("app").head is None
    told_at_its_end = pytest.warns(hutch.HutchWarning, match="without .'pipe'")
    with told_at_its_end, Sandbox.create(workspace="app") as sb, Sandbox.create(workspace="app") as late:
        sb.exec("mkdir src; printf one >'src/a b&c'; mkfifo pipe", cwd="/workspace")
        first = sb.commit("the first")
        assert (first.revision.message, first.unchanged, first.left_out) == ("the first", False, ["pipe"])
        assert sb.commit().unchanged

        late.files.write("/workspace/other", "late")
        assert refused(hutch.ConflictError, late.commit) == "workspace_conflict"
        late.terminate(discard=True)
        sb.files.write("/workspace/src/a b&c", "two")

    head, side, oldest = workspaces.revisions("app")
    assert (head.id, side.side, oldest.id) == (workspaces.get("app").head, True, first.revision.id)
    assert [(f.path, f.size) for f in workspaces.files("app", "src")] == [("src/a b&c", 3)]
    assert [(c.path, c.kind) for c in workspaces.diff("app")] == [("src/a b&c", "modified")]
    assert workspaces.read_text("app", "src/a b&c") == "two"
    assert workspaces.read_bytes("app", "other", revision=side.id) == b"late"

    workspaces.branch("app-late", "app", side.id)
    assert workspaces.restore("app", oldest.id).id == workspaces.get("app").head
    assert workspaces.read_text("app", "src/a b&c") == "one"
    workspaces.delete("app")
    assert [w.name for w in workspaces.list() if w.name.startswith("app")] == ["app-late"]


def test_a_failed_push_is_a_warning_and_keeps_the_revision():
    output = GitOutput("https://github.com/acme/missing.git")  # The test world's stand-in has no such repository.
    sb = Sandbox.create(workspace="unpushed", output=output)
    sb.files.write("/workspace/a", "kept")
    with pytest.warns(hutch.HutchWarning, match="not pushed"):
        ended = sb.terminate()
    assert (ended.workspace.output.remote, ended.workspace.push) == (output.remote, None)
    assert Workspaces().read_text("unpushed", "a") == "kept"
    assert refused(hutch.PreconditionError, Workspaces().push, "unpushed", output) == "push_refused"


def test_checkpoints_and_a_loss(monkeypatch):
    with Sandbox.create(checkpoint=3600) as sb:
        info = sb.restore()
        assert (info.checkpoint, info.checkpoint_at, info.loss, info.restored_at) == (3600, None, None, None)

        # This installation's one node can't be lost, so that is added to Hutch's answer.
        def call(*args, real=Transport.call):
            answer = real(*args)
            times = dict.fromkeys(("since", "restorableAt"), answer["createdAt"])
            return answer | {"loss": {"reason": "unreachable", "source": "", **times}}

        with monkeypatch.context() as patch:
            patch.setattr(Transport, "call", call)
            loss = sb.info().loss
        assert (loss.reason, loss.restorable_at, loss.source) == ("unreachable", info.created_at, None)


def test_a_deletion_notice_and_a_failed_save_are_warnings(sb, monkeypatch):
    # Neither can be brought about from outside in a few seconds, so they are added to Hutch's answers.
    def call(*args, real=Transport.call):
        answer = real(*args)
        for sandbox in answer.get("sandboxes", [answer]):
            sandbox["saveError"] = "the store is full"
            if pause := sandbox.get("pause"):
                pause["noticedAt"] = pause["pausedAt"]
        return answer

    sb.pause()
    with monkeypatch.context() as patch:
        patch.setattr(Transport, "call", call)
        for look in (lambda: Sandbox.connect(sb.id), lambda: list(Sandbox.list(states="paused"))):
            with pytest.warns(hutch.HutchWarning, match="will be deleted") as caught:
                look()
            newest = caught.pop(hutch.HutchWarning)
            assert (sb.id in str(newest.message), newest.filename) == (True, __file__)
        with pytest.warns(hutch.HutchWarning, match="the store is full"):
            sb.terminate()


def test_volumes():
    volumes = Volumes()
    assert volumes.create("cache", size_mib=512).saved_at is None
    with Sandbox.create(volumes=["cache"]) as writer:
        writer.files.write("/mnt/cache/a", "kept")
        assert volumes.get("cache").writer == writer.id
        assert refused(hutch.PreconditionError, writer.fork) == "in_use"

    mount = VolumeMount("cache", "/data", read_only=True)
    with Sandbox.create(volumes=[mount]) as reader:
        assert reader.info().volumes == [mount]
        assert reader.exec("cat /data/a; touch /data/b || echo ' refused'").stdout == "kept refused\n"
    volumes.delete("cache")
    assert "cache" not in [volume.name for volume in volumes.list()]
    assert refused(hutch.InvalidArgumentError, Sandbox.create, volumes={"cache": "/data"}) == "invalid_argument"


def test_pausing_in_the_console(dev, page):
    with Sandbox.create(api_key=sign_up(dev, page).key) as sb:
        page.goto(dev.url + "/sandboxes")
        page.get_by_role("row", name=sb.id).get_by_role("button", name="Pause").click()
        expect(page.get_by_role("row", name=sb.id)).to_contain_text("memory kept")
        page.get_by_role("link", name=sb.id).click()
        expect(page.get_by_role("region", name="Lifecycle")).to_contain_text("in 30 days")
        page.get_by_role("button", name="Resume").click()
        expect(page.get_by_role("button", name="Pause")).to_be_visible()
        assert sb.info().state == "running"
