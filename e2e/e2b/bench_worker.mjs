// Does each job that a line of stdin names, through E2B's client, and answers with a line. See e2e/bench/e2b.go.
import assert from "node:assert/strict";
import { createRequire } from "node:module";
import process from "node:process";
import { createInterface } from "node:readline";

const { Sandbox } = createRequire(import.meta.resolve("./clients/newest/"))("e2b");

let sb;
for await (const line of createInterface({ input: process.stdin })) {
  const [job, ...words] = line.split(" ");
  if (job === "create") {
    sb = await Sandbox.create();
    await sb.commands.run(words.join(" "));
  } else {
    assert(await sb.kill());
  }
  process.stdout.write(`${sb.sandboxId}\n`);
}
