// Connect's JSON protocol, and plain HTTP for file contents.
import { refuseUnknown } from "./arguments.js";
import { AuthenticationError, HutchError, HutchWarning, connectionFailed, fromWire, invalid } from "./errors.js";
import type { HttpRequest, HttpResponse } from "./http.js";
import { safeToRepeat } from "./idempotent.js";
import { type Pages, pagesOf } from "./iterators.js";
import { type CallOptions, type ClientOptions, type Patience, split } from "./options.js";
import { platform } from "./platform.js";
import { traceHeaders } from "./trace.js";
import { type Nature, Tries } from "./tries.js";
import { type Message, decode, encode, parse } from "./wire.js";

/** "person" is for what no key may do, so it prefers a personal token. */
export type Caller = "agent" | "person" | "nobody";

export type Request = Omit<HttpRequest, "base" | "headers" | "lateHeaders" | "signal"> & {
  headers?: Record<string, string>;
};

/** Less of a key than this may be shown, to recognise it by. */
const publicPrefix = 24;
const json = { "Content-Type": "application/json" };

/** One installation and one credential, which is in no property that could be printed. */
export class Transport {
  readonly patience: Patience;
  readonly #base: URL;
  readonly #prefix: string;
  readonly #headers: Record<string, string>;
  readonly #warn: (warning: HutchWarning) => void;

  constructor(options: ClientOptions, caller: Caller = "agent") {
    const { url, apiKey, onWarning, retries, approvalTimeout, rateTimeout, ...rest } = options;
    refuseUnknown(rest);
    this.patience = checked({ retries, approvalTimeout, rateTimeout });
    this.#base = address(url);
    this.#prefix = this.#base.pathname.replace(/\/+$/, "");
    this.#headers = caller === "nobody" ? {} : { Authorization: `Bearer ${credential(apiKey, caller)}` };
    this.#warn = onWarning ?? platform.warn;
  }

  /** For a call that takes a client's options among its own. */
  static from<T extends ClientOptions>(options: T): [Transport, Omit<T, keyof ClientOptions>] {
    const { url, apiKey, onWarning, retries, approvalTimeout, rateTimeout, ...rest } = options;
    return [new Transport({ url, apiKey, onWarning, retries, approvalTimeout, rateTimeout }), rest];
  }

  warn(message: string): void {
    this.#warn(new HutchWarning(message));
  }

  /** Errors quote arguments, whole or cut short, and the key may have been passed as one by mistake. */
  withoutKey(text: string): string {
    const key = this.#headers.Authorization?.slice("Bearer ".length) ?? "";
    if (key.length < publicPrefix) return text;
    const [first, ...others] = text.split(key.slice(0, publicPrefix));
    const rests = others.map((rest) => {
      let same = 0;
      while (same < rest.length && rest[same] === key[publicPrefix + same]) same++;
      return rest.slice(same);
    });
    return [first, ...rests].join("[the key]");
  }

  /** Tries once, and returns a successful response whose body has not been read. */
  async send(request: Request, tries: Tries, signal: AbortSignal | undefined): Promise<HttpResponse> {
    signal?.throwIfAborted();
    const headers = { ...this.#headers, ...traceHeaders(), ...request.headers };
    const response = await platform.send({
      ...request,
      base: this.#base,
      path: this.#prefix + request.path,
      headers,
      lateHeaders: tries.lateHeaders,
      signal,
    });
    const { status } = response;
    if (status === 101 || (status >= 200 && status < 300)) return response;
    // What is in between may have lost the answer. Any other stranger would say the same again.
    const reach = status >= 500 || status === 408 || status === 429 ? "sent" : "hopeless";
    throw (
      fromWire(parse(this.withoutKey(await response.text()))) ??
      connectionFailed(`The server answered ${status}`, reach)
    );
  }

  /** Sends a request until `take` has had all of its answer. */
  async exchange<T>(
    request: Request,
    options: CallOptions,
    safe: boolean,
    take: (response: HttpResponse) => Promise<T>,
    nature?: Nature,
  ): Promise<T> {
    const upload = typeof request.body === "object" && "open" in request.body ? request.body : undefined;
    try {
      for (const tries = new Tries(this, checked(options), nature); ;) {
        let response;
        try {
          return await take((response = await this.send(request, tries, options.signal)));
        } catch (error) {
          response?.close();
          if (upload?.spent) throw error;
          await tries.after(error, safe);
        }
      }
    } finally {
      upload?.close?.();
    }
  }

  /** `fields` has the request's, and any `CallOptions`. The API refuses a field that it doesn't know. */
  call(procedure: string, fields: Message = {}): Promise<Message> {
    const [options, message] = split(fields);
    return this.callWith(procedure, message, options);
  }

  async callWith(procedure: string, message: Message, options: CallOptions): Promise<Message> {
    const request: Request = { method: "POST", path: `/hutch.v1.${procedure}`, headers: json, body: encode(message) };
    const nature = {
      alive: procedure === "ProcessService/Exec" ? () => this.#answers(message.sandboxId, options.signal) : undefined,
      waits: procedure === "SandboxService/CreateSandbox" && message.waitSeconds > 0,
    };
    return this.exchange(request, options, safeToRepeat.has(procedure), answer, nature);
  }

  /** A refusal is an answer too. */
  #answers(sandboxId: string, signal: AbortSignal | undefined): Promise<boolean> {
    return this.callWith("SandboxService/GetSandbox", { sandboxId }, { signal, retries: 0, rateTimeout: 0 }).then(
      () => true,
      (error) => error instanceof HutchError && !error.retryable,
    );
  }

  /** Returns what a plain route gives. */
  text(path: string, options: CallOptions): Promise<string> {
    return this.exchange({ method: "GET", path }, options, true, (response) => response.text());
  }

  pages<T>(procedure: string, fields: Message, field: string, read: (item: Message) => T): Pages<T> {
    return pagesOf((pageToken) => this.call(procedure, { ...fields, pageToken }), field, read);
  }
}

export async function answer(response: HttpResponse): Promise<Message> {
  return decode(await response.text());
}

/** A path with a query, which leaves out what is undefined. */
export function withQuery(path: string, query: Record<string, unknown>): string {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => [name, value instanceof Date ? value.toISOString() : String(value)]),
  );
  return `${path}?${new URLSearchParams(pairs)}`;
}

function checked<T extends Patience>(options: T): T {
  for (const name of ["retries", "approvalTimeout", "rateTimeout"] as const) {
    const value = options[name];
    if (value !== undefined && !(value >= 0)) throw invalid(`${name} is ${value}`, "Pass zero or more.");
  }
  return options;
}

function address(given: string | undefined): URL {
  const url = (given || platform.env.HUTCH_URL || "").trim();
  try {
    if (/^https?:\/\//i.test(url)) return new URL(url);
  } catch {
    // It is not quoted, as it may be a key in the wrong place.
  }
  const remedy = "Give Hutch's address, as in http://127.0.0.1:8080, in url or else HUTCH_URL.";
  throw invalid(`${given ? "url" : "HUTCH_URL"} is not ${url ? "an http or https address" : "set"}`, remedy);
}

function credential(given: string | undefined, caller: Caller): string {
  const { HUTCH_API_KEY, HUTCH_TOKEN } = platform.env;
  const variable = (caller === "person" && HUTCH_TOKEN?.trim()) || !HUTCH_API_KEY ? "HUTCH_TOKEN" : "HUTCH_API_KEY";
  const key = (given || platform.env[variable] || "").trim();
  if (/^[ -~]+$/.test(key)) return key;
  throw new AuthenticationError({
    message: given || key ? `${given ? "apiKey" : variable} is not a key` : "HUTCH_API_KEY is not set",
    code: "unauthenticated",
    cause: "Every call needs a credential.",
    remediation: "Create a key in the console, and set HUTCH_API_KEY or pass apiKey.",
  });
}
