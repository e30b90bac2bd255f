import datetime
import io
import random
import secrets

import pytest


def unique():
    return "v" + secrets.token_hex(6)


@pytest.fixture
def vol(e2b):
    volume = e2b.Volume.create(unique())
    yield volume
    e2b.Volume.destroy(volume.volume_id)


def paths(entries):
    return [entry.path for entry in entries]


def test_a_volume_is_created_found_listed_and_destroyed(e2b, project):
    Volume, key = e2b.Volume, project.key
    assert Volume.list(**key) == []
    vol = Volume.create("data", **key)
    info = Volume.get_info(vol.volume_id, **key)
    assert (info.volume_id, info.name, info.token) == (vol.volume_id, "data", vol.token)
    again = Volume.connect(vol.volume_id, **key)
    assert (again.volume_id, again.name, again.token) == (vol.volume_id, "data", vol.token)
    assert Volume.list(**key) == [e2b.VolumeInfo(vol.volume_id, "data")]
    for name, words in [("data", "already"), ("no/name", "no name for a volume")]:
        with pytest.raises(e2b.VolumeException, match=words):
            Volume.create(name, **key)
    with pytest.raises(e2b.AuthenticationException):
        Volume.list(api_key="e2b_" + "0" * 40)

    assert Volume.destroy(vol.volume_id, **key) is True
    assert Volume.destroy(vol.volume_id, **key) is False
    for absent in (vol.volume_id, "00000000-0000-0000-0000-000000000000"):
        with pytest.raises(e2b.VolumeNotFoundException):
            Volume.connect(absent, **key)


def test_files_and_directories(e2b, vol):
    assert vol.list("/") == []
    made = vol.write_file("/a b+ü.txt", "héllo")
    assert (made.name, made.path, made.type, made.size) == ("a b+ü.txt", "/a b+ü.txt", e2b.VolumeFileType.FILE, 6)
    assert (made.uid, made.gid, made.mode, made.target) == (1000, 1000, 0o666, None)
    now = datetime.datetime.now(datetime.UTC)
    assert all(abs(at - now) < datetime.timedelta(hours=1) for at in (made.atime, made.mtime, made.ctime))
    assert vol.get_info("a b+ü.txt") == made
    assert vol.read_file(made.path) == "héllo"

    data = random.Random(1).randbytes(600_000)
    made = vol.write_file("/deep/er/data", io.BytesIO(data), uid=7, gid=8, mode=0o640)
    assert (made.uid, made.gid, made.mode, made.size) == (7, 8, 0o640, len(data))
    assert vol.read_file("/deep/er/data", format="bytes") == data
    assert b"".join(vol.read_file("/deep/er/data", format="stream")) == data
    with pytest.raises(e2b.VolumeException, match="file exists"):
        vol.write_file("/deep/er/data", "lost", force=False)
    emptied = vol.write_file("/deep/er/data", b"", force=True)
    assert (emptied.uid, emptied.mode, emptied.size, vol.read_file("/deep/er/data")) == (7, 0o640, 0, "")
    assert vol.write_file("/deep/new", io.StringIO("new"), force=False).size == 3

    changed = vol.update_metadata("/deep/new", uid=0, mode=0o600)
    assert (changed.uid, changed.gid, changed.mode) == (0, 1000, 0o600)
    assert vol.update_metadata("/deep/new", gid=5) == vol.get_info("/deep/new")

    with pytest.raises(e2b.VolumePathNotFoundException):
        vol.make_dir("/x/y")
    made = vol.make_dir("/x/y", uid=3, gid=4, mode=0o750, force=True)
    assert (made.type, made.uid, made.gid, made.mode) == (e2b.VolumeFileType.DIRECTORY, 3, 4, 0o750)
    assert vol.make_dir("/x/y", force=True) == made
    with pytest.raises(e2b.VolumeException, match="file exists"):
        vol.make_dir("/x/y")

    assert paths(vol.list("/")) == ["/a b+ü.txt", "/deep", "/x"]
    assert paths(vol.list("/deep", depth=2)) == ["/deep/er", "/deep/er/data", "/deep/new"]
    assert vol.exists("/deep/er")
    vol.remove("/deep")
    assert not vol.exists("/deep/er")
    assert not vol.exists("/a b+ü.txt/below")

    for call in (vol.list, vol.get_info, vol.read_file, vol.remove, vol.update_metadata):
        with pytest.raises(e2b.VolumePathNotFoundException):
            call("/deep")
    for words, call in {
        "is a directory": lambda: vol.read_file("/x"),
        "not a directory": lambda: vol.list("/a b+ü.txt"),
        "top directory": lambda: vol.remove("/"),
        "depth is 0": lambda: vol.list("/", depth=0),
        "uid is 70000": lambda: vol.make_dir("/z", uid=70000),
        "mode is": lambda: vol.update_metadata("/x", mode=0o10000),
    }.items():
        with pytest.raises(e2b.VolumeException, match=words):
            call()


def test_a_sandbox_and_the_content_calls_see_each_others_files(e2b, vol):
    vol.write_file("/dir/before", "1")
    with e2b.Sandbox.create(volume_mounts={"/mnt/data": vol}, metadata={"of": vol.name}) as sb:
        mounts = [{"name": vol.name, "path": "/mnt/data"}]
        assert sb.get_info().volume_mounts == mounts
        [listed] = e2b.Sandbox.list(query=e2b.SandboxQuery(metadata={"of": vol.name})).next_items()
        assert listed.volume_mounts == mounts

        vol.write_file("/during", "2")
        script = "cd /mnt/data; cat dir/before during; printf 3 >>during; printf 4 >dir/own; ln -s dir/own link"
        assert sb.commands.run(script).stdout == "12"
        link = vol.get_info("/link")
        assert (link.type, link.target, vol.read_file("/link")) == (e2b.VolumeFileType.SYMLINK, "dir/own", "4")
        vol.write_file("/link", "5")

        with pytest.raises(e2b.SandboxException, match=f"{sb.sandbox_id} has the volume"):
            e2b.Sandbox.create(volume_mounts={"/mnt/data": vol.name})
        with pytest.raises(e2b.VolumeException, match=f"{sb.sandbox_id} has the volume"):
            e2b.Volume.destroy(vol.volume_id)
    assert (vol.read_file("/during"), vol.read_file("/dir/own")) == ("23", "5")
    with pytest.raises(e2b.SandboxException, match="there is no volume"):
        e2b.Sandbox.create(volume_mounts={"/mnt/data": unique()})
