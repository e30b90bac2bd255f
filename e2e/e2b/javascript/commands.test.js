import assert from "node:assert/strict";
import { test } from "node:test";
import { e2b, eventually, needsNewest, newest, open } from "./clients.js";

const pids = async (sb) => (await sb.commands.list()).map((p) => p.pid);

test("a command runs as user, at home", async (t) => {
  const sb = await open(t, { envs: { A: "1", B: "2" } });
  const seen = [];
  const note = (text) => seen.push(text);
  const result = await sb.commands.run("echo $(whoami) $PWD $A $B; sudo whoami >&2", { envs: { B: "3" }, onStdout: note, onStderr: note });
  assert.deepEqual([result.stdout, result.stderr, result.exitCode], ["user /home/user 1 3\n", "root\n", 0]);
  assert.deepEqual(seen.sort(), ["root\n", "user /home/user 1 3\n"]);
  assert.equal((await sb.commands.run("whoami; pwd", { user: "root", cwd: "/tmp" })).stdout, "root\n/tmp\n");
});

test("each failure throws its error", async (t) => {
  const sb = await open(t);
  await assert.rejects(sb.commands.run("exit 3"), (e) => e instanceof e2b.CommandExitError && e.exitCode === 3);
  await assert.rejects(sb.commands.run("true", { cwd: "/nowhere" }), e2b.InvalidArgumentError);
  await assert.rejects(sb.commands.run("true", { user: "nobody-here" }), e2b.AuthenticationError);
  await assert.rejects(sb.commands.run("sleep 1000", { timeoutMs: 300.5 }), e2b.TimeoutError);
  await eventually(async () => (await pids(sb)).length === 0);
  await assert.rejects(sb.commands.connect(999999), e2b.NotFoundError);
  assert.equal(await sb.commands.kill(999999), false);

  const handle = await sb.commands.run("sleep 1000", { background: true });
  await sb.kill();
  await assert.rejects(handle.wait(), (e) => e instanceof e2b.TimeoutError && /was killed/.test(e.message));
  await assert.rejects(sb.commands.run("true"), newest ? e2b.SandboxNotRunningError : e2b.SandboxNotFoundError);
});

test("a background command is listed and killed", async (t) => {
  const sb = await open(t);
  const first = await sb.commands.run("sleep 1000", { background: true, envs: { A: "b" }, cwd: "/tmp" });
  assert.deepEqual(await sb.commands.list(), [{ pid: first.pid, cmd: "/bin/bash", args: ["-l", "-c", "sleep 1000"], envs: { A: "b" }, cwd: "/tmp" }]);
  assert.equal(await first.kill(), true);
  await assert.rejects(first.wait(), e2b.CommandExitError);
  assert.deepEqual([first.exitCode, first.error, first.stdout, first.stderr], [-1, "signal: killed", "", ""]);
  assert.equal(await sb.commands.kill(first.pid), false);
});

test("a command outlives its stream, and takes input", async (t) => {
  const sb = await open(t);
  const handle = await sb.commands.run("cat", { background: true, stdin: true });
  await handle.disconnect();
  const again = await sb.commands.connect(handle.pid);
  await sb.commands.sendStdin(handle.pid, "one ");
  await again.sendStdin(new TextEncoder().encode("two"));
  await again.closeStdin();
  assert.equal((await again.wait()).stdout, "one two");
  await assert.rejects(sb.commands.closeStdin(handle.pid), e2b.NotFoundError);
});

test("input streams", needsNewest, async (t) => {
  const sb = await open(t);
  let screen = "";
  const handle = await sb.commands.run("head -n 1", { background: true, stdin: true });
  const terminal = await sb.pty.create({ cols: 80, rows: 24, onData: (data) => (screen += Buffer.from(data)) });
  for (const input of [sb.commands.streamInput(handle.pid), sb.pty.streamInput(terminal.pid)]) {
    await input.send("echo $((6 * 7))");
    await input.send("; exit\n");
    await input.close();
  }
  assert.equal((await handle.wait()).stdout, "echo $((6 * 7)); exit\n");
  await terminal.wait();
  assert.match(screen, /42/);
  await assert.rejects(sb.commands.streamInput(999999).close(), e2b.NotFoundError);
});

test("a terminal", async (t) => {
  const sb = await open(t);
  let screen = "";
  const first = await sb.pty.create({ cols: 80, rows: 24, envs: { A: "b" }, onData() {} });
  await first.disconnect();
  const handle = await sb.pty.connect(first.pid, { onData: (data) => (screen += Buffer.from(data)) });
  await sb.pty.resize(handle.pid, { cols: 100, rows: 30 });
  await sb.pty.sendInput(handle.pid, new TextEncoder().encode("echo $A $(stty size); exit\n"));
  assert.equal((await handle.wait()).exitCode, 0);
  assert.match(screen, /b 30 100/);

  const other = await sb.pty.create({ cols: 80, rows: 24, onData() {} });
  assert.equal(await sb.pty.kill(other.pid), true);
  await assert.rejects(other.wait(), e2b.CommandExitError);
  assert.equal(await sb.pty.kill(other.pid), false);
});
