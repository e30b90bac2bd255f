"""Prints an image's bill of materials, in CycloneDX 1.6. scripts/images runs it: image_sbom.py ARCHIVE DEBIAN_ROOT"""

import email
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any
from urllib.parse import quote

from sbom import Component, digest_of, go_modules, web_libraries

STATUS = "var/lib/dpkg/status"


def package(name: str, version: str) -> Component:
    name = name.partition(":")[0]
    purl = f"pkg:deb/debian/{quote(name)}@{quote(version, safe=':')}?distro=debian-12"
    return {"type": "library", "bom-ref": purl, "name": name, "version": version, "purl": purl}


def installed(status: IO[bytes]) -> list[Component]:
    entries = map(email.message_from_bytes, status.read().strip().split(b"\n\n"))
    return [package(entry["Package"], entry["Version"]) for entry in entries]


def opened(archive: tarfile.TarFile, member: str | tarfile.TarInfo) -> IO[bytes]:
    if (file := archive.extractfile(member)) is None:
        raise SystemExit(f"{member} is not a file")
    return file


def blob(archive: tarfile.TarFile, descriptor: dict[str, Any]) -> IO[bytes]:
    return opened(archive, "blobs/" + descriptor["digest"].replace(":", "/"))


def program(path: PurePosixPath, content: IO[bytes]) -> tuple[Component, list[Component]]:
    """One that isn't Go's, such as the operator's Firecracker, has only its digest."""
    with tempfile.NamedTemporaryFile() as copy:
        shutil.copyfileobj(content, copy)
        copy.flush()
        is_go = subprocess.run(["go", "version", copy.name], capture_output=True).stdout  # noqa: S603, S607
        parts = list(go_modules(Path(copy.name), with_main=path.name == "runsc")) if is_go else []
        product = {"type": "application", "bom-ref": f"/{path}", "name": f"/{path}"} | digest_of(Path(copy.name))
    return product, parts + (list(web_libraries()) if path.name == "hutch" else [])


def products(layer: tarfile.TarFile) -> Iterator[tuple[Component, list[Component]]]:
    for member in layer:
        path = PurePosixPath(member.name)
        if str(path) == STATUS:
            yield {"type": "operating-system", "bom-ref": "debian", "name": "debian"}, installed(opened(layer, member))
        elif member.isfile() and path.is_relative_to("usr/local/bin"):
            yield program(path, opened(layer, member))
        elif path.name.endswith(".packages.txt"):
            name = "template/" + path.name.removesuffix(".packages.txt")
            lines = opened(layer, member).read().decode().splitlines()
            yield {"type": "data", "bom-ref": name, "name": name}, [package(*line.split()) for line in lines]


def bill(archive: tarfile.TarFile, root: Path) -> dict[str, Any]:
    (listed,) = json.load(opened(archive, "index.json"))["manifests"]
    manifest = json.load(blob(archive, listed))
    found = []
    for descriptor in manifest["layers"]:
        with tarfile.open(fileobj=blob(archive, descriptor), mode="r|gz", bufsize=1 << 16) as layer:
            found += products(layer)
    if not any(product["name"] == "debian" for product, _ in found):  # The replica's has one file of that root.
        with tarfile.open(root) as debian:
            found += [(p, []) for p in installed(opened(debian, "./" + STATUS)) if p["name"] == "ca-certificates"]

    title, version = (listed["annotations"][f"org.opencontainers.image.{key}"] for key in ("title", "ref.name"))
    purl = f"pkg:oci/{title}@{quote(listed['digest'])}"
    components = {c["bom-ref"]: c for product, parts in found for c in (product, *parts)}
    graph = {purl: [product for product, _ in found]} | {product["bom-ref"]: parts for product, parts in found}
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "timestamp": json.load(blob(archive, manifest["config"]))["created"],
            "component": {"type": "container", "bom-ref": purl, "name": title, "version": version, "purl": purl},
        },
        "components": [components[ref] for ref in sorted(components)],
        "dependencies": [{"ref": ref, "dependsOn": sorted({c["bom-ref"] for c in of})} for ref, of in graph.items()],
        # Of a template, only Debian's packages are known, and not what pip or npm added.
        "compositions": [{"aggregate": "incomplete", "dependencies": [r for r in graph if r.startswith("template/")]}],
    }
    return document | {"serialNumber": uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(document)).urn}


if __name__ == "__main__":
    with tarfile.open(sys.argv[1]) as image:
        print(json.dumps(bill(image, Path(sys.argv[2])), indent=1))
