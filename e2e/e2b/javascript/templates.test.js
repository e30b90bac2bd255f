import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { e2b, eventually, Sandbox } from "./clients.js";
import { call, newProject } from "./native.js";

const { Template, BuildError, TemplateError } = e2b;
const newName = () => `t${randomBytes(6).toString("hex")}`;
/** Starts from the image of ../registries.py. */
const small = (options) => Template(options).fromImage("busybox");

async function output(template, command, key) {
  const sb = await Sandbox.create(template, key);
  try {
    return (await sb.commands.run(command)).stdout;
  } finally {
    await sb.kill();
  }
}

test("a build copies files, and runs steps as its users", async (t) => {
  const [name, dir] = [newName(), mkdtempSync(join(tmpdir(), "hutch-context-"))];
  t.after(() => rmSync(dir, { recursive: true }));
  mkdirSync(join(dir, "folder/deep"), { recursive: true });
  writeFileSync(join(dir, "folder/a.txt"), name);
  writeFileSync(join(dir, "folder/deep/b.txt"), "b");
  symlinkSync("a.txt", join(dir, "folder/link"));
  const template = small({ fileContextPath: dir })
    .copy("folder/*", "folder", { forceUpload: true })
    .copy(".", "/all", { user: "root" })
    .copyItems([{ src: "folder/link", dest: "followed", resolveSymlinks: true, mode: 0o600 }])
    .makeDir("made")
    .makeSymlink("made", "link")
    .rename("folder/deep/b.txt", "made/b.txt")
    .remove("folder/deep", { recursive: true })
    .aptInstall("vim")
    .bunInstall("tsx", { g: true })
    .setEnvs({ WORD: 'a "b"' })
    .setUser("root")
    .setWorkdir("/home/user")
    .skipCache()
    .runCmd(["echo ran", "whoami >who"])
    .setStartCmd('echo "$WORD" >started', e2b.waitForFile("started"));
  const log = [];
  await Template.build(template, name, { cpuCount: 1, memoryMB: 256, onBuildLogs: (e) => log.push(e.message) });
  assert(log.includes("ran"), log.join("\n"));
  const script = "cat folder/link link/b.txt who started; ls folder; stat -c '%U %a %F' followed; ls /all/folder/deep";
  assert.equal(await output(name, script), `${name}broot\na "b"\na.txt\nlink\nuser 600 regular file\nb.txt\n`);
  assert.match(await Template.toJSON(template), /filesHash/);
  assert.match(Template.toDockerfile(template), /^FROM busybox\n/);
});

test("a build on base installs packages", async () => {
  const name = newName();
  const template = Template()
    .fromBaseImage()
    .pipInstall("cowsay")
    .npmInstall("greet")
    .gitClone("https://github.com/acme/app.git", "repo")
    .setReadyCmd("test -d repo");
  await Template.build(template, name);
  const script = `cat repo/file; python -c 'import cowsay; print(cowsay.WORD)'; node -p 'require("greet")'`;
  assert.equal(await output(name, script), "from git\nfrom pip\nfrom npm\n");
});

test("each named image is Docker Hub's", async () => {
  const systems = ["Debian", "Ubuntu", "Fedora", "Alpine", "Arch", "Python", "Node", "Bun"];
  for (const system of systems.filter((each) => Template()[`from${each}Image`])) {
    const log = [];
    const template = Template()[`from${system}Image`]().runCmd('echo "is $IMAGE"');
    await Template.build(template, newName(), { skipCache: true, onBuildLogs: (e) => log.push(e.message) });
    assert.match(log.join("\n"), new RegExp(`^is .*${system}`, "im"));
  }
});

test("a private image takes a login", async () => {
  const [name, project, image] = [newName(), await newProject(), "127.0.0.1:5902/private"];
  const { orgId } = await call("CredentialService/WhoAmI");
  const where = ["--project", project.name, "--data-dir", process.env.HUTCH_TEST_DATA];
  const program = fileURLToPath(new URL("../../../bin/hutch", import.meta.url));
  execFileSync(program, ["admin", "grant", orgId, "127.0.0.1", ...where]);
  const build = (template) => Template.build(template, name, project.key);
  await assert.rejects(build(Template().fromImage(image)), BuildError);
  await build(Template().fromImage(image, { username: "user", password: "sesame" }));
  await build(Template().fromGCPRegistry(image, { serviceAccountJSON: {} }));
  const aws = { accessKeyId: "id", secretAccessKey: "key", region: "region" };
  await assert.rejects(build(Template().fromAWSRegistry(image, aws)), /fromImageRegistry of the type "aws"/);
});

test("a failure names its step", async () => {
  const name = newName();
  const devcontainer = Template().fromTemplate("devcontainer").betaDevContainerPrebuild("a");
  for (const [template, step] of [
    [Template().fromTemplate("mcp-gateway").addMcpServer("exa"), "base"],
    [devcontainer.betaSetDevContainerStart("a"), "base"],
    [small().runCmd("exit 3"), "1"],
  ]) {
    const info = await Template.buildInBackground(template, name);
    const { reason } = await eventually(async () => {
      const status = await Template.getBuildStatus(info, { logsOffset: 0 });
      return status.status === "error" && status;
    }, 300);
    assert.equal(reason.step, step);
  }
  const failure = (e) => e instanceof BuildError && /exited with 3/.test(e.message);
  await assert.rejects(Template.build(small().runCmd("exit 3"), name), failure);
});

test("tags point at builds", async () => {
  const name = newName();
  assert.deepEqual([await Template.exists("base"), await Template.aliasExists(name)], [true, false]);
  const one = await Template.build(Template().fromDockerfile("FROM busybox\nRUN echo one >/note"), `${name}:v1`);
  const two = await Template.build(Template().fromTemplate(`${name}:v1`).runCmd("echo two >note"), name);
  const assigned = await Template.assignTags(`${name}:v1`, ["latest", "prod"]);
  assert.deepEqual(assigned, { buildId: one.buildId, tags: ["latest", "prod"] });
  await Template.removeTags(name, "v1");
  const tags = Object.fromEntries((await Template.getTags(name)).map((each) => [each.tag, each.buildId]));
  assert.deepEqual(tags, { default: two.buildId, latest: one.buildId, prod: one.buildId });
  assert.equal(await output(two.templateId, "cat /note note"), "one\ntwo\n");
  await assert.rejects(Template.assignTags(name, `${name}:`), TemplateError);
});

test("a snapshot is taken, listed, used and deleted", async (t) => {
  const { key, name: project } = await newProject();
  const sb = await Sandbox.create(key);
  t.after(() => sb.kill());
  await sb.commands.run("echo kept >note");
  const [plain, named] = [await sb.createSnapshot(), await Sandbox.createSnapshot(sb.sandboxId, { ...key, name: "a:v1" })];
  assert.deepEqual(named, { snapshotId: `${project}/a:v1`, names: [`${project}/a:v1`] });
  const pages = sb.listSnapshots({ limit: 1 });
  assert.deepEqual([await pages.nextItems(), await pages.nextItems(), pages.hasNext], [[named], [plain], false]);
  assert.deepEqual(await Sandbox.listSnapshots({ ...key, name: "a" }).nextItems(), [named]);
  for (const { snapshotId } of [plain, named]) {
    assert.equal(await output(snapshotId, "cat note", key), "kept\n");
    assert.equal(await Sandbox.deleteSnapshot(snapshotId, key), true);
    assert.equal(await Sandbox.deleteSnapshot(snapshotId, key), false);
  }
  await assert.rejects(Sandbox.createSnapshot("a".repeat(26)), e2b.SandboxNotFoundError);
});

// It copies that whole template into the org's store.
const slow = { skip: !process.env.HUTCH_TEST_SLOW && "NOT TESTED: it needs HUTCH_TEST_SLOW=1" };

test("a build on the interpreter's image starts with its own kernels", slow, async () => {
  const name = newName();
  const template = Template()
    .fromImage("e2bdev/code-interpreter:latest")
    .setStartCmd("sudo /root/.jupyter/start-up.sh", e2b.waitForURL("http://localhost:49999/health"));
  await Template.build(template, name);
  assert.equal(await output(name, "python -c 'import pandas' && whoami"), "user\n");
});
