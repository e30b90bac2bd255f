"""The generated reference, as the server serves it: against independent validators, and the server's own answers."""

import copy
import io
import json
import re
import struct
import tarfile
from urllib.parse import urljoin

import httpx
import pytest
from hutch_dev import REPO
from jsonschema import Draft202012Validator, ValidationError
from openapi_spec_validator import OpenAPIV31SpecValidator


class Api:
    """Makes requests, and holds each and its answer against the document."""

    def __init__(self, http, document):
        self.http, self.paths, self.succeeded = http, document["paths"], set()
        self.components = copy.deepcopy(document["components"])
        # The document allows for a later version's fields. This version must have none that it leaves out.
        for schema in self.components["schemas"].values():
            schema["additionalProperties"] = False

    def check(self, schema, value):
        formats = Draft202012Validator.FORMAT_CHECKER
        Draft202012Validator(schema | {"components": self.components}, format_checker=formats).validate(value)

    def send(self, method, path, id="", **request):
        operation = self.paths[path][method]
        named = {parameter.get("name") for parameter in operation["parameters"]}
        assert set(request.get("params", {})) <= named
        answer = self.http.request(method, path.replace("{id}", id), **request)
        if answer.is_success:
            described = operation["responses"][str(answer.status_code)]
            self.succeeded.add(operation["operationId"])
        else:
            described = self.components["responses"]["Error"]
        if not answer.content:
            return answer
        media = described["content"][answer.headers["Content-Type"].split(";")[0]]
        if "schema" in media and "connect+" not in answer.headers["Content-Type"]:
            self.check(media["schema"], answer.json())
        return answer

    def call(self, name, **message):
        """Returns the answer or the error, or a stream's messages."""
        operation = self.paths["/hutch.v1." + name]["post"]
        ((media, described),) = operation["requestBody"]["content"].items()
        self.check(described["schema"], message)
        body, streams = json.dumps(message).encode(), media != "application/json"
        body = struct.pack(">BI", 0, len(body)) + body if streams else body
        answer = self.send("post", "/hutch.v1." + name, content=body, headers={"Content-Type": media})
        if not streams:
            return answer.json()
        messages, rest = [], answer.content
        while rest:
            flags, size = struct.unpack(">BI", rest[:5])
            message, rest = json.loads(rest[5 : 5 + size]), rest[5 + size :]
            if flags != 2:
                self.check(operation["responses"]["200"]["content"][media]["schema"], message)
                messages.append(message)
        assert flags == 2
        assert "error" not in message
        return messages


@pytest.fixture(scope="module")
def document(dev):
    return httpx.get(dev.url + "/openapi.json").raise_for_status().json()


@pytest.fixture
def api(dev, document):
    with httpx.Client(base_url=dev.url, headers={"Authorization": f"Bearer {dev.token}"}, timeout=60) as http:
        yield Api(http, document)


def test_the_document_is_valid_openapi(document):
    assert document == json.loads((REPO / "docs/reference/openapi.json").read_text())
    OpenAPIV31SpecValidator(document).validate()


def test_the_servers_answers_fit_the_document(api, dev):
    sandbox = api.call("SandboxService/CreateSandbox", timeoutSeconds=300, metadata={"a": "b"}, onTimeout="terminate")
    id = sandbox["id"]
    try:
        command = {"shell": "echo out; echo err >&2; exit 3"}
        assert api.call("ProcessService/Exec", sandboxId=id, command=command)["exit"]["code"] == 3
        assert api.call("ProcessService/StreamExec", sandboxId=id, command=command)[-1]["exit"]["code"] == 3
        file, tree = "/v1/sandboxes/{id}/file", "/v1/sandboxes/{id}/tree"
        assert api.send("put", file, id, params={"path": "d/f", "mode": "600"}, content=b"text").json()["size"] == "4"
        assert api.send("get", file, id, params={"path": "d/f"}).content == b"text"
        assert api.send("get", file, id, params={"path": "d/f"}, headers={"Range": "bytes=1-"}).content == b"ext"
        archive = api.send("get", tree, id, params={"path": "d"}).content
        assert tarfile.is_tarfile(io.BytesIO(archive))
        api.send("put", tree, id, params={"path": "copy"}, content=archive).raise_for_status()
        api.send("post", "/v1/uploads", content=archive).raise_for_status()
        api.send("get", "/v1/sandboxes/{id}/ssh/host-key", id).raise_for_status()
        api.send("get", "/v1/audit/export", params={"sandbox": id, "format": "csv"}).raise_for_status()
        api.send("get", "/v1/audit/export", params={"sandbox": id}).raise_for_status()
        api.send("get", "/v1/usage.csv", params={"group_by": ["day", "key"], "metadata": "a=b"}).raise_for_status()
        api.send("get", "/v1/usage/metrics").raise_for_status()
        api.send("get", "/healthz").raise_for_status()
        api.send("get", "/readyz").raise_for_status()
        assert api.call("PreviewService/Expose", sandboxId=id, port=3000, share="link")["url"]

        # Every call that only reads. Those that lack an argument give errors, which are held against it too.
        known = {"sandboxId": id, "path": "d", "template": "base", "org": dev.org, "orgId": dev.org}
        for path, operations in api.paths.items():
            if re.search(r"Service/(Get|List|Stat(?!e)|Search|Who|Inspect|Verify(?!Domain))", path):
                schema = operations["post"]["requestBody"]["content"]["application/json"]["schema"]
                fields = api.components["schemas"][schema["$ref"].split("/")[-1]]["properties"]
                api.call(path.removeprefix("/hutch.v1."), **{name: known[name] for name in known if name in fields})
        assert api.call("SandboxService/PauseSandbox", sandboxId=id)["pause"]
    finally:
        assert api.call("SandboxService/TerminateSandbox", sandboxId=id)["endedAt"]
    assert len(api.succeeded) > 55

    for wrong in ({"memoryMib": "many"}, {"createdAt": "today"}, {"unheardOf": 1}):
        with pytest.raises(ValidationError):
            api.check({"$ref": "#/components/schemas/Sandbox"}, sandbox | wrong)


def test_an_error_is_as_the_catalogue_has_it(api):
    answer = api.send("post", "/hutch.v1.SandboxService/GetSandbox", json={"sandboxId": "a" * 26})
    error = answer.json()
    row = f"| `{error['details'][0]['debug']['code']}` | {error['code']} | {answer.status_code} |"
    assert "sandbox_not_found" in row
    assert row in api.http.get("/docs/errors.md").text


def test_llms_txt_has_its_format_and_leads_to_every_page(dev):
    with httpx.Client(base_url=dev.url) as anyone:
        head, *sections = anyone.get("/llms.txt").raise_for_status().text.split("\n## ")
        assert re.fullmatch(r"# Hutch\n\n> .+\n\n[^#]*", head)
        entries = [line for section in sections for line in section.splitlines()[1:] if line]
        links = {re.fullmatch(r"- \[[^]]+]\(([^)]+)\)(: .+)?", entry)[1] for entry in entries}
        assert links >= {f"docs/{page.name}" for page in REPO.glob("docs/*.md")}
        onward = set()
        for link in links:
            text = anyone.get(urljoin("/llms.txt", link)).raise_for_status().text
            assert text[:60] == (REPO / link).read_text()[:60]
            onward |= {urljoin("/" + link, to) for to in re.findall(r"]\((?!http)([^)#]+)", text)}
        assert [path for path in onward if not anyone.get(path).is_success] == []
        for absent in ("/docs/absent.md", "/docs/reference", "/docs/..%2Fgo.mod"):
            assert anyone.get(absent).json()["details"][0]["debug"]["code"] == "route_not_found"


def test_links_in_and_to_the_generated_pages_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}

    for page in [*REPO.glob("docs/reference/*.md"), REPO / "docs/errors.md", REPO / "docs/api.md"]:
        for target, anchor in set(re.findall(r"]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text())):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
            assert not anchor or anchor in anchors(page.parent / target), f"{page.name} links to {target}#{anchor}"
