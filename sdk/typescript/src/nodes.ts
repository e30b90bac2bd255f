// What the operator sees of the nodes.
import type { Tier } from "./placement.js";
import { each, int, optional, orNone, reader, same, time } from "./wire.js";

/** What a node says of itself. */
export interface NodeStatus {
  /** Of Hutch. Undefined if that is too old to say. */
  version?: string;
  runtime: string;
  tier: Tier;
  cpus: number;
  memoryMib: number;
  maxSandboxes: number;
  committedVcpu: number;
  committedMemoryMib: number;
  shortOfMemory: boolean;
  shortOfDisk: boolean;
  /** Zero unless it pins CPUs. */
  cores: number;
  freeCores: number;
}

/** One that a drain could not move at its last try. */
export interface StuckSandbox {
  sandboxId: string;
  orgId: string;
  reason: string;
}

/** How far a node's drain has come. */
export interface Drain {
  startedAt: Date;
  allowRestart: boolean;
  /** Nothing is left that needs the node. */
  done: boolean;
  sandboxesLeft: number;
  snapshotsLeft: number;
  stuck: number;
  /** The first 100. A list of nodes leaves them out. */
  stuckSandboxes: StuckSandbox[];
}

/** A host of sandboxes. */
export interface Node {
  name: string;
  address: string;
  labels: Record<string, string>;
  /** The org that it is dedicated to. */
  orgId?: string;
  orgName?: string;
  cap?: number;
  /** Those that it runs, or holds frozen. */
  sandboxes: number;
  /** Of the org that it is dedicated to. A list of nodes leaves this zero. */
  sandboxesOnSharedNodes: number;
  /** Undefined unless it answers. */
  status?: NodeStatus;
  cordonedAt?: Date;
  drain?: Drain;
  createdAt: Date;
  maxTier?: Tier;
  revokedAt?: Date;
  certificateExpiresAt?: Date;
  heardAt?: Date;
  lostAt?: Date;
}

const readStatus = reader<NodeStatus>({
  version: orNone,
  cpus: int,
  memoryMib: int,
  maxSandboxes: int,
  committedVcpu: int,
  committedMemoryMib: int,
  cores: int,
  freeCores: int,
});

const readDrain = reader<Drain>({
  startedAt: time,
  sandboxesLeft: int,
  snapshotsLeft: int,
  stuck: int,
  stuckSandboxes: each(same),
});

export const readNode = reader<Node>({
  orgId: orNone,
  orgName: orNone,
  cap: orNone,
  sandboxes: int,
  sandboxesOnSharedNodes: int,
  status: optional(readStatus),
  cordonedAt: optional(time),
  drain: optional(readDrain),
  createdAt: time,
  maxTier: orNone,
  revokedAt: optional(time),
  certificateExpiresAt: optional(time),
  heardAt: optional(time),
  lostAt: optional(time),
});
