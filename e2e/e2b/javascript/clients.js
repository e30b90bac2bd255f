// The clients under test, in the version that ../run.py has chosen.
import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";

const version = process.env.HUTCH_TEST_E2B;
assert(version, "NOTHING TESTED: without run.py, the clients might reach E2B. Run `./task test:e2b`.");

const load = createRequire(new URL(`../clients/${version}/`, import.meta.url));
export const e2b = load("e2b");
export const { Sandbox } = e2b;
export const Interpreter = load("@e2b/code-interpreter").Sandbox;

export const newest = version === "newest";
export const needsNewest = { skip: !newest && "the oldest client lacks this" };

/** Creates a sandbox that ends with the test. */
export async function open(t, options = {}, Kind = Sandbox) {
  const sandbox = await Kind.create(options);
  t.after(() => sandbox.kill());
  return sandbox;
}

/** Returns check's first true value. */
export async function eventually(check, seconds = 60) {
  for (const deadline = Date.now() + seconds * 1000; ; await sleep(50)) {
    const value = await check();
    if (value) return value;
    assert(Date.now() < deadline, "it never came true");
  }
}
