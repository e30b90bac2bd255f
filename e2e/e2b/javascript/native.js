// Hutch's own API, as the org's owner uses it beside an E2B program.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";

/** Calls "Service/Method", by default as the owner. */
export async function call(procedure, request = {}, token = process.env.HUTCH_TEST_TOKEN) {
  const answer = await fetch(`${process.env.HUTCH_URL}/hutch.v1.${procedure}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
    body: JSON.stringify(request),
  });
  const text = await answer.text();
  assert(answer.ok, text);
  return JSON.parse(text);
}

/** Makes a project of the test's own. Pass `...project.key` to a client's calls. */
export async function newProject() {
  const name = `p${randomBytes(6).toString("hex")}`;
  await call("OrgService/CreateProject", { name });
  const make = async (kind, like) => {
    const { permissions } = await call("CredentialService/WhoAmI", {}, like);
    const scopes = permissions.filter((scope) => !["org.read", "operate"].includes(scope));
    return (await call("CredentialService/CreateCredential", { kind, name: kind, project: name, scopes })).secret;
  };
  const [token, key] = [await make("token"), await make("key", process.env.HUTCH_API_KEY)];
  const within = (procedure, request) => call(procedure, request, token);
  return {
    name,
    key: { apiKey: key.replace("hutch_live_", "e2b_") },
    call: within,
    /** Each rule is a YAML mapping on one line. */
    policy: (...rules) =>
      within("PolicyService/ApplyPolicy", {
        level: "project",
        source: `version: 1\nrules:\n${rules.map((rule) => `  - ${rule}\n`).join("")}`,
      }),
  };
}
