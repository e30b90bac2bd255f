import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { inspect } from "node:util";
import * as hutch from "hutch";
import { Sandbox } from "hutch";
import { directory, has, operator, refused, sandbox, signUp, sql, until } from "./helpers.js";

const person = await signUp();
const { agent, owner, orgId, credentialId } = person;
const admin = new hutch.Operator(operator);
const dead = (apiKey) =>
  until(() =>
    new hutch.Credentials({ apiKey }).whoami().then(
      () => false,
      (e) => e instanceof hutch.AuthenticationError,
    ),
  );

test("keys", async () => {
  const credentials = new hutch.Credentials(owner);
  const expiresAt = new Date(Math.floor(Date.now() / 1000 + 3600) * 1000);
  const [made, secret] = await credentials.create("ci", { scopes: ["sandbox.read"], expiresAt });
  has(made, { kind: "key", expiresAt, revokedAt: undefined });
  has(await new hutch.Credentials({ apiKey: secret }).whoami(), { orgId, permissions: ["sandbox.read"] });
  const [rotated, next] = await credentials.rotate(made.id, { overlap: 60 });
  assert.ok(rotated.overlapEndsAt > new Date() && next !== secret);
  await credentials.revoke(made.id);
  await dead(next);
  assert.deepEqual(
    (await credentials.list({ kind: "token" }).toArray()).map((token) => token.name),
    ["tests"],
  );
});

test("a login gives a token once a person confirms it", async () => {
  const login = new hutch.Login();
  const pending = await login.start("program");
  assert.ok(!inspect(pending).includes(pending.secret));
  await refused(login.wait(pending, { timeout: 0 }), "login_pending");
  const place = /<option value="([^"]+)"|name="place" value="([^"]+)"/.exec(
    await person.visit(`/cli?code=${pending.code}`),
  );
  await person.visit("/cli", { code: pending.code, decision: "allow", place: place[1] ?? place[2] });
  const apiKey = await login.wait(pending);
  assert.equal((await new hutch.Credentials({ apiKey }).whoami()).email, person.email);
  await new hutch.Credentials({ apiKey }).logout();
  await dead(apiKey);
});

test("settings: placement, previews and single sign-on", async () => {
  const placement = new hutch.Placement(owner);
  assert.equal((await placement.setMinTier("hardware-kvm")).minTier, "hardware-kvm");
  await placement.setMinTier(null);
  assert.deepEqual(
    [(await placement.get()).minTier, (await placement.get()).nodeKinds[0].runtime],
    [undefined, "kernel"],
  );

  const settings = new hutch.PreviewSettings(owner);
  await settings.update({ forbiddenShares: "public", forwardAuth: { url: "https://auth.test/check" } });
  has(await settings.update({ forwardAuth: false }), { forbiddenShares: ["public"], forwardAuth: undefined });
  assert.ok((await settings.rotateKey({ overlap: 60 })).oldKeyExpiresAt > new Date());

  const sso = new hutch.Sso(owner);
  has(await sso.setProvider("https://issuer.test", "client", { clientSecret: "secret" }), {
    issuer: "https://issuer.test",
  });
  const roles = new Map([
    ["staff", "member"],
    ["100", "viewer"],
  ]);
  assert.deepEqual([...(await sso.setGroupRoles(roles, { default: "viewer" })).groupRoles], [...roles]);
  has((await sso.addDomain("typescript.test")).domains[0], { name: "typescript.test", verifiedAt: undefined });
  await refused(sso.verifyDomain("typescript.test"), "domain_unverified");
  assert.equal((await sso.require({ required: false })).required, false);
  await sso.removeDomain("typescript.test");
  await sso.deleteProvider();
  has(await sso.get(), { issuer: undefined, domains: [] });
});

test("quotas, usage and spending caps", async (t) => {
  const [sb, quotas] = [await sandbox(t, agent), new hutch.Quotas(owner)];
  const { caps } = await quotas.cap({ keyId: credentialId, memoryMib: 1024 });
  has(caps[0], { name: "memory_mib", value: 1024, keyId: credentialId });
  await refused(Sandbox.create(agent), "quota_exceeded");
  await quotas.cap({ keyId: credentialId, memoryMib: null });
  has((await quotas.get()).limits.sandboxes, { held: 1, project: undefined });
  await sb.terminate();

  const usage = new hutch.Usage({ ...owner, allProjects: true });
  const { rows, total, prices, end } = await until(async () => {
    const report = await usage.get({ by: ["day", "sandbox"], start: new Date(Date.now() - 86_400_000) });
    return report.rows.length && report;
  });
  assert.ok(rows[0].sandboxId === sb.id && rows[0].day <= end && total.vcpuSeconds > 0 && prices.vcpuSecond >= 0);
  assert.ok(Math.abs(Object.values(total.costs).reduce((a, b) => a + b) - total.cost) < 1e-12);
  const file = `${directory(t)}/usage.csv`;
  await usage.export(file, { by: "sandbox", start: new Date(Date.now() - 86_400_000) });
  assert.ok(readFileSync(file, "utf8").includes(sb.id));
  assert.match(await usage.metrics(), /^# TYPE hutch_/m);

  const billing = new hutch.Billing(owner);
  has(await billing.get(), { payments: false, mode: "free", subscription: undefined, topUp: undefined });
  has(await billing.setCap({ soft: 0.1 + 0.2, hard: "200.50" }), { soft: 0.3, hard: 200.5, keyId: undefined });
  assert.equal((await billing.caps())[0].state, "under");
  for (const wrong of ["ten", "", NaN, 1e30]) await refused(billing.setCap({ hard: wrong }), "invalid_argument");
});

test("suspensions, and the operator", async () => {
  const suspensions = new hutch.Suspensions(owner);
  const suspended = () =>
    until(() =>
      Sandbox.list(agent)
        .toArray()
        .then(
          () => false,
          (e) => e instanceof hutch.SuspendedError,
        ),
    );
  has(await suspensions.stop({ keyId: credentialId, reason: "a test" }), { kind: "emergency", keyId: credentialId });
  await suspended();
  await refused(suspensions.stop({ keyId: "" }), "invalid_argument");
  has((await admin.suspend({ orgs: orgId, reason: "another" }))[0], { kind: "operator", orgId });
  assert.equal((await admin.suspensions({ org: orgId }).toArray()).length, 2);
  assert.equal((await admin.unsuspend({ orgs: [orgId] })).lifted[0].reason, "another");
  assert.deepEqual(await suspensions.lift({ keyId: credentialId }), []);
  assert.equal((await suspensions.list({ includeLifted: true }).toArray()).length, 2);

  has((await admin.orgs({ search: person.email }).toArray())[0], { id: orgId, members: 1, starter: false });
  assert.equal((await admin.assignPlan(orgId, (await admin.plans()).at(-1).name)).org.plan, "unlimited");
  assert.equal((await admin.overrideLimits(orgId, { limits: { sandboxes: 3 } })).limits.sandboxes.override, "3");
  await admin.overrideLimits(orgId, { limits: { sandboxes: null } });
  assert.equal((await admin.org(orgId)).limits.sandboxes.override, undefined);
  const joining = await admin.createJoinToken("gvisor", { labels: { rack: "a" }, lifetime: 60 });
  has(joining, { state: "open", maxTier: "gvisor", name: undefined, labels: { rack: "a" }, usedAt: undefined });
  assert.deepEqual([joining.expiresAt - joining.createdAt, joining.secret.slice(0, 11)], [60_000, "hutch_join_"]);
  assert.equal((await admin.withdrawJoinToken(joining.id)).state, "withdrawn");
  assert.ok((await admin.joinTokens().toArray()).some((token) => token.id === joining.id));
  await refused(admin.revokeNode("absent"), "node_not_found");
  await refused(admin.removeNode("absent"), "node_not_found");
  const email = `invited-${person.email}`;
  await admin.admitSignUp(email, { invite: true });
  assert.ok((await admin.signUps({ search: email }).toArray())[0].admittedAt instanceof Date);
  await admin.removeSignUp(email);
  assert.deepEqual(await admin.signUps({ search: email }).toArray(), []);
  await sql(`INSERT INTO abuse_flags VALUES ('${orgId}', '${orgId}', 'cpu', 'a test', false)`);
  const [flag] = await admin.abuseFlags({ org: orgId }).toArray();
  assert.ok((await admin.clearAbuseFlag(flag.id)).clearedAt >= flag.createdAt);
});

test("an org from its invitations to its end", async () => {
  const [org, guest] = [new hutch.Org(owner), await signUp()];
  await org.rename("Acme");
  await org.createRole("watcher", ["sandbox.read"]);
  await org.updateRole("watcher", ["sandbox.read", "members.read"]);
  assert.equal((await org.roles()).find((role) => !role.builtIn).permissions.length, 2);
  await org.withdrawInvitation((await org.invite("other@example.com")).id);
  const invitation = await org.invite(guest.email, { role: "watcher" });
  assert.deepEqual(await org.invitations(), [invitation]);
  await sql(`UPDATE accounts SET email_verified_at = now() WHERE email = '${guest.email}'`);
  // A session that isn't cached as unverified.
  await guest.visit("/signin", guest.account);
  await guest.visit("/orgs/accept", { id: invitation.id });

  has(await org.createProject("prod"), { name: "prod", open: false });
  await org.setMember(guest.email, "member", { project: "prod" });
  assert.ok((await org.members({ project: "prod" })).some((member) => member.email === guest.email));
  await refused(org.removeMember(guest.email, { project: "" }), "invalid_argument");
  assert.equal(await org.removeMember(guest.email, { project: "prod" }), 0);
  assert.equal((await org.updateProject("prod", { open: true })).open, true);
  await org.deleteProject("prod");
  assert.deepEqual(
    (await org.projects()).map((project) => project.name),
    ["default"],
  );
  await org.transfer(guest.email);
  await org.deleteRole("watcher");
  assert.equal((await org.members()).find((member) => member.email === guest.email).role, "owner");
  await new hutch.Org(guest.owner).delete(guest.orgName);
  await dead(guest.agent.apiKey);
});

test("nodes", async (t) => {
  // One that never answers, as other tests need the real one open.
  const name = `spare-${orgId}`;
  await sql(`INSERT INTO nodes (name, address, cordoned_at) VALUES ('${name}', '127.0.0.1:1', now())`);
  t.after(() => sql(`UPDATE nodes SET revoked_at = now(), removed_at = now() WHERE name = '${name}'`));
  const real = await admin.uncordon("dev");
  assert.ok(real.status.committedVcpu >= 0 && real.createdAt instanceof Date && real.cordonedAt === undefined);
  has(await admin.updateNode(name, { labels: { rack: orgId, old: "yes" }, cap: 3 }), { cap: 3, status: undefined });
  has(await admin.updateNode(name, { unlabel: "old", cap: 0, share: true }), { labels: { rack: orgId }, cap: undefined });
  assert.ok((await admin.cordon(name)).cordonedAt instanceof Date);
  has((await admin.drain(name, { allowRestart: true })).drain, { done: true, allowRestart: true });
  has((await admin.nodes({ search: `rack=${orgId}` }).toArray())[0], { name });
  await refused(admin.node("absent"), "node_not_found");
});
