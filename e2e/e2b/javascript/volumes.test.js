import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { e2b, Sandbox } from "./clients.js";
import { newProject } from "./native.js";

const { Volume, VolumeError, VolumeFileType, VolumeNotFoundError, VolumePathNotFoundError } = e2b;

async function newVolume(t) {
  const volume = await Volume.create(`v${randomBytes(6).toString("hex")}`);
  t.after(() => Volume.destroy(volume.volumeId));
  return volume;
}

const refused = (call, words) => assert.rejects(call, (e) => e instanceof VolumeError && e.message.includes(words));
const paths = (entries) => entries.map((entry) => entry.path);
const rights = ({ uid, gid, mode }) => [uid, gid, mode];

test("a volume is created, found, listed and destroyed", async () => {
  const { key } = await newProject();
  assert.deepEqual(await Volume.list(key), []);
  const { volumeId, name, token } = await Volume.create("data", key);
  for (const found of [await Volume.getInfo(volumeId, key), await Volume.connect(volumeId, key)]) {
    assert.deepEqual([found.volumeId, found.name, found.token], [volumeId, "data", token]);
  }
  assert.deepEqual(await Volume.list(key), [{ volumeId, name }]);
  await refused(Volume.create("data", key), "already");
  await assert.rejects(Volume.list({ apiKey: `e2b_${"0".repeat(40)}` }), e2b.AuthenticationError);
  assert.equal(await Volume.destroy(volumeId, key), true);
  assert.equal(await Volume.destroy(volumeId, key), false);
  await assert.rejects(Volume.connect(volumeId, key), VolumeNotFoundError);
});

test("a volume's files and directories", async (t) => {
  const vol = await newVolume(t);
  const made = await vol.writeFile("/a b+ü.txt", "héllo");
  assert.deepEqual([made.name, made.path, made.type, made.size], ["a b+ü.txt", "/a b+ü.txt", VolumeFileType.FILE, 6]);
  for (const at of [made.atime, made.mtime, made.ctime]) assert(Math.abs(at - Date.now()) < 3600_000);
  assert.deepEqual(await vol.getInfo(made.path), made);
  assert.equal(await vol.readFile(made.path), "héllo");

  const data = new Uint8Array(300_000).map((_, i) => i % 251);
  for (const body of [data.buffer, new Blob([data]), new Blob([data]).stream()]) {
    const written = await vol.writeFile("/deep/er/data", body, { uid: 7, gid: 8, mode: 0o640, force: true });
    assert.deepEqual([written.size, ...rights(written)], [data.length, 7, 8, 0o640]);
  }
  for (const format of ["bytes", "blob", "stream"]) {
    assert.deepEqual(new Uint8Array(await new Response(await vol.readFile("/deep/er/data", { format })).arrayBuffer()), data);
  }
  await refused(vol.writeFile(made.path, "lost", { force: false }), "file exists");
  await vol.writeFile(made.path, "");
  assert.equal(await vol.readFile(made.path), "");
  assert.deepEqual(rights(await vol.updateMetadata(made.path, { uid: 0, mode: 0o600 })), [0, 1000, 0o600]);

  await assert.rejects(vol.makeDir("/x/y"), VolumePathNotFoundError);
  const dir = await vol.makeDir("/x/y", { uid: 3, gid: 4, mode: 0o750, force: true });
  assert.deepEqual([dir.type, ...rights(dir)], [VolumeFileType.DIRECTORY, 3, 4, 0o750]);
  await refused(vol.makeDir("/x/y"), "file exists");
  assert.deepEqual(paths(await vol.list("/")), [made.path, "/deep", "/x"]);
  assert.deepEqual(paths(await vol.list("/deep", { depth: 2 })), ["/deep/er", "/deep/er/data"]);

  assert.equal(await vol.exists("/deep"), true);
  await vol.remove("/deep");
  assert.equal(await vol.exists("/deep"), false);
  for (const method of ["list", "getInfo", "readFile", "remove", "updateMetadata"]) {
    await assert.rejects(vol[method]("/deep", {}), VolumePathNotFoundError);
  }
  await assert.rejects(vol.readFile("/deep", { format: "stream" }), VolumePathNotFoundError);
  await assert.rejects(vol.list("/", { token: "none" }), e2b.AuthenticationError);
});

test("a sandbox and the content calls see each other's files", async (t) => {
  const vol = await newVolume(t);
  const metadata = { of: vol.name };
  const sb = await Sandbox.create({ volumeMounts: { "/mnt/data": vol }, metadata });
  try {
    const [listed] = await Sandbox.list({ query: { metadata } }).nextItems();
    for (const info of [listed, await sb.getInfo()]) assert.deepEqual(info.volumeMounts, [{ name: vol.name, path: "/mnt/data" }]);
    await vol.writeFile("/given", "1");
    await sb.commands.run("cd /mnt/data; cat given given >own; ln -s own link");
    const link = await vol.getInfo("/link");
    assert.deepEqual([link.type, link.target], [VolumeFileType.SYMLINK, "own"]);
    await assert.rejects(Sandbox.create({ volumeMounts: { "/mnt/data": vol.name } }), /has the volume/);
    await refused(Volume.destroy(vol.volumeId), "has the volume");
  } finally {
    await sb.kill();
  }
  assert.equal(await vol.readFile("/link"), "11");
});
