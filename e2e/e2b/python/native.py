"""Hutch's own API, as the org's owner uses it beside an E2B program."""

import os
import secrets

import httpx
from flavours import eventually


def call(procedure, token=None, **request):
    """Calls "Service/Method", by default as the owner."""
    headers = {"Authorization": f"Bearer {token or os.environ['HUTCH_TEST_TOKEN']}"}
    answer = httpx.post(f"{os.environ['HUTCH_URL']}/hutch.v1.{procedure}", json=request, headers=headers, timeout=120)
    assert answer.is_success, answer.text
    return answer.json()


class Project:
    """Pass ``**project.key`` to a client's calls."""

    def __init__(self):
        self.name = "p" + secrets.token_hex(6)
        call("OrgService/CreateProject", name=self.name)
        scopes = [s for s in call("CredentialService/WhoAmI")["permissions"] if s not in ("org.read", "operate")]
        self.token = call(
            "CredentialService/CreateCredential", kind="token", name="t", project=self.name, scopes=scopes
        )["secret"]
        self.key_id, self.key = self.new_key()

    def call(self, procedure, **request):
        return call(procedure, self.token, **request)

    def new_key(self, scopes=None):
        scopes = scopes or call("CredentialService/WhoAmI", os.environ["HUTCH_API_KEY"])["permissions"]
        made = self.call(
            "CredentialService/CreateCredential", kind="key", name="k", scopes=[s for s in scopes if s != "org.read"]
        )
        return made["credential"]["id"], {"api_key": made["secret"].replace("hutch_live_", "e2b_")}

    def policy(self, *rules):
        """Each rule is a YAML mapping on one line."""
        source = "version: 1\nrules:\n" + "".join(f"  - {rule}\n" for rule in rules)
        self.call("PolicyService/ApplyPolicy", level="project", source=source if rules else "", remove=not rules)

    def decide(self, decision):
        """Waits for the project's one pending approval, and returns it."""
        [pending] = eventually(lambda: self.call("ApprovalService/ListApprovals", state="pending")["approvals"])
        whole = self.call("ApprovalService/GetApproval", id=pending["id"])
        self.call("ApprovalService/DecideApproval", id=pending["id"], decision=decision)
        return whole
