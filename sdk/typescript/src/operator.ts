import { type Entries, listed, newId, refuseEmpty, seconds } from "./arguments.js";
import { PersonClient } from "./client.js";
import type {
  AbuseFlag,
  BillingDifference,
  Lifting,
  OrgDetails,
  OrgSummary,
  PlanSummary,
  Reconciliation,
  SignUp,
  Trace,
} from "./installation.js";
import {
  readDetails,
  readFlag,
  readLifting,
  readOrg,
  readReconciliation,
  readSignUp,
  readTrace,
} from "./installation.js";
import { invalid } from "./errors.js";
import type { Pages } from "./iterators.js";
import { type JoinOptions, type JoinToken, readJoinToken } from "./joining.js";
import { type Node, readNode } from "./nodes.js";
import type { CallOptions } from "./options.js";
import type { Tier } from "./placement.js";
import { limitsMessage } from "./quotas.js";
import { type Amount, type BillingInfo, type LedgerEntry, nanos, readBilling, readLedgerEntry } from "./statements.js";
import { type Suspension, readSuspension } from "./suspensions.js";

/** Has one of the three. */
export interface SuspensionTarget extends CallOptions {
  orgs?: Entries;
  keyId?: string;
  /** The whole installation. */
  everything?: boolean;
}

/** Acts on all orgs, with a personal token that has `installation.operate`. An org is an id, or a name that no other has. */
export class Operator extends PersonClient {
  /** Lists them, newest first. `search` is a part of a name or of a member's address, or the start of an id. */
  orgs(options: CallOptions & { search?: string; plan?: string; pageSize?: number } = {}): Pages<OrgSummary> {
    return this.transport.pages("OperatorService/ListAllOrgs", options, "orgs", readOrg);
  }

  /** Returns one with its members and its limits. */
  async org(org: string, options: CallOptions = {}): Promise<OrgDetails> {
    return readDetails(await this.transport.call("OperatorService/InspectOrg", { ...options, org }));
  }

  /** Returns the ladder from the bottom, and last "unlimited". */
  async plans(options: CallOptions = {}): Promise<PlanSummary[]> {
    return (await this.transport.call("OperatorService/ListAllPlans", options)).plans;
  }

  /** Gives an org a plan, "unlimited", or "default". What it has already stays. */
  async assignPlan(org: string, plan: string, options: CallOptions = {}): Promise<OrgDetails> {
    return readDetails(await this.transport.call("OperatorService/AssignPlan", { ...options, org, plan }));
  }

  /** Changes the overrides that `limits` names. Null takes one away, and `clear` all of them first. */
  async overrideLimits(
    org: string,
    options: CallOptions & { limits?: Record<string, number | string | null>; clear?: boolean },
  ): Promise<OrgDetails> {
    const request = { ...options, org, limits: limitsMessage(options.limits ?? {}, "plan") };
    return readDetails(await this.transport.call("OperatorService/OverrideLimits", request));
  }

  /** Lists them by name. `search` is a part of a name, or a label as KEY=value. */
  nodes(options: CallOptions & { search?: string; pageSize?: number } = {}): Pages<Node> {
    return this.transport.pages("FleetService/ListNodes", options, "nodes", readNode);
  }

  /** Returns one, with the sandboxes that its drain can't move. */
  async node(name: string, options: CallOptions = {}): Promise<Node> {
    return readNode(await this.transport.call("FleetService/GetNode", { ...options, name }));
  }

  /** Changes what is given. `dedicate` names an org, and `share` opens the node to all. A `cap` of 0 is none. */
  async updateNode(
    name: string,
    options: CallOptions & {
      labels?: Record<string, string>;
      unlabel?: Entries;
      dedicate?: string;
      share?: boolean;
      cap?: number;
      maxTier?: Tier;
      address?: string;
    },
  ): Promise<Node> {
    const { dedicate, share, unlabel, ...rest } = options;
    refuseEmpty({ dedicate });
    if (share && dedicate !== undefined) throw invalid("dedicate is given with share", "Name an org, or pass share alone.");
    const request = { ...rest, name, unlabel: listed(unlabel), org: share ? "" : dedicate };
    return readNode(await this.transport.call("FleetService/UpdateNode", request));
  }

  /** Closes a node to new sandboxes. Those that are there go on. */
  async cordon(name: string, options: CallOptions = {}): Promise<Node> {
    return readNode(await this.transport.call("FleetService/CordonNode", { ...options, name }));
  }

  /** Opens it again, and ends its drain. */
  async uncordon(name: string, options: CallOptions = {}): Promise<Node> {
    return readNode(await this.transport.call("FleetService/UncordonNode", { ...options, name }));
  }

  /** Cordons it and has its sandboxes moved, without waiting. `allowRestart` lets them lose their memory. */
  async drain(name: string, options: CallOptions & { allowRestart?: boolean } = {}): Promise<Node> {
    return readNode(await this.transport.call("FleetService/DrainNode", { ...options, name }));
  }

  /** Makes a token with which one node can join. `secret`, which only this returns, goes in the node's token file. */
  async createJoinToken(maxTier: Tier, options: JoinOptions = {}): Promise<JoinToken & { secret: string }> {
    const { lifetime, ...rest } = options;
    refuseEmpty({ name: rest.name, address: rest.address, org: rest.org });
    const request = { ...rest, maxTier, lifetimeSeconds: seconds("lifetime", lifetime) };
    const { token, secret } = await this.transport.call("JoinService/CreateJoinToken", request);
    return { ...readJoinToken(token), secret };
  }

  /** Lists them, newest first. */
  joinTokens(options: CallOptions & { pageSize?: number } = {}): Pages<JoinToken> {
    return this.transport.pages("JoinService/ListJoinTokens", options, "tokens", readJoinToken);
  }

  /** Ends one that has not been used. */
  async withdrawJoinToken(id: string, options: CallOptions = {}): Promise<JoinToken> {
    return readJoinToken(await this.transport.call("JoinService/WithdrawJoinToken", { ...options, id }));
  }

  /** Shuts a node out, and returns how many sandboxes it holds, which are then lost. */
  async revokeNode(name: string, options: CallOptions = {}): Promise<number> {
    return (await this.transport.call("JoinService/RevokeNode", { ...options, name })).sandboxes;
  }

  /** Revokes a node that holds nothing, and frees its name. */
  async removeNode(name: string, options: CallOptions = {}): Promise<void> {
    await this.transport.call("JoinService/RemoveNode", { ...options, name });
  }

  /** Lists those who wait for an account, and those who have yet to take one, oldest first. */
  signUps(options: CallOptions & { search?: string; pageSize?: number } = {}): Pages<SignUp> {
    return this.transport.pages("OperatorService/ListSignUps", options, "signUps", readSignUp);
  }

  /** Lets an address sign up, with `invite` even one that isn't listed. Where no mail reaches people, it returns their link. */
  async admitSignUp(email: string, options: CallOptions & { invite?: boolean } = {}): Promise<string | undefined> {
    return (await this.transport.call("OperatorService/AdmitSignUp", { ...options, email })).link || undefined;
  }

  /** Takes an address off the list. A link that it has been sent works until it expires. */
  async removeSignUp(email: string, options: CallOptions = {}): Promise<void> {
    await this.transport.call("OperatorService/RemoveSignUp", { ...options, email });
  }

  /** Suspends all that is named, or nothing. With `abuse`, that is the suspension's kind. */
  async suspend(options: SuspensionTarget & { reason?: string; abuse?: boolean }): Promise<Suspension[]> {
    return (
      await this.transport.call("KillSwitchService/Suspend", { ...options, orgs: listed(options.orgs) })
    ).suspensions.map(readSuspension);
  }

  /** Lifts suspensions of one `kind`, by default "operator" and "abuse". */
  async unsuspend(options: SuspensionTarget & { kind?: Suspension["kind"] }): Promise<Lifting> {
    return readLifting(
      await this.transport.call("KillSwitchService/Unsuspend", { ...options, orgs: listed(options.orgs) }),
    );
  }

  /** Lists them, newest first. */
  suspensions(options: CallOptions & { org?: string; includeLifted?: boolean } = {}): Pages<Suspension> {
    return this.transport.pages("KillSwitchService/ListAllSuspensions", options, "suspensions", readSuspension);
  }

  /** Lists them, newest first. */
  abuseFlags(options: CallOptions & { org?: string; includeCleared?: boolean } = {}): Pages<AbuseFlag> {
    return this.transport.pages("KillSwitchService/ListAbuseFlags", options, "flags", readFlag);
  }

  /** What the org has done so far raises that signal no more. It lifts no suspension. */
  async clearAbuseFlag(flagId: string, options: CallOptions = {}): Promise<AbuseFlag> {
    return readFlag(await this.transport.call("KillSwitchService/ClearAbuseFlag", { ...options, id: flagId }));
  }

  /** Finds the sandboxes behind a preview's URL or a destination, `within` seconds of a time. */
  async trace(target: string, { within, ...rest }: CallOptions & { at?: Date; within?: number } = {}): Promise<Trace> {
    return readTrace(
      await this.transport.call("KillSwitchService/TraceReport", {
        ...rest,
        target,
        withinSeconds: seconds("within", within),
      }),
    );
  }

  /** Returns where an org stands, with the statement of a `month` such as "2027-01". */
  async billing(org: string, options: CallOptions & { month?: string } = {}): Promise<BillingInfo> {
    return readBilling(await this.transport.call("CreditService/GetOrgBilling", { ...options, org }));
  }

  /** Lists the changes of an org's credit, newest first. */
  ledger(org: string, options: CallOptions = {}): Pages<LedgerEntry> {
    return this.transport.pages("CreditService/ListOrgLedger", { ...options, org }, "entries", readLedgerEntry);
  }

  /** Adds credit, or with a negative amount takes it back. A repeat with the same `idempotencyKey` grants nothing more. */
  async grantCredit(
    org: string,
    amount: Amount,
    options: CallOptions & { note?: string; idempotencyKey?: string } = {},
  ): Promise<LedgerEntry> {
    const request = {
      ...options,
      org,
      amountNanos: nanos("amount", amount),
      idempotencyKey: options.idempotencyKey || newId(),
    };
    return readLedgerEntry(await this.transport.call("CreditService/GrantCredit", request));
  }

  /** Compares Hutch's books with Stripe's now, for one `org` or for all. */
  async reconcile(options: CallOptions & { org?: string } = {}): Promise<Reconciliation> {
    refuseEmpty({ org: options.org });
    return readReconciliation(await this.transport.call("CreditService/ReconcileBilling", options));
  }

  /** Returns what differed when each org was last compared. */
  async billingDifferences(options: CallOptions = {}): Promise<BillingDifference[]> {
    return readReconciliation(await this.transport.call("CreditService/ListBillingDifferences", options)).differences;
  }
}
