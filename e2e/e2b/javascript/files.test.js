import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { e2b, eventually, newest, open } from "./clients.js";

test("contents come back in every form", async (t) => {
  const { files } = await open(t);
  const { name, path, type } = await files.write("a/b.txt", "héllo");
  assert.deepEqual([name, path, type], ["b.txt", "/home/user/a/b.txt", "file"]);
  assert.equal(await files.read("~/a/b.txt"), "héllo");
  for (const data of [randomBytes(300_000), Buffer.alloc(0)]) {
    for (const options of [{}, { useOctetStream: true }, { gzip: true }]) {
      await files.write("data", new Blob([data]), options);
      assert(data.equals(await files.read("data", { format: "bytes", gzip: options.gzip })));
    }
    await files.write("streamed", new Blob([data]).stream());
    for (const format of ["stream", "blob"]) {
      assert(data.equals(Buffer.from(await new Response(await files.read("streamed", { format })).arrayBuffer())));
    }
  }
  const paths = ["/0/one", "/home/user/deep/ü ;&=+.txt"];
  for (const options of [{}, { gzip: true }]) {
    const written = await files.writeFiles(
      paths.map((path) => ({ path, data: path })),
      options,
    );
    assert.deepEqual(
      written.map((file) => file.path),
      paths,
    );
    for (const path of paths) assert.equal(await files.read(path), path);
  }
  await assert.rejects(files.read("absent"), e2b.FileNotFoundError);
  await assert.rejects(files.read("a"), e2b.InvalidArgumentError);
  await assert.rejects(files.write("a", "x", { user: "nobody-at-all" }), e2b.AuthenticationError);
});

test("entries are described, listed, moved and removed", async (t) => {
  const { files, commands } = await open(t);
  assert.deepEqual([await files.makeDir("t/b/c"), await files.makeDir("t/b")], [true, false]);
  assert.deepEqual((await files.write("t/a", "four", { metadata: { Author: "Ann" } })).metadata, { author: "Ann" });
  const { modifiedTime, ...info } = await files.getInfo("t/a");
  assert(Math.abs(modifiedTime - Date.now()) < 3_600_000);
  assert.deepEqual(info, {
    ...{ name: "a", path: "/home/user/t/a", type: "file", size: 4, mode: 0o644, permissions: "-rw-r--r--" },
    ...{ owner: "user", group: "user", symlinkTarget: undefined, metadata: { author: "Ann" } },
  });
  await commands.run("ln -s a t/link");
  const link = await files.getInfo("t/link");
  assert.deepEqual([link.type, link.symlinkTarget], [newest ? "symlink" : "file", info.path]);
  const names = async (options) => (await files.list("t", options)).map((entry) => entry.name);
  assert.deepEqual(await names(), ["a", "b", "link"]);
  assert.deepEqual(await names({ depth: 2 }), ["a", "b", "c", "link"]);

  assert.equal((await files.write("own", "x", { user: "root" })).path, "/root/own");
  const moved = await files.rename("/root/own", "u/v");
  assert.deepEqual([moved.path, moved.owner], ["/home/user/u/v", "root"]);
  assert(await files.exists("u/v"));
  await files.remove("u");
  await files.remove("u");
  assert(!(await files.exists("u")));
  for (const call of [() => files.getInfo("u"), () => files.list("u"), () => files.rename("u", "v")]) {
    await assert.rejects(call, e2b.FileNotFoundError);
  }
  await assert.rejects(files.makeDir("t/a"), e2b.InvalidArgumentError);
});

test("a watch has every kind of event, and ends", async (t) => {
  const sb = await open(t);
  await sb.files.write("w/below/old", "x");
  const [events, ends] = [[], []];
  const options = { recursive: true, includeEntry: true, allowNetworkMounts: true, onExit: (e) => ends.push(e) };
  const watch = await sb.files.watchDir("w", (event) => events.push(event), options);
  await sb.files.write("w/below/old", "four");
  await eventually(() => events.length);
  assert.deepEqual([events[0].entry.path, events[0].entry.size], ["/home/user/w/below/old", 4]);
  await sb.commands.run("cd w; chmod 600 below/old; mv below/old new; rm new");
  await eventually(() => events.at(-1).type === "remove");
  assert.deepEqual(
    events.map(({ type, name }) => `${type} ${name}`),
    ["write below/old", "chmod below/old", "rename below/old", "create new", "remove new"],
  );
  await watch.stop();
  await eventually(() => ends.length);

  const ignore = () => {};
  await assert.rejects(sb.files.watchDir("absent", ignore), e2b.FileNotFoundError);
  await assert.rejects(sb.files.watchDir("/etc/passwd", ignore), e2b.InvalidArgumentError);
  await sb.files.watchDir("w", ignore, options);
  await sb.kill();
  assert((await eventually(() => ends[1])) instanceof e2b.TimeoutError);
});

test("a signed URL uploads and downloads without a key", async (t) => {
  const sb = await open(t);
  const send = async (url, ...file) => {
    const body = new FormData();
    body.append("file", ...file);
    return (await fetch(await url, { method: "POST", body })).json();
  };
  assert.deepEqual(await send(sb.uploadUrl("a b+.txt", { useSignatureExpiration: 600 }), "hello"), [
    { name: "a b+.txt", path: "/home/user/a b+.txt", type: "file" },
  ]);
  assert.equal(await (await fetch(await sb.downloadUrl("a b+.txt"))).text(), "hello");
  const [named] = await send(sb.uploadUrl(undefined, { user: "root" }), new Blob(["x"]), "by/name");
  assert.equal(named.path, "/root/by/name");
  const late = await fetch(await sb.downloadUrl("a b+.txt", { useSignatureExpiration: -10 }));
  assert.deepEqual([late.status, await late.json()], [401, { code: 401, message: "signature is already expired" }]);
});
