// A server in a sandbox, and a program that visits its hosts.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { json } from "node:stream/consumers";

const app = readFileSync(new URL("../echo_app.py", import.meta.url), "utf8");
const secure = process.env.HUTCH_URL.startsWith("https:");

export async function serve(sb, ...ports) {
  await sb.files.write("app.py", app);
  await sb.commands.run(`(setsid python3 app.py ${ports.join(" ")} 2>&1 &) | grep -m1 ready`);
}

/** Returns the status and the body. Without TLS, the host is a name under localhost, which this network doesn't resolve. */
export async function visit(sb, port, token) {
  const host = sb.getHost(port);
  const options = { headers: { host, ...(token && { "e2b-traffic-access-token": token }) } };
  const request = secure ? https.get(`https://${host}`, options) : http.get(process.env.HUTCH_URL, options);
  const [answer] = await once(request, "response");
  return [answer.statusCode, await json(answer)];
}
