"""Prints the chart's bill of materials, which is its images. scripts/release-assemble runs it: CHART IMAGE_SBOM..."""

import json
import sys
import uuid
from pathlib import Path
from typing import Any

from sbom import digest_of


def bill(chart: Path, of_images: list[dict[str, Any]]) -> dict[str, Any]:
    images = []
    for other in of_images:
        link = {"type": "bom", "url": other["serialNumber"].replace("urn:uuid:", "urn:cdx:") + "/1"}
        images.append(other["metadata"]["component"] | {"externalReferences": [link]})
    itself = {"type": "application", "bom-ref": "chart", "name": "hutch-chart", "version": images[0]["version"]}
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {"timestamp": of_images[0]["metadata"]["timestamp"], "component": itself | digest_of(chart)},
        "components": images,
        "dependencies": [{"ref": "chart", "dependsOn": [image["bom-ref"] for image in images]}],
    }
    return document | {"serialNumber": uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(document)).urn}


if __name__ == "__main__":
    print(json.dumps(bill(Path(sys.argv[1]), [json.loads(Path(path).read_text()) for path in sys.argv[2:]]), indent=1))
