"""Two real registries, with a small image: one that stands in for Docker Hub, and one that wants a password."""

import hashlib
import io
import json
import platform
import subprocess
import tarfile
import tempfile
import time
from base64 import b64encode
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

HUB, PRIVATE = "127.0.0.1:5901", "127.0.0.1:5902"
FLAGS = ["--registry-mirror", f"docker.io=http://{HUB}"]
ON_HUB = "debian:stable ubuntu:latest fedora:44 alpine:3.24 archlinux:latest python:3 node:lts busybox:latest"
PROGRAMS = "sh cat echo env find grep id ln ls mkdir mv rm sleep sort stat touch whoami"
# The passwords are "sesame", and "{}" as a service account's key.
USERS = """\
user:$2b$04$Xqls4nClv2vk82UbAm4Ax.Z/vDiUbrGpso5/o1ABxXgHjJI37odpa
_json_key:$2b$04$kMMYAiF3Afaq6IrEAYaSSOyMq5d7gYkSlV/DpCD1uhJd99qqkSBRu
"""
# It lists what it is asked for, as the world has no mirror of a system's packages.
INSTALLER = '#!/bin/sh\necho "$@" >>/installed\n'


def layer():
    files = {
        "bin/busybox": Path("/bin/busybox").read_bytes(),
        "etc/passwd": b"root:x:0:0::/root:/bin/sh\ntaken:x:1000:1000::/:/bin/sh\n",
        "etc/group": b"root:x:0:\ntaken:x:1000:\n",
        "root/.profile": b"",
        "bin/apt-get": INSTALLER.encode(),
        "bin/bun": INSTALLER.encode(),
    }
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(data), 0o755
            archive.addfile(entry, io.BytesIO(data))
        for name in PROGRAMS.split():
            entry = tarfile.TarInfo(f"bin/{name}")
            entry.type, entry.linkname = tarfile.SYMTYPE, "busybox"
            archive.addfile(entry)
    return out.getvalue()


def ask(url, method="GET", data=None, kind="application/octet-stream"):
    headers = {"Authorization": "Basic " + b64encode(b"user:sesame").decode(), "Content-Type": kind}
    with build_opener(ProxyHandler({})).open(Request(url, data, headers, method=method)) as answer:
        return answer.headers


def push(address, image, files):
    name, tag = image.split(":")

    def blob(kind, data):
        digest = "sha256:" + hashlib.sha256(data).hexdigest()
        place = ask(f"http://{address}/v2/{name}/blobs/uploads/", "POST")["Location"]
        ask(f"{place}&digest={digest}", "PUT", data)
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": digest, "size": len(data)}

    layers = [blob("layer.v1.tar", files)]
    config = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "config": {"Env": [f"IMAGE={image}"], "WorkingDir": "/root"},
        "rootfs": {"type": "layers", "diff_ids": [layers[0]["digest"]]},
    }
    kind = "application/vnd.oci.image.manifest.v1+json"
    manifest = {"schemaVersion": 2, "mediaType": kind, "layers": layers}
    manifest["config"] = blob("config.v1+json", json.dumps(config).encode())
    ask(f"http://{address}/v2/{name}/manifests/{tag}", "PUT", json.dumps(manifest).encode(), kind)


@contextmanager
def serving(address, users):
    with tempfile.TemporaryDirectory(prefix="hutch-registry-", dir="/var/tmp") as directory:
        config = {
            "version": 0.1,
            "log": {"level": "error", "accesslog": {"disabled": True}},
            "http": {"addr": address},
            "storage": {"filesystem": {"rootdirectory": directory}},
        }
        if users:
            Path(directory, "users").write_text(users)
            config["auth"] = {"htpasswd": {"realm": "test", "path": f"{directory}/users"}}
        Path(directory, "config.yml").write_text(json.dumps(config))
        command = ["docker-registry", "serve", f"{directory}/config.yml"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
            try:
                while not answers(address):
                    assert server.poll() is None, "the registry has ended"
                    time.sleep(0.02)
                yield
            finally:
                server.kill()


def answers(address):
    try:
        return bool(ask(f"http://{address}/v2/"))
    except OSError:
        return False


@contextmanager
def registries():
    """Gives the flags that have a Hutch use the first."""
    with ExitStack() as stack:
        stack.enter_context(serving(HUB, ""))
        stack.enter_context(serving(PRIVATE, USERS))
        files = layer()
        for image in [*(f"library/{name}" for name in ON_HUB.split()), "oven/bun:latest"]:
            push(HUB, image, files)
        push(PRIVATE, "private:latest", files)
        yield FLAGS
