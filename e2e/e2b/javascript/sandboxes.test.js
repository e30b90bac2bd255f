import assert from "node:assert/strict";
import { test } from "node:test";
import { Sandbox, e2b, eventually, needsNewest, newest, open } from "./clients.js";
import { newProject } from "./native.js";

const secondsLeft = async (sb) => ((await sb.getInfo()).endAt - Date.now()) / 1000;
const state = async (sb) => (await sb.getInfo()).state;

async function ids(paginator) {
  const found = [];
  while (paginator.hasNext) found.push(...(await paginator.nextItems()).map((info) => info.sandboxId));
  return found;
}

test("a sandbox is described and killed", async () => {
  const sb = await Sandbox.create({ metadata: { a: "b" } });
  const { sandboxId, templateId, state, metadata, lifecycle } = await sb.getInfo();
  assert.deepEqual([sandboxId, templateId, state, metadata], [sb.sandboxId, "base", "running", { a: "b" }]);
  assert.deepEqual(lifecycle, { onTimeout: "kill", autoResume: false });
  assert.equal((await Sandbox.getFullInfo(sandboxId)).sandboxDomain, process.env.E2B_DOMAIN);
  assert.equal(await sb.isRunning(), true);
  assert.equal(await Sandbox.kill(sandboxId), true);
  assert.equal(await sb.isRunning(), false);
  for (const id of [sandboxId, "no-such-id"]) {
    assert.equal(await Sandbox.kill(id), false);
    for (const method of ["connect", "getInfo", "pause", "betaPause", "fork", "getMetrics"]) {
      await assert.rejects(Sandbox[method](id), e2b.SandboxNotFoundError, method);
    }
    await assert.rejects(Sandbox.setTimeout(id, 10_000), e2b.SandboxNotFoundError);
  }
});

test("a create is refused as clients expect", async (t) => {
  await assert.rejects(Sandbox.create({ apiKey: `e2b_${"0".repeat(64)}` }), e2b.AuthenticationError);
  await assert.rejects(Sandbox.create("no-such-template"), /404.*no-such-template/);
  await assert.rejects(Sandbox.create({ mcp: { duckduckgo: {} } }), /400.*option mcp/);
  const tokens = { a: e2b.Secret.iamToken({ audience: "b", tokenType: "JWT-SVID" }) };
  await assert.rejects(Sandbox.create({ iam: { tokens } }), /400.*option iam/);
  const project = await newProject();
  const sb = await open(t, project.key);
  assert.equal(sb.getMcpUrl(), `https://${sb.getHost(50005)}/mcp`);
  await assert.rejects(sb.getMcpToken(), e2b.FileNotFoundError);
  await project.call("QuotaService/SetCaps", { limits: { sandboxes: "1" } });
  await assert.rejects(Sandbox.create({ ...project.key, retries: 0 }), e2b.RateLimitError);
});

test("a connect only extends the timeout", async (t) => {
  const sb = await open(t);
  await Sandbox.connect(sb.sandboxId, { timeoutMs: 10_000 });
  assert((await secondsLeft(sb)) > 100);
  await sb.connect({ timeoutMs: 2_000_000 });
  assert((await secondsLeft(sb)) > 1000);
  await sb.setTimeout(1000);
  await eventually(async () => !(await sb.isRunning()));
});

test("a pause keeps processes, and only a connect ends it", async (t) => {
  const sb = await open(t);
  await (await sb.commands.run("sleep 1000", { background: true, timeoutMs: 0 })).disconnect();
  assert.deepEqual([await sb.pause(), await sb.betaPause(), await sb.isRunning()], [true, false, false]);
  await assert.rejects(sb.commands.list(), e2b.TimeoutError);
  assert.equal(await state(sb), "paused");
  assert.equal((await (await sb.connect()).commands.list()).length, 1);
  await sb.pause({ keepMemory: false });
  assert.deepEqual(await (await sb.connect()).commands.list(), []);
});

test("a timeout pauses, and a call resumes", async (t) => {
  const sb = await open(t, { timeoutMs: 1000, lifecycle: { onTimeout: "pause", autoResume: true } });
  await eventually(async () => (await state(sb)) === "paused");
  assert.equal((await sb.commands.run("echo awake")).stdout, "awake\n");
  assert.equal(await state(sb), "running");
});

test("a create can be repeated, and a resume can start afresh", needsNewest, async (t) => {
  const options = { idempotencyKey: crypto.randomUUID() };
  const sb = await open(t, options);
  assert.equal((await Sandbox.create(options)).sandboxId, sb.sandboxId);
  await (await sb.commands.run("sleep 1000", { background: true })).disconnect();
  await sb.pause();
  assert.deepEqual(await (await sb.connect({ onResume: "reboot" })).commands.list(), []);
});

test("forks have their parent's files", async (t) => {
  const sb = await open(t);
  await sb.commands.run("echo parent >note");
  const forks = await sb.fork({ count: 2, timeoutMs: 1_000_000 });
  assert.equal(new Set(forks.map((fork) => fork.sandboxId)).size, 2);
  for (const fork of forks) {
    assert.equal((await fork.commands.run("cat note")).stdout, "parent\n");
    assert((await secondsLeft(fork)) > 500);
    await fork.kill();
  }
});

test("lists filter and page", async (t) => {
  const { key } = await newProject();
  const awkward = { "a b%20=é": "c+d&e/%" };
  const made = [];
  for (const metadata of [awkward, { n: "2" }, awkward]) made.push(await open(t, { metadata, ...key }));
  const [one, two, three] = made.map((sb) => sb.sandboxId);
  await made[1].pause();
  const listed = (options) => ids(Sandbox.list({ ...options, ...key }));
  assert.deepEqual(await listed({ limit: 1 }), [three, two, one]);
  assert.deepEqual(await ids(new e2b.E2B(key).Sandbox.list({ query: { metadata: awkward } })), [three, one]);
  assert.deepEqual(await listed({ query: { state: ["paused"] } }), [two]);
  const page = Sandbox.list({ limit: 2, ...key });
  await page.nextItems();
  assert.deepEqual(await listed({ nextToken: page.nextToken }), [one]);
  if (newest) {
    const startedAfter = (await made[1].getInfo()).startedAt;
    assert.deepEqual(await listed({ order: "asc", limit: 1, query: { startedAfter, template: "base" } }), [two, three]);
  }
});

test("metrics", async (t) => {
  const sb = await open(t);
  const last = await eventually(async () => (await sb.getMetrics()).at(-1));
  assert.deepEqual([last.cpuCount, last.memTotal, last.diskTotal], [1, 2 ** 30, 2 ** 32]);
  assert(last.memUsed > 0);
  assert.deepEqual(await sb.getMetrics({ end: new Date(last.timestamp - 3_600_000) }), []);
});
