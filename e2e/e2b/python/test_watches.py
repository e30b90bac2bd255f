import e2b
import pytest
from flavours import Async, eventually, needs_newest


class Watch:
    """The sync client's watch, which is polled, or the async one's, which is a stream."""

    def __init__(self, e2b, sb, path, **options):
        self.events, self.ends, self.polled = [], [], not e2b.is_async
        if e2b.is_async:
            options |= {"on_event": self.events.append, "on_exit": self.ends.append}
        self.handle = sb.files.watch_dir(path, **options)

    def seen(self):
        if self.polled:
            self.events += self.handle.get_new_events()
        return [f"{event.type.value} {event.name}" for event in self.events]

    def until(self, event):
        eventually(lambda: event in self.seen())
        return self.seen()


def test_a_watch_has_every_kind_of_event(e2b, sb):
    sb.files.write("w/old", "x")
    sb.files.make_dir("w/below")
    watch = Watch(e2b, sb, "w")
    sb.files.write("w/below/unseen", "x")
    sb.files.write("w/new", "x")
    sb.files.write("w/old", "y")
    sb.commands.run("chmod 600 w/old")
    sb.files.rename("w/old", "w/moved")
    sb.files.remove("w/moved")
    assert watch.until("remove moved") == [
        *["create new", "chmod new", "write new", "write old"],
        *["chmod old", "rename old", "create moved", "remove moved"],
    ]
    assert not any(event.entry for event in watch.events)
    watch.handle.stop()
    if e2b.is_async:
        assert watch.ends == [None]
    else:
        with pytest.raises(e2b.NotFoundException):
            watch.handle.stop()

    with pytest.raises(e2b.FileNotFoundException):
        Watch(e2b, sb, "absent")
    with pytest.raises(e2b.InvalidArgumentException, match="not a directory"):
        Watch(e2b, sb, "w/new")


def test_a_recursive_watch_follows_new_directories_and_describes_entries(e2b, sb):
    sb.files.make_dir("/root/w/old", user="root")
    watch = Watch(e2b, sb, "/root/w", recursive=True, include_entry=True, allow_network_mounts=True)
    sb.files.write("/root/w/a/b/file", "x")
    assert {"create a", "create a/b", "create a/b/file"} <= set(watch.until("write a/b/file"))
    sb.files.write("/root/w/old/file", "four", metadata={"k": "v"})
    watch.until("write old/file")
    entry = watch.events[-1].entry
    assert (entry.path, entry.size, entry.owner, entry.metadata) == ("/root/w/old/file", 4, "user", {"k": "v"})
    sb.files.remove("/root/w")
    watch.until("remove .")
    assert watch.events[-1].entry is None


def test_a_stream_ends_at_its_timeout():
    with Async() as flavour, flavour.Sandbox.create() as sb:
        try:
            ends = Watch(flavour, sb, "/tmp", timeout=0.3).ends
        except e2b.SandboxException as error:  # It may pass before the watch has begun.
            ends = [error]
        assert isinstance(eventually(lambda: ends)[0], e2b.TimeoutException)


@needs_newest
def test_watchers_and_their_events_are_bounded():
    with e2b.Sandbox.create() as sb:
        handles = [sb.files.watch_dir("/tmp") for _ in range(32)]
        with pytest.raises(e2b.InvalidArgumentException, match="32 watchers"):
            sb.files.watch_dir("/tmp")
        for handle in handles:
            handle.stop()

        deep = "/".join(["d" * 250] * 12)
        sb.files.make_dir("w/" + deep)
        handle = sb.files.watch_dir("w", recursive=True)
        sb.commands.run(f"cd w/{deep}; mkdir $(seq 100)")
        assert len(handle.get_new_events()) == 100
        sb.commands.run(f"cd w/{deep}; touch $(seq 101 1000)")
        with pytest.raises(e2b.InvalidArgumentException, match="lost events"):
            handle.get_new_events()
        sb.files.make_dir("w/later")
        assert "later" in [event.name for event in handle.get_new_events()]


@needs_newest
def test_a_watcher_is_judged_when_it_begins_and_stays_in_its_sandbox(project):
    with e2b.Sandbox.create(**project.key) as sb, e2b.Sandbox.create(**project.key) as other:
        handle, others = sb.files.watch_dir("/tmp"), other.files.watch_dir("/tmp")
        others._watcher_id = handle._watcher_id
        with pytest.raises(e2b.NotFoundException):
            others.get_new_events()
        project.policy("{name: no-watches, action: files.watch, tier: blocked}")
        with pytest.raises(e2b.SandboxException, match="no-watches"):
            sb.files.watch_dir("/tmp")
        assert handle.get_new_events() == []


@needs_newest
def test_a_poll_wakes_its_sandbox_under_a_rule_on_paths(project):
    with e2b.Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True}, **project.key) as sb:
        project.policy("{name: only-tmp, action: files.watch, when: 'path != \"/tmp\"', tier: blocked}")
        handle = sb.files.watch_dir("/tmp")
        sb.pause()
        assert handle.get_new_events() == []
        assert sb.get_info().state == e2b.SandboxState.RUNNING
        sb.files.make_dir("/tmp/later")
        assert "later" in [event.name for event in handle.get_new_events()]
