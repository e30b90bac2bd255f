// What a sandbox is created, forked and found with.
import { type Entries, listed, newId, seconds, strings } from "./arguments.js";
import type { OnTimeout, SandboxState } from "./info.js";
import { type Mode, type RuleOptions, rulesMessage } from "./network.js";
import type { CallOptions, ClientOptions } from "./options.js";
import type { Tier } from "./placement.js";
import type { GitOutput } from "./revisions.js";
import { type InlineSecret, loanMessage } from "./secrets.js";
import { briefly } from "./stream.js";
import type { Transport } from "./transport.js";
import type { VolumeMount } from "./volumes.js";
import type { Message } from "./wire.js";

export interface MemoryOptions extends CallOptions {
  /** True insists on processes, and false takes files only. Default: the most that can be had. */
  memory?: boolean;
}

export interface RestoreOptions extends MemoryOptions {
  /** Needed if the sandbox was handed a secret's value. */
  inheritSecrets?: boolean;
}

export interface PauseOptions extends MemoryOptions {
  /** Returns only once the pause would survive the loss of its node. */
  waitStored?: boolean;
}

export interface TerminateOptions extends CallOptions {
  /** Saves neither its workspace nor its volumes. */
  discard?: boolean;
}

interface StartOptions extends RestoreOptions {
  /** Seconds until `onTimeout`. Default: 3600, or for a fork its parent's. */
  timeout?: number;
  /** Default: "pause", or for a fork its parent's. */
  onTimeout?: OnTimeout;
  /** Labels to find it by. A fork has its parent's too. */
  metadata?: Record<string, string>;
  /** Repeating the call with the same key gives what the first gave. Default: a new one. */
  idempotencyKey?: string;
}

export interface ForkOptions extends StartOptions {
  /** Default 1. */
  count?: number;
}

export interface CreateOptions extends StartOptions, RuleOptions, ClientOptions {
  /** NAME, NAME:TAG or NAME@DIGEST. Default "base". "python" runs code. */
  template?: string;
  /** An image in a registry, instead of a template. */
  image?: string;
  /** Names the secret with that registry's USER:PASSWORD. */
  registrySecret?: string;
  /** Starts the image's ENTRYPOINT and CMD in the background, as the process "entrypoint". */
  runEntrypoint?: boolean;
  /** A snapshot's name or id, instead of a template. `memory` and `inheritSecrets` are about it. */
  snapshot?: string;
  /** Default 1. */
  vcpu?: number;
  /** Default 1024. */
  memoryMib?: number;
  /** Default 4096. */
  diskMib?: number;
  /** Variables for every command. */
  env?: Record<string, string>;
  /** It is paused after being idle for so many seconds. 0 is never. Default 600. */
  idle?: number;
  /** Seconds for which a pause is kept. Default: 30 days. */
  retention?: number;
  /** Its files are stored every so many seconds, so that it can be restored if its node is lost. Default: never. */
  checkpoint?: number;
  /** It runs only on a node that isolates this strongly. */
  minTier?: Tier;
  /** It runs only on a node that has all of these. */
  nodeLabels?: Record<string, string>;
  /** Without this and any rules, it has the project's default rules, or else reaches nothing. */
  network?: Mode;
  /** Names from the vault, or inline ones. */
  secrets?: Entries<string | InlineSecret>;
  /** Fills /workspace, and is committed at the end. */
  workspace?: string;
  /** The workspace's revision to start with. Default: its head. */
  revision?: string;
  /** Where the workspace is pushed at the end. */
  output?: GitOutput;
  /** Names, or mounts. */
  volumes?: Entries<string | VolumeMount>;
  /** How many forks it and its descendants may make from inside. Default none. */
  forkBudget?: number;
  /** Whether a visitor whom one of its previews lets in wakes it. Default true. */
  autoResume?: boolean;
  /** Seconds to wait in line for quota, or for room on a node. At most 3600. */
  wait?: number;
}

export interface ListOptions extends CallOptions, ClientOptions {
  /** Any of these. */
  states?: Entries<SandboxState>;
  template?: string;
  /** All of these labels. */
  metadata?: Record<string, string>;
  idPrefix?: string;
  /** Only the forks of this sandbox. */
  parentId?: string;
  pageSize?: number;
}

export function startMessage({ timeout, metadata, ...rest }: StartOptions): Message {
  return {
    ...rest,
    timeoutSeconds: seconds("timeout", timeout),
    metadata: strings("metadata", metadata),
  };
}

export function createMessage(options: Omit<CreateOptions, keyof ClientOptions>): Message {
  const { env, idle, retention, checkpoint, nodeLabels, network, allow, deny, http, secrets, volumes, wait, ...rest } =
    options;
  const hasRules = [network, allow, deny, http].some((given) => given !== undefined);
  return {
    ...startMessage(rest),
    env: strings("env", env),
    idleSeconds: seconds("idle", idle),
    retentionSeconds: seconds("retention", retention),
    checkpointSeconds: seconds("checkpoint", checkpoint),
    nodeLabels: strings("nodeLabels", nodeLabels),
    network: hasRules ? rulesMessage(network, { allow, deny, http }) : undefined,
    secrets: listed(secrets).map(loanMessage),
    volumes: listed(volumes).map((volume) => (typeof volume === "string" ? { volume } : volume)),
    waitSeconds: seconds("wait", wait),
  };
}

const answerMs = 2000;

/**
 * Creates or forks. A caller who aborts can come back for the sandboxes only with a key of their own. Without one, the
 * call has a moment to answer, so that what it has made is not left behind.
 */
export async function make(transport: Transport, procedure: string, { signal, ...request }: Message): Promise<Message> {
  const keyed = { ...request, idempotencyKey: request.idempotencyKey || newId() };
  if (!signal || request.idempotencyKey) return transport.call(procedure, { ...keyed, signal });
  signal.throwIfAborted();
  const late = new AbortController();
  let timer: ReturnType<typeof setTimeout> | undefined;
  const abort = () => (timer = setTimeout(() => late.abort(), answerMs));
  signal.addEventListener("abort", abort);
  try {
    const answer = await transport.call(procedure, { ...keyed, signal: late.signal });
    const discard = ({ id }: Message) =>
      transport.call("SandboxService/TerminateSandbox", { ...briefly(), sandboxId: id, discard: true });
    if (signal.aborted) await Promise.allSettled((answer.sandboxes ?? [answer]).map(discard));
    signal.throwIfAborted();
    return answer;
  } catch (error) {
    throw signal.aborted ? signal.reason : error;
  } finally {
    clearTimeout(timer);
    signal.removeEventListener("abort", abort);
  }
}
