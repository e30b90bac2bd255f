// Runs oidc-provider, a certified OpenID provider, as https://idp.test of the tests' world.
// Its one argument is the list of clients, as JSON. Any password signs in, as the address that is given as the login.
import Provider from "oidc-provider";

const groups = new Map();
const gone = new Set();

const provider = new Provider("https://idp.test", {
  clients: JSON.parse(process.argv[2]),
  pkce: { required: () => true },
  rotateRefreshToken: true,
  claims: { email: ["email", "email_verified"], groups: ["groups"] },
  findAccount: (_, id) =>
    gone.has(id)
      ? undefined
      : { accountId: id, claims: () => ({ sub: id, email: id, email_verified: true, groups: groups.get(id) ?? [] }) },
});
provider.proxy = true;

// POST /directory?login=…&group=… sets someone's groups, and with gone=1 ends their account.
provider.use(async (ctx, next) => {
  if (ctx.path !== "/directory") return next();
  groups.set(ctx.query.login, [ctx.query.group ?? []].flat());
  if (ctx.query.gone) gone.add(ctx.query.login);
  ctx.status = 204;
});

provider.listen(9400, "127.0.0.1", () => console.log("ready"));
