// One of each kind of call, by wildcard hosts alone. ../run.py runs this against an installation under TLS.
import assert from "node:assert/strict";
import { subscribe } from "node:diagnostics_channel";
import { test } from "node:test";
import { Interpreter, newest, open } from "./clients.js";
import { serve } from "./visitor.js";

test("every host", async (t) => {
  const given = Object.keys(process.env).filter((name) => name.startsWith("E2B_"));
  assert.deepEqual(given.sort(), ["E2B_API_KEY", "E2B_DOMAIN"]);
  const spoken = new Set();
  subscribe("undici:client:connected", ({ socket }) => spoken.add(`${socket.alpnProtocol} ${socket.servername}`));

  const sb = await open(t, {}, Interpreter);
  const cat = await sb.commands.run("head -1", { background: true, stdin: true });
  await sb.commands.sendStdin(cat.pid, "hello\n");
  assert.equal((await cat.wait()).stdout, "hello\n");
  const big = "x".repeat(3_000_000);
  await sb.files.write("big", big);
  assert((await sb.files.read("big")) === big);
  assert((await (await fetch(await sb.downloadUrl("big"))).text()) === big);
  assert.equal((await sb.runCode("6 * 7")).text, "42");
  await serve(sb, 3000);
  const answer = await fetch(`https://${sb.getHost(3000)}/a`, { method: "POST", body: "hello" });
  assert.equal((await answer.json()).body, "hello");
  assert.deepEqual([await sb.isRunning(), await sb.kill(), await sb.isRunning()], [true, true, false]);
  // The newest client has HTTP/2 only from Node 22.19 on.
  const old = process.versions.node.localeCompare("22.19", "en", { numeric: true }) < 0;
  assert(spoken.has(`${newest && old ? "http/1.1" : "h2"} ${sb.getHost(49983).split(":")[0]}`), [...spoken].join());
});
