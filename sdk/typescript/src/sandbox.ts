import { type Metrics, type TimelineEntry, type TimelineKind, readEntry, readMetrics } from "./activity.js";
import { type Entries, checkPort, leading, listed, refuseEmpty, seconds, strings } from "./arguments.js";
import { type CodeOptions, type CodeStream, type RunCodeOptions, runCode, streamCode } from "./code.js";
import { type Command, Commands } from "./commands.js";
import { CodeContexts } from "./contexts.js";
import type {
  CreateOptions,
  ForkOptions,
  ListOptions,
  MemoryOptions,
  PauseOptions,
  RestoreOptions,
  TerminateOptions,
} from "./creating.js";
import { createMessage, make, startMessage } from "./creating.js";
import { type SandboxToken, readToken } from "./credentials.js";
import { UnavailableError } from "./errors.js";
import type { Execution } from "./execution.js";
import { Files } from "./files.js";
import type { Forward, ForwardOptions } from "./forward.js";
import { type Kept, type Pause, type SandboxInfo, readSandbox, warnOfDeletion, warnOfUnsavedWork } from "./info.js";
import type { Opening, Pages } from "./iterators.js";
import { type Outcome, forMatching } from "./matching.js";
import { Network } from "./network.js";
import type { CallOptions, ClientOptions } from "./options.js";
import { platform } from "./platform.js";
import { type ExposeOptions, type Preview, Previews, expose } from "./previews.js";
import { Process } from "./process.js";
import { type ProcessInfo, readProcess } from "./results.js";
import { type Commit, readCommit } from "./revisions.js";
import { type InlineSecret, loanMessage } from "./secrets.js";
import { Shell, type ShellOptions } from "./shell.js";
import { type Snapshot, readSnapshot } from "./snapshots.js";
import { Transport, withQuery } from "./transport.js";
import type { Message } from "./wire.js";

/**
 * An isolated computer. `await using` terminates one from `create` or `fork`, never one from `connect`.
 *
 * @example
 * await using sb = await Sandbox.create({ allow: "npm" }); // Reads HUTCH_URL and HUTCH_API_KEY.
 * console.log((await sb.exec("echo hi")).stdout);
 */
export class Sandbox extends Commands<Command> implements AsyncDisposable {
  readonly id: string;
  /** What it began with, as a fork or from a snapshot. `info` has that of a later resume or rollback. */
  readonly restored: Kept | undefined;
  /** Its files. */
  readonly files: Files;
  /** Its network rules and connections. */
  readonly network: Network;
  /** Its exposed ports, and the links to them. */
  readonly previews: Previews;
  /** Its kernels, for `runCode`. */
  readonly contexts: CodeContexts;
  readonly #transport: Transport;
  readonly #owned: boolean;

  private constructor(transport: Transport, { id, restored }: Message, owned: boolean) {
    super(transport, id);
    this.id = id;
    this.restored = restored || undefined;
    this.files = new Files(transport, id);
    this.network = new Network(transport, id);
    this.previews = new Previews(transport, id);
    this.contexts = new CodeContexts(transport, id);
    this.#transport = transport;
    this.#owned = owned;
  }

  /** @internal For the tools. */
  get transport(): Transport {
    return this.#transport;
  }

  /** Starts a sandbox, and returns once it takes commands. */
  static create(options?: CreateOptions): Promise<Sandbox>;
  /** Starts a sandbox from a template, and returns once it takes commands. */
  static create(template: string, options?: CreateOptions): Promise<Sandbox>;
  static async create(template?: string | CreateOptions, more?: CreateOptions): Promise<Sandbox> {
    const [transport, options] = Transport.from(leading<CreateOptions>("template", template, more));
    const rateTimeout = options.wait && Math.max(options.wait, transport.patience.rateTimeout ?? 30);
    const request = { ...createMessage(options), rateTimeout: rateTimeout || undefined };
    return new Sandbox(transport, await make(transport, "SandboxService/CreateSandbox", request), true);
  }

  /** Returns an existing sandbox, even an ended one, without waking it. In a browser, pass a sandbox token as `apiKey`. */
  static async connect(sandboxId: string, options: ClientOptions & CallOptions = {}): Promise<Sandbox> {
    const [transport, call] = Transport.from(options);
    const sandbox = new Sandbox(transport, { id: sandboxId }, false);
    warnOfDeletion(transport, await sandbox.info(call));
    return sandbox;
  }

  /** Lists the sandboxes that match every filter, newest first, ended ones too. */
  static list(options: ListOptions = {}): Pages<SandboxInfo> {
    const [transport, { states, metadata, ...rest }] = Transport.from(options);
    const request = { ...rest, states: listed(states), metadata: strings("metadata", metadata) };
    return transport.pages("SandboxService/ListSandboxes", request, "sandboxes", (m) =>
      warnOfDeletion(transport, readSandbox(m)),
    );
  }

  /** Terminates every sandbox that has all of `metadata`. One that fails doesn't stop the others: its outcome has the error. */
  static async terminateMatching(
    metadata: Record<string, string>,
    options: ClientOptions & TerminateOptions = {},
  ): Promise<Outcome[]> {
    const [transport, rest] = Transport.from(options);
    const outcomes = await forMatching(transport, "terminate", metadata, rest);
    for (const { info } of outcomes) if (info) warnOfUnsavedWork(transport, info);
    return outcomes;
  }

  /** Is `terminateMatching` for a pause. Those that are paused already are left out. */
  static async pauseMatching(
    metadata: Record<string, string>,
    options: ClientOptions & PauseOptions = {},
  ): Promise<Outcome[]> {
    const [transport, rest] = Transport.from(options);
    return forMatching(transport, "pause", metadata, rest);
  }

  /** Returns the sandbox's present state, also after it has ended. It doesn't wake a paused one. */
  async info(options: CallOptions = {}): Promise<SandboxInfo> {
    return readSandbox(await this.#call("SandboxService/GetSandbox", options));
  }

  /** Sets when the sandbox's timeout passes, counted from now, or from its resume if it is paused. */
  async setTimeout(timeout: number, options: CallOptions = {}): Promise<void> {
    await this.#call("SandboxService/SetTimeout", { ...options, timeoutSeconds: seconds("the timeout", timeout) });
  }

  /** Returns a shell that keeps `cd` and exports between commands. It makes no call. */
  shell(options: ShellOptions = {}): Shell {
    return new Shell(this.#transport, this.id, options);
  }

  /** Returns a handle to a command by its id. It makes no call. */
  process(processId: string): Process {
    return new Process(this.#transport, this.id, processId);
  }

  /** Lists the commands that are running or ended lately, oldest first. */
  async processes(options: CallOptions = {}): Promise<ProcessInfo[]> {
    return (await this.#call("ProcessService/ListProcesses", options)).processes.map(readProcess);
  }

  /**
   * Runs a cell on a kernel that keeps its state, on a template that has kernels, such as "python".
   * An exception in the code is a result, not an error.
   *
   * @example const { text, png, error } = await sb.runCode("x = 6 * 7; x");
   */
  runCode(code: string, options: RunCodeOptions = {}): Promise<Execution> {
    return runCode(this.#transport, this.id, code, options);
  }

  /** Runs a cell, and gives its output as it comes. Leaving the loop early interrupts it. */
  streamCode(code: string, options: CodeOptions = {}): Opening<CodeStream> {
    return streamCode(this.#transport, this.id, code, options);
  }

  /** Stops the sandbox until a call needs it. It is harmless twice. */
  async pause(options: PauseOptions = {}): Promise<Pause> {
    const { pause } = readSandbox(await this.#call("SandboxService/PauseSandbox", options));
    if (pause) return pause;
    throw new UnavailableError({
      message: "the pause is over",
      code: "sandbox_busy",
      cause: "Another call ended it.",
      remediation: "Pause it again.",
    });
  }

  /** Wakes the sandbox, as any call into it does. */
  async resume(options: MemoryOptions = {}): Promise<SandboxInfo> {
    return readSandbox(await this.#call("SandboxService/ResumeSandbox", options));
  }

  /** Starts copies of the sandbox: all, or none. */
  fork(count?: 1, options?: ForkOptions): Promise<[Sandbox]>;
  /** Starts copies of the sandbox: all, or none. */
  fork(count: 2, options?: ForkOptions): Promise<[Sandbox, Sandbox]>;
  /** Starts copies of the sandbox: all, or none. */
  fork(count: number | ForkOptions, options?: ForkOptions): Promise<Sandbox[]>;
  async fork(count?: number | ForkOptions, options?: ForkOptions): Promise<Sandbox[]> {
    const request = { ...startMessage(leading<ForkOptions>("count", count, options)), sandboxId: this.id };
    const { sandboxes } = await make(this.#transport, "SandboxService/ForkSandbox", request);
    return sandboxes.map((child: Message) => new Sandbox(this.#transport, child, true));
  }

  /** Keeps the sandbox's state in the store, and lets it go on. */
  async snapshot(name: string, options: MemoryOptions = {}): Promise<Snapshot> {
    return readSnapshot(await this.#call("SnapshotService/CreateSnapshot", { ...options, name }));
  }

  /** Goes back to one of its own snapshots. */
  async rollBack(snapshot: string, options: RestoreOptions = {}): Promise<SandboxInfo> {
    return readSandbox(await this.#call("SandboxService/RollBackSandbox", { ...options, snapshot }));
  }

  /**
   * Starts a lost sandbox again from its newest snapshot or checkpoint, without what it did since.
   *
   * Before its `loss.restorableAt` the error is `lease_holds`. For one that is not lost, it is `resume`.
   */
  async restore(options: RestoreOptions = {}): Promise<SandboxInfo> {
    return readSandbox(await this.#call("SandboxService/RestoreSandbox", options));
  }

  /**
   * Stores /workspace as a revision, paired with a new snapshot if `snapshot` names one.
   *
   * If the head has moved, it is kept as a side revision and this is a `ConflictError`, unless `force` is set.
   */
  async commit(options: CallOptions & { message?: string; force?: boolean; snapshot?: string } = {}): Promise<Commit> {
    return readCommit(await this.#call("WorkspaceService/CommitWorkspace", options));
  }

  /** Saves its workspace and volumes, and ends the sandbox. It is harmless twice. A save or a push that failed is a warning. */
  async terminate(options: TerminateOptions = {}): Promise<SandboxInfo> {
    return warnOfUnsavedWork(
      this.#transport,
      readSandbox(await this.#call("SandboxService/TerminateSandbox", options)),
    );
  }

  /** Gives a port a URL, or replaces all the settings of one that has it. The URL stays unless `label` changes. */
  expose(port: number, options: ExposeOptions = {}): Promise<Preview> {
    return expose(this.#transport, this.id, port, options);
  }

  /** Takes a port's URL away, closes its visitors' connections, and takes it out of every link. */
  async unexpose(port: number, options: CallOptions = {}): Promise<void> {
    await this.#call("PreviewService/Unexpose", { ...options, port });
  }

  /** Carries connections from a port of 127.0.0.1 on this machine, by default any free one, to `port` inside. Not in a browser. */
  async forward(port: number, options: ForwardOptions = {}): Promise<Forward> {
    checkPort("port", port, 1);
    return (await platform.local()).forward(this.#transport, this.#route(`ports/${port}`), options);
  }

  /** Is `forward` to the sandbox's SSH server, which lets whoever connects in as `user`, with no key. */
  async forwardSsh(user: string, options: ForwardOptions = {}): Promise<Forward> {
    return (await platform.local()).forward(this.#transport, withQuery(this.#route("ssh"), { user }), options);
  }

  /** Returns the key that `forwardSsh` leads to, as it follows the host in a line of known_hosts. */
  async sshHostKey(options: CallOptions = {}): Promise<string> {
    return (await this.#transport.text(this.#route("ssh/host-key"), options)).trim();
  }

  /** Returns a token for this sandbox's commands, code and files, to hand to a browser. By default it lasts 900 seconds. */
  async token({
    lifetime,
    ...rest
  }: CallOptions & { lifetime?: number; scopes?: readonly string[] } = {}): Promise<SandboxToken> {
    refuseEmpty({ scopes: rest.scopes });
    return readToken(
      await this.#call("CredentialService/CreateSandboxToken", {
        ...rest,
        lifetimeSeconds: seconds("lifetime", lifetime),
      }),
    );
  }

  /** Gives the running sandbox a secret, or replaces the one of that name. Its placeholder stays the same. */
  async lend(secret: string | InlineSecret, options: CallOptions = {}): Promise<void> {
    await this.#call("SecretService/LendSecret", { ...options, secret: loanMessage(secret) });
  }

  /** Takes a secret from the running sandbox. */
  async withdraw(name: string, options: CallOptions = {}): Promise<void> {
    await this.#call("SecretService/WithdrawSecret", { ...options, name });
  }

  /** Returns what the sandbox has used in the last hour. It neither wakes it nor keeps it awake. */
  async metrics(options: CallOptions = {}): Promise<Metrics> {
    return readMetrics(await this.#call("SandboxService/GetMetrics", options));
  }

  /** Lists what it did, newest first, also after it has ended. Default: every kind that the caller may see. */
  timeline({
    kinds,
    ...rest
  }: CallOptions & { kinds?: Entries<TimelineKind>; pageSize?: number } = {}): Pages<TimelineEntry> {
    return this.#transport.pages(
      "SandboxService/ListTimeline",
      { ...rest, sandboxId: this.id, kinds: listed(kinds) },
      "entries",
      readEntry,
    );
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#owned) await this.terminate();
  }

  #route(rest: string): string {
    return `/v1/sandboxes/${encodeURIComponent(this.id)}/${rest}`;
  }

  #call(procedure: string, fields: Message): Promise<Message> {
    return this.#transport.call(procedure, { ...fields, sandboxId: this.id });
  }
}
