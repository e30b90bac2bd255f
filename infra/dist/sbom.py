"""Prints the packages' bill of materials, in CycloneDX 1.6. scripts/dist runs it: sbom.py VERSION WHEEL BINARY..."""

import email
import hashlib
import json
import os
import subprocess
import sys
import uuid
import zipfile
from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import Path
from typing import Any
from urllib.parse import quote

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

REPO = Path(__file__).parents[2]
Component = dict[str, Any]


def go(*arguments: str | Path) -> str:
    return subprocess.check_output(["go", *arguments], text=True)  # noqa: S603, S607


def has_console(binary: Path) -> bool:
    return "_linux_" in binary.parent.name and binary.name == "hutch"


def digest_of(file: Path) -> Component:
    return {"hashes": [{"alg": "SHA-256", "content": hashlib.sha256(file.read_bytes()).hexdigest()}]}


def library(kind: str, name: str, version: str = "") -> Component:
    purl = f"pkg:{kind}/{quote(name)}" + (f"@{quote(version)}" if version else "")
    return {"type": "library", "bom-ref": purl, "name": name, "purl": purl} | ({"version": version} if version else {})


def required(kind: str, name: str, versions: str, optional: bool) -> Component:
    """An SDK's dependency. It has no version, as the user's installer chooses one."""
    properties = [{"name": "hutch:requires", "value": versions or "*"}]
    return library(kind, name) | {"scope": "optional" if optional else "required", "properties": properties}


def go_modules(binary: Path, with_main: bool = False) -> Iterator[Component]:
    """Those that were linked, as the binary itself lists them."""
    info = json.loads(go("version", "-m", "-json", binary))
    yield library("golang", "stdlib", info["GoVersion"].split()[0].removeprefix("go"))
    for module in info.get("Deps", []) + ([info["Main"]] if with_main and "Main" in info else []):
        module = module.get("Replace") or module
        yield library("golang", module["Path"], module["Version"])


def web_libraries() -> Iterator[Component]:
    for line in (REPO / "web/libraries.txt").read_text().splitlines():
        if line and not line.startswith("#"):
            package, digest, *_ = line.split()
            yield library("npm", *package.rsplit("@", 1)) | {"hashes": [{"alg": "SHA-256", "content": digest}]}


def python_dependencies(wheel: Path) -> Iterator[Component]:
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith(".dist-info/METADATA"))
        metadata = email.message_from_bytes(archive.read(name))
    for need in map(Requirement, metadata.get_all("Requires-Dist", [])):
        yield required("pypi", canonicalize_name(need.name), str(need.specifier), "extra" in str(need.marker))


def npm_dependencies() -> Iterator[Component]:
    package = json.loads((REPO / "sdk/typescript/package.json").read_text())
    for section in ("dependencies", "optionalDependencies", "peerDependencies"):
        for name, versions in package.get(section, {}).items():
            yield required("npm", name, versions, section != "dependencies")


def bill(version: str, wheel: Path, binaries: list[Path]) -> dict[str, Any]:
    sdks = [
        (library("pypi", "hutch", version) | digest_of(wheel), list(python_dependencies(wheel))),
        (library("npm", "hutch", version), list(npm_dependencies())),
    ]
    products = list(sdks)
    for binary in binaries:
        ref = f"{binary.parent.name}/{binary.name}"
        parts = list(go_modules(binary))
        if has_console(binary):
            parts += web_libraries()
        program = {"type": "application", "bom-ref": ref, "name": ref, "version": version}
        products.append((program | digest_of(binary), parts))

    components = {c["bom-ref"]: c for product, parts in products for c in (product, *parts)}
    graph = {"hutch": [product for product, _ in products]} | {product["bom-ref"]: parts for product, parts in products}
    time = datetime.fromtimestamp(int(os.environ["SOURCE_DATE_EPOCH"]), timezone.utc)
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "timestamp": time.isoformat(),
            "component": {"type": "application", "bom-ref": "hutch", "name": "hutch", "version": version},
        },
        "components": [components[ref] for ref in sorted(components)],
        "dependencies": [{"ref": ref, "dependsOn": sorted({c["bom-ref"] for c in of})} for ref, of in graph.items()],
        # What the SDKs' dependencies need in their turn is not known until they are installed.
        "compositions": [{"aggregate": "incomplete", "dependencies": [sdk["bom-ref"] for sdk, of in sdks if of]}],
    }
    return document | {"serialNumber": uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(document)).urn}


if __name__ == "__main__":
    print(json.dumps(bill(sys.argv[1], Path(sys.argv[2]), [Path(path) for path in sys.argv[3:]]), indent=1))
