import assert from "node:assert/strict";
import { test } from "node:test";
import { e2b, open, Sandbox } from "./clients.js";
import { newProject } from "./native.js";

const { ALL_TRAFFIC, Secret } = e2b;
// Addresses in e2e/world.
const [server, other] = ["203.0.113.10", "203.0.113.11"];

async function reached(sb, ...hosts) {
  const { stdout } = await sb.commands.run(`for h in ${hosts.join(" ")}; do curl -sf -m 60 -o /dev/null http://$h/ && echo $h; done; true`);
  return stdout.split("\n").filter(Boolean);
}

/** Returns the Authorization header as the host hands it back, which is scrubbed of secrets. */
const given = async (sb) => (await sb.commands.run("curl -sS -m 60 https://api.test/reflect")).stdout.match(/^given (.*) encoded /)[1];
const authorize = (Authorization) => ({ "api.test": [{ transform: { headers: { Authorization } } }] });

test("an allow entry wins, and an update replaces all", async (t) => {
  const sb = await open(t, { network: { allowOut: ["*.wild.test", other], denyOut: ({ allTraffic }) => [allTraffic] } });
  const hosts = ["a.wild.test", server, other];
  assert.deepEqual(await reached(sb, ...hosts), ["a.wild.test", other]);
  const { network } = await sb.getInfo();
  assert.deepEqual([network.allowOut, network.denyOut], [["*.wild.test", other], [ALL_TRAFFIC]]);
  await sb.updateNetwork({ allowOut: [other], denyOut: ["203.0.113.0/24"] });
  assert.deepEqual(await reached(sb, ...hosts), [other]);
  await Sandbox.updateNetwork(sb.sandboxId, { allowInternetAccess: false });
  assert.deepEqual(await reached(sb, ...hosts), []);
  await sb.updateNetwork({ rules: authorize("literal") });
  assert.deepEqual([await reached(sb, ...hosts), await given(sb)], [hosts, "literal"]);
  assert.deepEqual((await sb.getInfo()).network.rules, authorize("literal"));

  await assert.rejects(sb.updateNetwork({ denyOut: ["api.test"] }), /invalid denied CIDR/);
  await assert.rejects(Sandbox.create({ network: { egressProxy: { address: "proxy.test:1080" } } }), /egressProxy/);
  await sb.kill();
  await assert.rejects(sb.updateNetwork({}), e2b.SandboxNotFoundError);
});

test("a secret is created, sent by a rule, updated, listed and destroyed", async (t) => {
  const { key } = await newProject();
  const made = await Secret.create("OpenAI-API-Key", "the first value, which is long", { metadata: { team: "a" }, ...key });
  assert.deepEqual([made.name, made.version, made.metadata], ["openai-api-key", 1, { team: "a" }]);
  assert(made.secretId.startsWith("sec_") && made.createdAt <= new Date());
  await assert.rejects(Secret.create(made.name, "v", key), e2b.SecretError);
  assert.deepEqual(Secret.iamToken({ audience: "a", tokenType: "JWT-SVID" }), { audience: "a", tokenType: "JWT-SVID" });

  const sb = await open(t, { network: { rules: authorize(`Bearer ${Secret.fill(made.name)}`) }, ...key });
  assert.equal(await given(sb), `Bearer ${"*".repeat(30)}`);
  assert.equal((await Secret.update(made.secretId, "the next value, shorter", key)).version, 2);
  assert.equal(await given(sb), `Bearer ${"*".repeat(23)}`);
  assert.deepEqual((await Secret.getInfo(made.name, key)).metadata, { team: "a" });

  await Secret.create("second", "v", key);
  const [pages, names] = [Secret.list({ limit: 1, ...key }), []];
  while (pages.hasNext) names.push((await pages.nextItems()).map((s) => s.name));
  assert.deepEqual(names, [["second"], [made.name]]);

  assert.deepEqual([await Secret.exists(made.name, key), await Secret.destroy(made.name, key), await given(sb)], [true, true, ""]);
  assert.deepEqual([await Secret.exists(made.name, key), await Secret.destroy(made.name, key)], [false, false]);
  await assert.rejects(Secret.getInfo(made.secretId, key), e2b.SecretNotFoundError);
  await assert.rejects(Secret.update(made.name, "v", key), e2b.SecretNotFoundError);
});
