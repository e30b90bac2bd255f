// The org's audit trail, and sandboxes' receipts.
import { Client } from "./client.js";
import { saveAs } from "./downloads.js";
import { Feed, type Opening, type Pages, opening } from "./iterators.js";
import type { CallOptions } from "./options.js";
import { Stream } from "./stream.js";
import { withQuery } from "./transport.js";
import { int, optional, orNone, reader, time, unlisted } from "./wire.js";

export type RecordKind = "intent" | "outcome" | "event" | "checkpoint";

/** Chooses the records that match all of its fields. */
export interface AuditFilter {
  since?: Date;
  /** Not included. */
  until?: Date;
  /** A credential's or a sandbox's id, or "system". An email address also finds what that person's agents did. */
  actor?: string;
  sandbox?: string;
  /** A name, or `category.*`. */
  action?: string;
  outcome?: string;
  kind?: RecordKind;
  request?: string;
  project?: string;
  /** Leaves out the records up to this one. */
  after?: number;
}

/** One link of the chain. */
export interface AuditRecord {
  seq: number;
  at: Date;
  kind: RecordKind;
  action: string;
  /** Has `type`, `kind`, `id` and `delegation`. */
  actor: Record<string, unknown>;
  sandbox?: string;
  request?: string;
  outcome?: string;
  tier?: string;
  rule?: string;
  policies: string[];
  approval?: string;
  details: Record<string, unknown>;
  /** Exactly as it is hashed. It is not enumerable. */
  line: string;
}

function readRecord(line: string): AuditRecord {
  const {
    seq,
    at,
    kind,
    action,
    actor = {},
    sandbox,
    request,
    outcome,
    tier,
    rule,
    policies = [],
    approval,
    details = {},
  } = JSON.parse(line);
  return unlisted(
    {
      seq,
      at: time(at),
      kind,
      action,
      actor,
      sandbox,
      request,
      outcome,
      tier,
      rule,
      policies,
      approval,
      details,
      line,
    },
    "line",
  );
}

/** An action with its outcome, or an event. */
export interface AuditEntry {
  /** An intent or an event, or what the filter's `kind` asks for. */
  record: AuditRecord;
  /** An intent's, once it has one. */
  outcome?: AuditRecord;
}

const readEntry = reader<AuditEntry>({ record: readRecord, outcome: optional(readRecord) });

/** What is kept of the chain. */
export interface AuditStatus {
  first: number;
  last: number;
  retentionDays: number;
  /** While a warning stands, the records up to this one go at `pruneAt`. */
  pruneThrough?: number;
  pruneAt?: Date;
  /** Why nothing is being added to the chain, if that is so. */
  problem?: string;
  /** When the server last verified it, and how far it was intact: zero if that failed. */
  verifiedAt?: Date;
  verifiedThrough: number;
}

const readStatus = reader<AuditStatus>({
  first: int,
  last: int,
  retentionDays: int,
  pruneThrough: (seq) => int(seq) || undefined,
  pruneAt: optional(time),
  problem: orNone,
  verifiedAt: optional(time),
  verifiedThrough: int,
});

/** A signed statement of a sandbox's life. */
export interface Receipt {
  /** What to keep, and what `hutch audit verify` takes. */
  text: string;
  content: Record<string, unknown>;
}

/** Records as they are sealed, for `for await`. */
export class AuditTail extends Feed<AuditRecord> {
  readonly #batches: Stream;
  #lines: string[] = [];

  constructor(batches: Stream) {
    super();
    this.#batches = batches;
  }

  protected async read(): Promise<AuditRecord | undefined> {
    for (let batch; !this.#lines.length && (batch = await this.#batches.next());) this.#lines = batch.records;
    return optional(readRecord)(this.#lines.shift());
  }

  close(): Promise<void> {
    this.#lines = [];
    return this.#batches.close();
  }
}

type WhereOptions = CallOptions & { where?: AuditFilter };

/** The org's trail. All but `key` and `receipt` need a personal token with `audit.read`. */
export class Audit extends Client {
  /** Lists actions with their outcomes, and events, newest first. */
  search({ where, ...rest }: WhereOptions = {}): Pages<AuditEntry> {
    return this.transport.pages("AuditService/SearchAudit", { ...rest, filter: where }, "entries", readEntry);
  }

  /** Gives the records that are sealed from when it resolves, or those that follow `where.after`. */
  tail({ where, ...rest }: WhereOptions = {}): Opening<AuditTail> {
    return opening(async () => {
      const resume = ({ after }: { after?: string }) => ({ filter: { ...where, after } });
      const batches = new Stream(
        this.transport,
        "AuditService/TailAudit",
        { ...rest, filter: where ?? {} },
        { resume },
      );
      await batches.first();
      return new AuditTail(batches);
    });
  }

  /** Writes records to a local file, oldest first. Without a filter, that is the whole chain, up to a new checkpoint. */
  async export(
    path: string,
    { where, format = "jsonl", ...rest }: WhereOptions & { format?: "jsonl" | "csv" } = {},
  ): Promise<void> {
    await saveAs(this.transport, withQuery("/v1/audit/export", { ...where, format }), path, rest);
  }

  /** Signs the chain as it is now. Kept elsewhere, its `line` later shows truncation and rewriting. */
  async checkpoint(options: CallOptions = {}): Promise<AuditRecord> {
    return readRecord((await this.transport.call("AuditService/GetAuditCheckpoint", options)).checkpoint);
  }

  /** Has the server check its own chain, or fail with `audit_broken`. `hutch audit verify` doesn't take the server's word. */
  async verify(options: CallOptions & { checkpoint?: string } = {}): Promise<{ first: number; last: number }> {
    const { first, last } = await this.transport.call("AuditService/VerifyAudit", options);
    return { first: int(first), last: int(last) };
  }

  /** Says what is kept, and for how long. */
  async status(options: CallOptions = {}): Promise<AuditStatus> {
    return readStatus(await this.transport.call("AuditService/GetAuditStatus", options));
  }

  /** Needs `audit.manage`. No record goes without a week's warning. */
  async setRetention(days: number, options: CallOptions = {}): Promise<AuditStatus> {
    return readStatus(await this.transport.call("AuditService/SetAuditRetention", { ...options, days }));
  }

  /** Returns the installation's Ed25519 public key, in hex. */
  async key(options: CallOptions = {}): Promise<string> {
    return (await this.transport.call("AuditService/GetAuditKey", options)).key;
  }

  /** Returns that key and the former ones, as `hutch audit verify --key` takes them. */
  async keys(options: CallOptions = {}): Promise<string> {
    const found = await this.transport.call("AuditService/GetAuditKey", options);
    return found.keys || found.key;
  }

  /** Needs `sandbox.read` and `process.read`. The sandbox may have ended. */
  async receipt(sandboxId: string, options: CallOptions = {}): Promise<Receipt> {
    const { receipt } = await this.transport.call("AuditService/GetReceipt", { ...options, sandboxId });
    return { text: receipt, content: JSON.parse(receipt) };
  }
}
