import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { e2b, open } from "./clients.js";

test("a repository is worked on", async (t) => {
  const { git, files } = await open(t);
  await git.init("r", { initialBranch: "main" });
  await git.configureUser("Ann", "ann@example.com");
  await git.setConfig("pull.rebase", "true", { scope: "local", path: "r" });
  assert.equal(await git.getConfig("user.name"), "Ann");
  assert.equal(await git.getConfig("pull.rebase", { scope: "local", path: "r" }), "true");

  const changes = async () => (await git.status("r")).fileStatus.map((file) => [file.name, file.status, file.staged]);
  await files.write("r/a", "one");
  await git.add("r");
  assert.deepEqual(await changes(), [["a", "added", true]]);
  await git.commit("r", "it's the first");
  await files.write("r/a", "two");
  await git.add("r", { files: ["a"] });
  await git.restore("r", { paths: ["a"], staged: true });
  assert.deepEqual(await changes(), [["a", "modified", false]]);
  await git.reset("r", { mode: "hard", target: "HEAD" });
  assert.equal(await files.read("r/a"), "one");

  await git.createBranch("r", "side");
  assert.deepEqual(await git.branches("r"), { branches: ["main", "side"], currentBranch: "side" });
  await git.checkoutBranch("r", "main");
  await git.deleteBranch("r", "side");
  assert.deepEqual(await git.branches("r"), { branches: ["main"], currentBranch: "main" });
  await assert.rejects(git.checkoutBranch("r", "absent"), e2b.CommandExitError);
});

test("a remote takes credentials, and git's own daemon runs", async (t) => {
  const { git, files, commands } = await open(t);
  const [url, ann] = ["http://127.0.0.1:8000/remote.git", { username: "ann", password: "sesame" }];
  const commit = (message) => git.commit("r", message, { allowEmpty: true, authorName: "Ann", authorEmail: "a@a.test" });
  await git.init("remote.git", { bare: true, initialBranch: "main" });
  await files.write("server.py", readFileSync(new URL("../git_server.py", import.meta.url), "utf8"));
  await commands.run("python3 server.py >/dev/null 2>&1");
  await git.init("r", { initialBranch: "main" });
  await commit("first");
  await git.remoteAdd("r", "origin", url);
  await assert.rejects(git.push("r"), e2b.GitUpstreamError);
  await assert.rejects(git.clone(url, { path: "copy" }), e2b.GitAuthError);
  await git.push("r", { remote: "origin", branch: "main", ...ann });
  await git.clone(url, { path: "copy", ...ann });
  assert.equal(await git.remoteGet("copy", "origin"), url);

  await git.dangerouslyAuthenticate({ ...ann, host: "127.0.0.1:8000", protocol: "http" });
  await commit("second");
  await git.push("r");
  const daemon = "git daemon --base-path=. --export-all --listen=127.0.0.1";
  await commands.run(daemon, { background: true });
  await commands.run("until git ls-remote git://127.0.0.1/remote.git; do sleep 0.05; done");
  await git.remoteAdd("copy", "origin", "git://127.0.0.1/remote.git", { overwrite: true });
  await git.pull("copy");
  assert.equal((await commands.run("git -C copy log --format=%s")).stdout, "second\nfirst\n");
});
