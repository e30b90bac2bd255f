import assert from "node:assert/strict";
import { test } from "node:test";
import { e2b, open } from "./clients.js";
import { newProject } from "./native.js";

test("a command runs as user, at home", async (t) => {
  const sb = await open(t, (await newProject()).key);
  const { stdout, stderr, exitCode } = await sb.commands.run("whoami; pwd; sudo whoami >&2");
  assert.deepEqual([stdout, stderr, exitCode], ["user\n/home/user\n", "root\n", 0]);
  await assert.rejects(sb.commands.run("exit 3"), (e) => e instanceof e2b.CommandExitError && e.exitCode === 3);
});
