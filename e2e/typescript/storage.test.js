import assert from "node:assert/strict";
import { test } from "node:test";
import { Sandbox, Snapshots, Volumes, Workspaces } from "hutch";
import { has, refused, sandbox, signUp } from "./helpers.js";

const { agent, warnings } = await signUp();
const names = async (pages) => (await pages.toArray()).map((item) => item.name);

test("checkpoints, and a restore of what is not lost", async (t) => {
  const sb = await sandbox(t, { ...agent, checkpoint: 3600 });
  has(await sb.restore(), { state: "running", checkpoint: 3600, checkpointError: undefined, loss: undefined });
});

test("snapshots", async (t) => {
  const [sb, snapshots] = [await sandbox(t, agent), new Snapshots(agent)];
  await sb.files.write("a", "kept");
  const made = await sb.snapshot("clean", { memory: false });
  has(await snapshots.get("clean"), { id: made.id, sandboxId: sb.id, kept: "files", image: undefined });
  await sb.files.remove("a");
  assert.equal((await sb.rollBack("clean")).restored, "files");
  const copy = await sandbox(t, { ...agent, snapshot: "clean" });
  assert.deepEqual([await sb.files.readText("a"), await copy.files.readText("a")], ["kept", "kept"]);
  assert.deepEqual(await names(snapshots.list({ sandboxId: sb.id })), ["clean"]);
  await snapshots.delete("clean");
  await refused(snapshots.get("clean"), "snapshot_not_found");
});

test("volumes", async () => {
  const volumes = new Volumes(agent);
  has(await volumes.create("cache", { sizeMib: 64 }), { sizeMib: 64, writer: undefined, savedAt: undefined });
  const writer = await Sandbox.create({ ...agent, volumes: "cache" });
  await writer.files.write("/mnt/cache/a", "kept");
  assert.equal((await volumes.get("cache")).writer, writer.id);
  await writer.terminate();
  const mount = { volume: "cache", path: "/data", readOnly: true };
  const reader = await Sandbox.create({ ...agent, volumes: [mount] });
  assert.equal(await reader.files.readText("/data/a"), "kept");
  assert.deepEqual([(await reader.terminate()).volumes, await names(volumes.list())], [[mount], ["cache"]]);
  await volumes.delete("cache");
  assert.deepEqual(await names(volumes.list()), []);
});

test("workspaces", async () => {
  const workspaces = new Workspaces(agent);
  assert.equal((await workspaces.create("report")).head, undefined);
  // The tests' stand-in for this host has only acme/app.git.
  const sb = await Sandbox.create({
    ...agent,
    workspace: "report",
    output: { remote: "https://github.com/acme/missing.git" },
  });
  await sb.files.write("/workspace/d/draft", "one");
  const { revision: first, uploadedBytes } = await sb.commit({ message: "a draft" });
  assert.deepEqual([first.message, first.sizeBytes, typeof uploadedBytes], ["a draft", 3, "number"]);
  await sb.files.write("/workspace/d/draft", "second");
  assert.ok((await sb.terminate()).workspace.pushError);
  assert.match(warnings.at(-1), /committed, but not pushed/);

  const [change] = await workspaces.diff("report").toArray();
  assert.deepEqual([change.kind, change.before.size, change.after.size], ["modified", 3, 6]);
  has((await workspaces.files("report", "d", { revision: first.id }).toArray()).at(-1), { path: "d/draft", size: 3 });
  await workspaces.branch("other", "report", { revision: first.id });
  assert.deepEqual(
    [await workspaces.readText("report", "d/draft"), await workspaces.readText("other", "d/draft")],
    ["second", "one"],
  );
  const restored = await workspaces.restore("report", first.id);
  assert.deepEqual(
    [(await workspaces.get("report")).head, (await workspaces.revisions("report").toArray()).length],
    [restored.id, 3],
  );
  const push = await workspaces.push("report", { remote: "https://github.com/acme/app.git", branch: `ts/${first.id}` });
  assert.match(`${push.branch} ${push.commit}`, /^ts\/\w+ [0-9a-f]{40}$/);
  await workspaces.delete("other");
  assert.deepEqual(await names(workspaces.list()), ["report"]);
});
