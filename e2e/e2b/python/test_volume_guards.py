"""What the server does whatever the client, so on one only."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import e2b
import httpx
import pytest
from e2b import Sandbox, Volume
from flavours import NEWEST, eventually

pytestmark = pytest.mark.skipif(not NEWEST, reason="tested with the newest client")


@pytest.fixture
def vol(project):
    volume = Volume.create("data", **project.key)
    yield volume
    Volume.destroy(volume.volume_id, **project.key)


def natively(project, *states):
    return project.call("SandboxService/ListSandboxes", states=states).get("sandboxes", [])


class Slow:
    def __init__(self):
        self.go_on, self.parts = threading.Event(), [b"first ", b"last"]

    def read(self, size=-1):
        assert len(self.parts) == 2 or self.go_on.wait(120)
        return self.parts.pop(0) if self.parts else b""

    def __iter__(self):
        return iter(self.read, b"")


@contextmanager
def stalled_upload(vol):
    """Of /in/slow, which has reached the agent, and goes on at the block's end."""
    slow = Slow()
    vol.make_dir("/", force=True)  # So that the looking below starts no helper.
    with ThreadPoolExecutor() as threads:
        try:
            written = threads.submit(vol.write_file, "/in/slow", slow)
            eventually(lambda: vol.exists("/in"))
            yield written
        finally:
            slow.go_on.set()


def test_a_token_is_for_one_volume_and_ends_with_its_key(project, vol):
    key_id, key = project.new_key()
    theirs, other = Volume.connect(vol.volume_id, **key), Volume.create("other", **key)
    theirs.write_file("/f", "x")
    with Sandbox.create(**key) as sb:
        for token in (other.token, key["api_key"], sb.traffic_access_token, vol.token[:-8]):
            with pytest.raises(e2b.AuthenticationException):
                vol.read_file("/f", token=token)
    with pytest.raises(e2b.VolumeNotFoundException):  # In another project.
        Volume.connect(vol.volume_id)
    assert Volume.destroy(vol.volume_id) is False

    Volume.destroy(other.volume_id, **key)
    namesake = Volume.create("other", **key)
    with pytest.raises(e2b.AuthenticationException):
        namesake.list("/", token=other.token)
    with pytest.raises(e2b.NotFoundException):
        other.list("/")

    project.call("CredentialService/RevokeCredential", kind="key", id=key_id)
    with pytest.raises(e2b.AuthenticationException):
        theirs.read_file("/f")
    assert vol.read_file("/f") == "x"


def test_a_token_can_do_no_more_than_its_key(project, vol):
    reader = Volume.connect(vol.volume_id, **project.new_key(["files.read", "sandbox.create"])[1])
    idle = Volume.connect(vol.volume_id, **project.new_key(["files.read"])[1])
    with pytest.raises(e2b.VolumeException, match=r"needs the permission sandbox\.create"):
        idle.list("/")
    assert reader.list("/") == []
    vol.write_file("/f", "x")  # For which the reader's helper makes way.
    assert reader.read_file("/f") == "x"
    with pytest.raises(e2b.VolumeException, match=r"needs the permission files\.write"):
        reader.remove("/f")


def test_policy_governs_the_calls_and_their_helper(project, vol):
    for rule in (
        '{name: kept, action: volume.write, when: \'name == "data" && path == "/key"\', tier: blocked}',
        "{name: kept, action: files.write, when: 'path == \"/mnt/data/key\"', tier: blocked}",
        "{name: kept, action: sandbox.create, tier: blocked}",
    ):
        project.policy(rule)
        with pytest.raises(e2b.VolumeException, match="kept"):
            vol.write_file("/x/../key", "x")
    assert natively(project) == []

    project.policy("{name: no-tokens, action: volume.token, tier: blocked}")
    with pytest.raises(e2b.VolumeException, match="no-tokens"):
        Volume.connect(vol.volume_id, **project.key)

    project.policy("{name: ask, action: volume.write, tier: approval_required}")
    with ThreadPoolExecutor() as threads:
        written = threads.submit(vol.write_file, "/key", "shown to a person")
        assert "shown to a person" in str(project.decide("approve"))
        assert written.result().size == 17

    project.policy("{name: there, action: files.read, when: 'path == \"/data/key\"', tier: blocked}")
    assert vol.read_file("/key") == "shown to a person"
    with Sandbox.create(volume_mounts={"/data": vol}, **project.key), pytest.raises(e2b.VolumeException, match="there"):
        vol.read_file("/key")


def test_no_path_leaves_the_volume(project, vol):
    with Sandbox.create(volume_mounts={"/home/user/in/vol": vol}, **project.key) as sb:
        sb.commands.run("mkdir out; echo mine >out/f; cd in/vol; ln -s ~/out abs; ln -s ../../out rel; ln -s rel/f to")
        assert sb.commands.run("cd in/vol; cat abs/f rel/f to ../../out/f").stdout == "mine\n" * 4
        assert not vol.exists("../../out/f")
        calls = [vol.read_file, lambda p: vol.write_file(p, "x"), lambda p: vol.update_metadata(p, mode=0)]
        attempts = [(call, path) for call in calls for path in ("abs/f", "rel/f", "to")]
        attempts += [(vol.list, "abs"), (vol.get_info, "rel/f"), (vol.remove, "rel/f"), (vol.make_dir, "abs/d")]
        for call, path in attempts:
            with pytest.raises(e2b.VolumeException, match="leads out of the volume"):
                call(path)
        assert [entry.name for entry in vol.list("/", depth=5)] == ["abs", "rel", "to"]
        vol.remove("abs")

        sb.commands.run("mv in moved; mkdir in; ln -s ~/out in/vol; cat in/vol/f")
        with pytest.raises(e2b.VolumeException, match="no longer at"):
            vol.read_file("f")
        assert sb.commands.run("rm -r in; mv moved in; ls out; cat out/f").stdout == "f\nmine\n"


def test_calls_share_a_helper_which_makes_way_once_they_are_done(project, vol):
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda i: vol.write_file(f"/{i}", str(i)), range(8)))
        [helper] = natively(project)
        assert (helper["metadata"], helper["network"]["mode"]) == ({"hutch.volume": "data"}, "none")
        assert Sandbox.list(**project.key).next_items() == []

        with stalled_upload(vol) as written:
            created = threads.submit(project.call, "SandboxService/CreateSandbox", volumes=[{"volume": "data"}])
            eventually(lambda: natively(project, "terminating"))
        assert written.result().size == 10
        with Sandbox.connect(created.result()["id"], **project.key) as native:
            assert native.commands.run("cat /mnt/data/? /mnt/data/in/*").stdout == "01234567first last"


def test_stalled_transfers_are_cut_off_for_a_create(project, vol):
    vol.write_file("/f", "x")
    vol.write_file("/big", bytes(64 << 20))  # More than the buffers on the way hold.
    download = iter(vol.read_file("/big", format="stream"))
    next(download)
    with stalled_upload(vol) as written, Sandbox.create(volume_mounts={"/data": vol}, **project.key) as sb:
        assert sb.commands.run("cat /data/f; ls -A /data/in").stdout == "x"
    assert written.exception()
    with pytest.raises(httpx.RemoteProtocolError):
        list(download)


def test_a_destroy_discards_the_helper_whatever_is_open(project, vol):
    with stalled_upload(vol) as written:
        assert Volume.destroy(vol.volume_id, **project.key)
        assert len(natively(project, "terminated")) == 1
    with pytest.raises(e2b.ServiceBusyException, match="ended during the call"):  # Not cut off for a save.
        written.result()


def test_an_unfinished_upload_has_no_name_and_a_listing_hides_none(vol):
    with stalled_upload(vol):
        assert vol.list("/in") == []
    vol.remove("/in")
    vol.write_file("/.hutch-upload-left", "x")
    assert [entry.name for entry in vol.list("/")] == [".hutch-upload-left"]


def test_a_reader_allows_reads_and_no_writes(project, vol):
    vol.write_file("/f", "x")
    reader = project.call("SandboxService/CreateSandbox", volumes=[{"volume": "data", "readOnly": True}])
    assert vol.read_file("/f") == "x"
    with pytest.raises(e2b.VolumeException, match="for reading"):
        vol.write_file("/f", "y")
    Sandbox.kill(reader["id"], **project.key)
    assert vol.write_file("/f", "yz").size == 2


def test_a_paused_writer_is_woken_only_if_it_resumes_by_itself(project, vol):
    with Sandbox.create(volume_mounts={"/data": vol}, **project.key) as sb:
        sb.commands.run("printf 1 >/data/f")
        sb.pause()
        with pytest.raises(e2b.VolumeException, match="is paused"):
            vol.read_file("/f")
    waking = {"on_timeout": "pause", "auto_resume": True}
    with Sandbox.create(volume_mounts={"/data": vol}, lifecycle=waking, **project.key) as sb:
        sb.pause()
        assert vol.read_file("/f") == "1"
        assert sb.is_running()


def test_a_helper_is_saved_at_its_timeout(project, vol):
    vol.write_file("/f", "x")
    [helper] = natively(project)
    project.call("SandboxService/SetTimeout", sandboxId=helper["id"], timeoutSeconds=1)
    eventually(lambda: natively(project, "terminating", "terminated"))
    assert vol.read_file("/f") == "x"
    assert [ended["endReason"] for ended in natively(project, "terminated")] == ["timeout"]


def test_a_read_changes_nothing(project):
    project.call("VolumeService/CreateVolume", name="data", sizeMib=64)
    [listed] = Volume.list(**project.key)
    vol = Volume.connect(listed.volume_id, **project.key)
    assert vol.list("/") == []
    assert vol.get_info("/").mode != 0o777
    about = project.call("VolumeService/GetVolume", volume="data")
    assert (about.get("readers"), about.get("writer", "")) == (1, "")
    vol.write_file("/f", "x")
    assert vol.get_info("/").mode == 0o777
