import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { e2b, Interpreter, newest, open } from "./clients.js";

const once = { skip: !newest && "it doesn't depend on the client's version" };
// After a refusal, a client leaves its timer running, and that would hold this process for a minute.
const untimed = { requestTimeoutMs: 0 };

// Kernels take a while to start, so most tests have the same sandbox.
let sb;
before(async () => {
  sb = await Interpreter.create({ timeoutMs: 900_000, envs: { OF_SANDBOX: "wide" } });
});
after(() => sb.kill());

test("cells keep their state and their count", async () => {
  const first = await sb.runCode("x = 6 * 7");
  const second = await (await Interpreter.connect(sb.sandboxId)).runCode("x");
  assert.deepEqual([first.results, first.error], [[], undefined]);
  assert.deepEqual([second.text, second.executionCount], ["42", first.executionCount + 1]);
  assert.deepEqual((await sb.runCode("!pwd")).logs.stdout, ["/home/user\n"]);
});

test("callbacks get whole prints, results and errors", async () => {
  const seen = { onStdout: [], onStderr: [], onResult: [], onError: [] };
  const callbacks = Object.fromEntries(Object.entries(seen).map(([name, all]) => [name, (value) => all.push(value)]));
  const run = await sb.runCode("import sys; print('out', 1); print('err', file=sys.stderr); display(7); 1 / 0", callbacks);
  assert.deepEqual(run.logs, { stdout: ["out 1\n"], stderr: ["err\n"] });
  assert.deepEqual([seen.onStdout[0].line, seen.onStderr[0].line], ["out 1\n", "err\n"]);
  assert.deepEqual([seen.onResult, seen.onError], [run.results, [run.error]]);
  assert.deepEqual([run.results[0].text, run.results[0].isMainResult, run.text], ["7", false, undefined]);
  assert.deepEqual([run.error.name, run.error.value], ["ZeroDivisionError", "division by zero"]);
  assert.match(run.error.traceback, /1 \/ 0/);
});

test("long text arrives whole", async () => {
  assert.equal((await sb.runCode("print('é😀' * 100_000)")).logs.stdout.join(""), `${"é😀".repeat(100_000)}\n`);
});

test("variables are the sandbox's, and one cell's", async () => {
  const code = "import os; os.environ['OF_SANDBOX']";
  assert.equal((await sb.runCode(code, { envs: { OF_SANDBOX: "narrow" } })).text, "narrow");
  assert.equal((await sb.runCode(code)).text, "wide");
});

test("results have their forms", async () => {
  const bundle = { "text/html": "<b>h</b>", "application/pdf": "JVBERg==", "application/javascript": "f()", "text/x-mine": "m" };
  const { results } = await sb.runCode(`display(${JSON.stringify(bundle)}, raw=True); {"a": [1]}`);
  assert.deepEqual(results[0].formats(), ["html", "pdf", "javascript", "text/x-mine"]);
  assert.deepEqual([results[0].html, results[0].pdf, results[0].javascript], ["<b>h</b>", "JVBERg==", "f()"]);
  assert.deepEqual(results[0].toJSON().extra, { "text/x-mine": "m" });
  assert.deepEqual([results[1].json, results[1].isMainResult, results[1].extra], [{ a: [1] }, true, {}]);
});

test("a DataFrame has data, and a figure a chart", once, async () => {
  const { results } = await sb.runCode(`
import pandas as pd, matplotlib.pyplot as plt
frame = pd.DataFrame({"who": ["p", "q"], "books": [2, 3]})
frame.plot.bar(x="who", title="Read", ylabel="Books (k)"); plt.show(); frame`);
  assert(results[0].png);
  assert.deepEqual(results[0].chart, {
    ...{ type: "bar", title: "Read", x_label: "who", x_unit: null, y_label: "Books (k)", y_unit: "k" },
    elements: [
      { label: "p", group: "books", value: 2 },
      { label: "q", group: "books", value: 3 },
    ],
  });
  assert.deepEqual(results[1].data, { who: ["p", "q"], books: [2, 3] });
});

test("TypeScript runs, and R is refused", once, async () => {
  const run = await sb.runCode("const n: number = await Promise.resolve(5); console.log(n); ({ n })", { language: "ts" });
  assert.deepEqual([run.logs.stdout, run.results[0].json], [["5\n"], { n: 5 }]);
  await assert.rejects(sb.runCode("1", { language: "r", ...untimed }), (e) => e instanceof e2b.SandboxError && /no kernel for/.test(e.message));
});

test("contexts are made, listed, restarted and removed", async () => {
  const context = await sb.createCodeContext({ language: "js", cwd: "/tmp" });
  assert.deepEqual(context, { id: context.id, language: "javascript", cwd: "/tmp" });
  const listed = await sb.listCodeContexts();
  assert.deepEqual([listed[0].language, listed[1].language, listed.at(-1)], ["python", "javascript", context]);
  assert.equal((await sb.runCode("const own = process.cwd(); own", { context })).text, "/tmp");
  await sb.restartCodeContext(context);
  assert.equal((await sb.runCode("own", { context })).error.name, "ReferenceError");
  await sb.removeCodeContext(context.id);
  assert(!(await sb.listCodeContexts()).some(({ id }) => id === context.id));
  await assert.rejects(sb.runCode("1", { context, ...untimed }), e2b.NotFoundError);
  await assert.rejects(sb.restartCodeContext(context), e2b.NotFoundError);
  await assert.rejects(sb.removeCodeContext(context), e2b.NotFoundError);
});

test("a timeout interrupts the cell, and keeps the state", async () => {
  await sb.runCode("kept = 1");
  await assert.rejects(sb.runCode("import time; time.sleep(3600)", { timeoutMs: 300 }), e2b.TimeoutError);
  assert.equal((await sb.runCode("kept")).text, "1");
});

test("a sandbox that ends is a timeout", async (t) => {
  const own = await open(t, {}, Interpreter);
  const run = own.runCode("print(1); import time; time.sleep(3600)", { onStdout: () => void own.kill() });
  await assert.rejects(run, (e) => e instanceof e2b.TimeoutError && /killed/.test(e.message));
  await assert.rejects(own.runCode("1", untimed), e2b.TimeoutError);
  await assert.rejects(own.listCodeContexts(), e2b.TimeoutError);
});
