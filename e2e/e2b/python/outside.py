"""What a sandbox sees of e2e/world, and what its owner sees of that."""

import json

from flavours import eventually

SERVER, OTHER, BOTH = "203.0.113.10", "203.0.113.11", "203.0.113.0/24"
ALL = "0.0.0.0/0"


def reached(sb, *hosts):
    """Returns those of the hosts that answer."""
    script = f"for h in {' '.join(hosts)}; do curl -sf -m 60 -o /dev/null http://$h/ && echo $h; done; true"
    return sb.commands.run(script).stdout.split()


def given(sb, host="api.test", curl="", scheme="https"):
    """Returns the Authorization header as the host hands it back, which is scrubbed of secrets."""
    said = sb.commands.run(f"curl -sS -m 60 {curl} {scheme}://{host}/reflect").stdout
    assert said.startswith("given "), said
    return said.removeprefix("given ").split(" encoded ")[0]


def authorize(value, host="api.test", header="Authorization"):
    return {host: [{"transform": {"headers": {header: value}}}]}


def connections(call, sb, verdict):
    """Waits for one."""
    request = {"sandbox_id": sb.sandbox_id, "verdict": verdict}
    return eventually(lambda: call("NetworkService/ListConnections", **request).get("connections"))


def trail(project, action):
    """Returns the project's records as text, once one of that action is among them."""
    search = lambda **where: project.call("AuditService/SearchAudit", filter=where, page_size=100)  # noqa: E731
    eventually(lambda: search(project=project.name, action=action).get("entries"))
    return json.dumps([json.loads(e["record"]) for e in search(project=project.name)["entries"]])
