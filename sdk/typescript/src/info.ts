// What Hutch says about a sandbox.
import type { NetworkRules } from "./network.js";
import type { Tier } from "./placement.js";
import { type AttachedWorkspace, readAttached } from "./revisions.js";
import type { Transport } from "./transport.js";
import type { VolumeMount } from "./volumes.js";
import { each, int, optional, orNone, reader, same, time } from "./wire.js";

export type OnTimeout = "pause" | "terminate";
/** Memory includes processes and files. */
export type Kept = "memory" | "files";
export type SandboxState = "starting" | "running" | "pausing" | "paused" | "resuming" | "terminating" | "terminated";

/** Why a sandbox is paused, and what is kept of it. */
export interface Pause {
  reason: "requested" | "timeout" | "idle" | "suspended" | "not_resumed" | "drain" | "restored";
  kept: Kept;
  pausedAt: Date;
  /** It is safe in the store, and survives the loss of its node. The kernel runtime's memory never does. */
  stored: boolean;
  /** When it is terminated, unless it is resumed first. */
  deleteAt: Date;
  /** Set once notice of that has been given. */
  noticedAt?: Date;
}

/** The last time that the drain of a node moved a sandbox to another. */
export interface Move {
  movedAt: Date;
  kept: Kept;
  /** How often it has been moved. */
  count: number;
}

/** Since when a sandbox is lost, and what `restore` would start it from. */
export interface Loss {
  /** No replica hears from its node, or that answers and doesn't have it. */
  reason: "unreachable" | "missing";
  since: Date;
  /** When its node's lease is out. */
  restorableAt: Date;
  /** Undefined if there is nothing to restore it from. */
  source?: "checkpoint" | "snapshot" | "pause" | "fork";
  sourceId?: string;
  sourceAt?: Date;
  /** When it is terminated, unless it is restored or back by then. */
  deleteAt?: Date;
}

/** A sandbox, as it was when it was read. */
export interface SandboxInfo {
  id: string;
  project: string;
  state: SandboxState;
  endReason?: "requested" | "timeout" | "retention" | "start_failed" | "lost";
  template: string;
  templateDigest: string;
  runtime: string;
  tier: Tier;
  vcpu: number;
  memoryMib: number;
  diskMib: number;
  metadata: Record<string, string>;
  createdAt: Date;
  /** When its timeout passes. Undefined while it is paused. */
  expiresAt?: Date;
  endedAt?: Date;
  /** How often it was started again from its files, which ends its processes. */
  restarts: number;
  /** What it can do: any of "linux", "own_kernel", "mount", "namespaces", "net_admin" and "docker". */
  capabilities: string[];
  network?: NetworkRules;
  /** The names of those that it was lent. */
  secrets: string[];
  /** What it was created from, if not a template. */
  image?: string;
  onTimeout?: OnTimeout;
  /** Seconds of idleness after which it is paused. Zero is never. */
  idle: number;
  /** Seconds for which it is kept while paused. */
  retention: number;
  pause?: Pause;
  /** What its last resume, rollback, fork or start from a snapshot began with. */
  restored?: Kept;
  /** Why that was files alone. */
  restoredNote?: string;
  /** The sandbox that it is a fork of. */
  parentId?: string;
  snapshotId?: string;
  workspace?: AttachedWorkspace;
  volumes: VolumeMount[];
  /** How many more forks it and its descendants may make from inside. */
  forkBudget: number;
  /** Why it is still terminating: its workspace or a volume could not be saved yet. Hutch tries again. */
  saveError?: string;
  /** Whether a preview's visitor wakes it. */
  autoResume: boolean;
  /** Set while it is suspended. If its state is "running", it is frozen. */
  suspendedAt?: Date;
  lastMove?: Move;
  /** Set while it is lost. Its state stays what it was. */
  loss?: Loss;
  /** When it was last restored after a loss. */
  restoredAt?: Date;
  /** Seconds between its checkpoints. Zero is never. */
  checkpoint: number;
  /** Its files as they were then are in the store. */
  checkpointAt?: Date;
  /** Why the last try failed. */
  checkpointError?: string;
}

const readLoss = reader<Loss>({
  since: time,
  restorableAt: time,
  source: orNone,
  sourceId: orNone,
  sourceAt: optional(time),
  deleteAt: optional(time),
});

export const readSandbox = reader<SandboxInfo>({
  endReason: orNone,
  vcpu: int,
  memoryMib: int,
  diskMib: int,
  createdAt: time,
  expiresAt: optional(time),
  endedAt: optional(time),
  restarts: int,
  network: orNone,
  secrets: each((secret) => secret.name),
  image: orNone,
  onTimeout: orNone,
  idle: ["idleSeconds", int],
  retention: ["retentionSeconds", int],
  pause: optional(reader<Pause>({ pausedAt: time, deleteAt: time, noticedAt: optional(time) })),
  restored: orNone,
  restoredNote: orNone,
  parentId: orNone,
  snapshotId: orNone,
  workspace: optional(readAttached),
  volumes: each(same),
  forkBudget: int,
  saveError: orNone,
  suspendedAt: optional(time),
  lastMove: optional(reader<Move>({ movedAt: time, count: int })),
  loss: optional(readLoss),
  restoredAt: optional(time),
  checkpoint: ["checkpointSeconds", int],
  checkpointAt: optional(time),
  checkpointError: orNone,
});

export function warnOfDeletion(transport: Transport, info: SandboxInfo): SandboxInfo {
  if (info.pause?.noticedAt) {
    transport.warn(
      `the paused sandbox ${info.id} will be deleted at ${info.pause.deleteAt.toISOString()}, unless it is resumed`,
    );
  }
  return info;
}

export function warnOfUnsavedWork(transport: Transport, info: SandboxInfo): SandboxInfo {
  const { id, workspace, saveError } = info;
  // Quoted, as a guest or a git remote may have written part of it.
  const warn = (message: string, detail: unknown) => transport.warn(`${message} ${JSON.stringify(detail)}`);
  if (workspace?.leftOut.length) warn(`the workspace of the sandbox ${id} is committed without`, workspace.leftOut);
  if (saveError && info.state === "terminated")
    warn(`the sandbox ${id} has ended, and could not be saved as usual:`, saveError);
  else if (saveError)
    warn(`the sandbox ${id} is not saved yet, so its files are kept and Hutch tries again:`, saveError);
  if (workspace?.pushError)
    warn(`the workspace of the sandbox ${id} is committed, but not pushed:`, workspace.pushError);
  return info;
}
