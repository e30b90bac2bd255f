import io
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import e2b
import pytest
from flavours import NEWEST, needs_newest


def test_contents_come_back_in_every_form(e2b, sb):
    written = sb.files.write("a/b.txt", "héllo")
    assert (written.name, written.path, written.type) == ("b.txt", "/home/user/a/b.txt", e2b.FileType.FILE)
    assert sb.files.read("~/a/b.txt") == sb.files.read("/home/user/a/../a/b.txt") == "héllo"
    for data in random.Random(1).randbytes(300_000), b"":
        for options in {}, {"use_octet_stream": True}, {"gzip": True}:
            sb.files.write("data", data, **options)
            assert sb.files.read("data", format="bytes", gzip="gzip" in options) == data
        sb.files.write("streamed", io.BytesIO(data))
        assert b"".join(sb.files.read("streamed", format="stream")) == data

    with pytest.raises(e2b.FileNotFoundException):
        sb.files.read("absent")
    for call in (
        sb.files.read,
        lambda path: sb.files.write(path, "x"),
        lambda path: sb.files.write(path + "/b.txt/c", "x"),
    ):
        with pytest.raises(e2b.InvalidArgumentException):
            call("a")


def test_many_files_are_written_at_once(sb):
    paths = ["one", "deep/er/two", "/srv/three", "ü ;&=+\\.txt"]
    for options in {}, {"gzip": True}:
        written = sb.files.write_files([{"path": p, "data": p + str(options)} for p in paths], **options)
        assert [w.path for w in written] == [p if p[0] == "/" else "/home/user/" + p for p in paths]
        assert [sb.files.read(p) for p in paths] == [p + str(options) for p in paths]


def test_the_user_owns_files_and_gives_the_home_but_limits_nothing(e2b, sb):
    sb.files.write("/opt/new/file", "x")
    assert sb.files.write("secret", "root's", user="root").path == "/root/secret"
    assert sb.files.make_dir("/made/deep")
    sb.files.rename("/opt/new/file", "/moved/file")
    owners = sb.commands.run("sudo stat -c %U:%G /opt /opt/new /made /made/deep /moved /moved/file /root/secret")
    assert owners.stdout.split() == ["root:root", *["user:user"] * 5, "root:root"]
    assert sb.files.read("/root/secret") == "root's"
    for call in sb.files.read, sb.files.list:
        with pytest.raises(e2b.AuthenticationException):
            call("/tmp", user="nobody-at-all")

    sb.commands.run("printf x >tool && chmod 4750 tool")
    sb.files.write("/home/user/tool", "y", user="root")
    assert sb.commands.run("stat -c %U:%a tool").stdout == "root:750\n"


def test_entries_are_described(e2b, sb):
    sb.files.write("d/file", "four")
    sb.commands.run("cd d; ln -s file link; ln -s . here; ln -s gone dangling; ln -s /proc/self/exe agent")
    file, directory = sb.files.get_info("d/file"), sb.files.get_info("d")
    assert (file.name, file.path, file.type, file.size) == ("file", "/home/user/d/file", e2b.FileType.FILE, 4)
    assert (file.mode, file.permissions, file.owner, file.group) == (0o644, "-rw-r--r--", "user", "user")
    assert (file.symlink_target, file.metadata) == (None, None)
    assert abs(file.modified_time.replace(tzinfo=UTC) - datetime.now(UTC)) < timedelta(hours=1)
    assert (directory.type, directory.mode, directory.permissions) == (e2b.FileType.DIR, 0o755, "drwxr-xr-x")

    links = {entry.name: entry for entry in sb.files.list("d") if entry.symlink_target}
    assert {name: link.symlink_target for name, link in links.items()} == {
        "link": file.path,
        "here": directory.path,
        "dangling": "gone",
        "agent": "/proc/self/exe",
    }
    assert links["dangling"].type == e2b.FileType.SYMLINK
    if NEWEST:
        assert (links["here"].type, links["here"].symlink_target_type) == (e2b.FileType.SYMLINK, e2b.FileType.DIR)
    else:
        assert links["link"].type == e2b.FileType.FILE

    sb.commands.run("sudo chown 4321:4322 d/file")
    assert (sb.files.get_info("d/link").owner, sb.files.get_info("d/file").group) == ("user", "4322")
    with pytest.raises(e2b.FileNotFoundException):
        sb.files.get_info("absent")


def test_directories_are_made_listed_moved_and_removed(e2b, sb):
    assert [sb.files.make_dir("t/b/c/d"), sb.files.make_dir("t/b")] == [True, False]
    sb.files.write_files([{"path": p, "data": ""} for p in ("t/z", "t/a", "t/b/f")])
    sb.commands.run("ln -s b t/l")

    def listed(path, **options):
        return [entry.path.removeprefix("/home/user/t/") for entry in sb.files.list(path, **options)]

    assert listed("t") == listed("t", depth=None) == ["a", "b", "l", "z"]
    assert listed("t", depth=2) == ["a", "b", "b/c", "b/f", "l", "z"]
    assert listed("t/l", depth=9) == ["l/c", "l/c/d", "l/f"]
    assert listed("t/b/c/d") == []
    assert {"/proc", "/etc/passwd"} <= set(listed("/", depth=2))
    for call in sb.files.list, sb.files.make_dir:
        with pytest.raises(e2b.InvalidArgumentException, match="not a directory"):
            call("t/a")
    for call in sb.files.list, lambda path: sb.files.rename(path, "other"):
        with pytest.raises(e2b.FileNotFoundException):
            call("absent")

    moved = sb.files.rename("t/b", "u/v")
    assert (moved.name, moved.path, moved.type) == ("v", "/home/user/u/v", e2b.FileType.DIR)
    assert [sb.files.exists(p) for p in ("u/v/f", "t/b", "t/a/below")] == [True, False, False]
    for _ in range(2):
        sb.files.remove("u")
        assert not sb.files.exists("u")


def test_metadata_is_kept_as_extended_attributes(e2b, sb):
    kept = {"author": "Ann B", "empty": ""}
    for options in {}, {"gzip": True}:
        assert sb.files.write("m/a", "x", metadata={"AUTHOR": "Ann B", "empty": ""}, **options).metadata == kept
    assert sb.files.rename("m/a", "m/b").metadata == sb.files.list("m")[0].metadata == kept
    script = "import os; os.setxattr('m/b', 'user.e2b.own', b'1'); os.setxattr('m/b', 'user.other', b'2')"
    sb.commands.run(f'python3 -c "{script}"')
    assert sb.files.get_info("m/b").metadata == kept | {"own": "1"}

    both = sb.files.write_files([{"path": p, "data": "y"} for p in ("m/b", "m/c")], metadata={"k" * 246: "v" * 3000})
    assert [w.metadata for w in both] == [{"k" * 246: "v" * 3000}] * 2
    for metadata in {"k" * 247: "v"}, {"k": "v" * 4087}:
        with pytest.raises(e2b.InvalidArgumentException, match=r"246|4096"):
            sb.files.write("m/b", "z", metadata=metadata)
    assert sb.files.read("m/b") == "y"
    sb.files.write("m/b", "z")
    assert sb.files.get_info("m/b").metadata is None


def test_calls_to_a_killed_sandbox_fail_as_such(e2b, sb):
    sb.kill()
    for call in sb.files.read, sb.files.exists, sb.files.remove, lambda path: sb.files.write(path, "x"):
        with pytest.raises(e2b.TimeoutException, match="not found"):
            call("a")


@needs_newest
def test_roots_rights_go_only_as_far_as_policy(project):
    with e2b.Sandbox.create(**project.key) as sb:
        sb.files.write("/etc/mine", "x")
        for strictness in "tier: blocked", "tier: approval_required", "rate: {max: 5, window: 1m, then: blocked}":
            project.policy(f"{{name: no-root, action: files.*, when: 'user == \"root\"', {strictness}}}")
            assert sb.files.write("home", "x").path == "/home/user/home"
            for call in lambda: sb.files.write("/etc/other", "x"), lambda: sb.files.list("/root"):
                with pytest.raises(e2b.SandboxException, match="no-root"):
                    call()


@needs_newest
def test_policy_judges_each_file_of_an_upload(project):
    files = [{"path": "a.txt", "data": "a"}, {"path": "b.pem", "data": "b"}]
    with e2b.Sandbox.create(**project.key) as sb:
        sb.files.write_files(files)
        sb.commands.run("rm a.txt b.pem")
        project.policy("{name: no-keys, action: files.write, when: 'path.endsWith(\".pem\")', tier: blocked}")
        for call in lambda: sb.files.write_files(files), lambda: sb.files.rename("a.txt", "b.pem"):
            with pytest.raises(e2b.SandboxException, match="no-keys"):
                call()
        assert [sb.files.exists(file["path"]) for file in files] == [True, False]


@needs_newest
def test_an_upload_waits_for_its_approval(project):
    with e2b.Sandbox.create(**project.key) as sb, ThreadPoolExecutor() as threads:
        project.policy("{name: ask, action: files.write, tier: approval_required}")
        writing = threads.submit(sb.files.write, "/etc/motd", "good morning", gzip=True)
        shown = project.decide("approve")
        assert "good morning" in str(shown)
        assert "as_root" in str(shown)
        assert sb.files.read(writing.result().path) == "good morning"
