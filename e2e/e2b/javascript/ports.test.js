import assert from "node:assert/strict";
import { test } from "node:test";
import { e2b, needsNewest, open, Sandbox } from "./clients.js";
import { serve, visit } from "./visitor.js";

test("a port is public until its sandbox ends", async (t) => {
  const sb = await open(t);
  const refusal = async () => {
    const [status, { code, message, sandboxId, port }] = await visit(sb, 3000);
    assert.deepEqual([status, code, sandboxId, port], [502, 502, sb.sandboxId, 3000]);
    return message;
  };
  assert.equal(sb.getHost(3000), `3000-${sb.sandboxId}.${process.env.E2B_DOMAIN}`);
  assert.equal(await refusal(), "The sandbox is running but port is not open");
  await serve(sb, 3000);
  const [status, seen] = await visit(sb, 3000);
  assert.deepEqual([status, seen.headers.host], [200, sb.getHost(3000)]);
  await sb.kill();
  assert.equal(await refusal(), "The sandbox was not found");
});

test("the traffic token, and a masked host", async (t) => {
  const sb = await open(t, { network: { allowPublicTraffic: false, maskRequestHost: "localhost:${PORT}" } });
  await serve(sb, 3000);
  assert.equal((await visit(sb, 3000))[0], 403);
  assert.equal((await visit(sb, 3000, "wrong"))[0], 403);
  const [, { headers }] = await visit(sb, 3000, sb.trafficAccessToken);
  assert.deepEqual([headers.host, headers["e2b-traffic-access-token"]], ["localhost:3000", undefined]);
  assert.equal((await Sandbox.connect(sb.sandboxId)).trafficAccessToken, sb.trafficAccessToken);
  const { network } = await sb.getInfo();
  assert.deepEqual([network.allowPublicTraffic, network.maskRequestHost], [false, "localhost:${PORT}"]);
});

test("httpsPorts", needsNewest, async (t) => {
  const sb = await open(t, { network: { httpsPorts: [3001] } });
  await serve(sb, "tls:3001");
  assert.equal((await visit(sb, 3001))[0], 200);
  assert.deepEqual((await sb.getInfo()).network.httpsPorts, [3001]);
  await assert.rejects(
    Sandbox.create({ network: { httpsPorts: [49983] } }),
    (e) => e instanceof e2b.SandboxError && /httpsPorts/.test(e.message),
  );
});
