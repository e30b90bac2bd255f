/**
 * All of the SDK, without anything of Node's. In a browser, give `Sandbox.connect` a `url` and a sandbox token.
 *
 * @packageDocumentation
 */
export type { Metrics, RecordedCommand, Sample, TimelineEntry, TimelineKind } from "./activity.js";
export { type Approval, type ApprovalState, Approvals } from "./approvals.js";
export type { Entries } from "./arguments.js";
export { Audit, AuditTail } from "./audit.js";
export type { AuditEntry, AuditFilter, AuditRecord, AuditStatus, Receipt, RecordKind } from "./audit.js";
export { Billing } from "./billing.js";
export type { BuildCallbacks, BuildOptions, BuildStep, TemplateOptions } from "./building.js";
export { type Build, Builds } from "./builds.js";
export { type CodeOptions, CodeStream, type Language, type RunCodeOptions } from "./code.js";
export type { Command, CommandOptions, ExecOptions } from "./commands.js";
export { CodeContext, CodeContexts, type ContextOptions } from "./contexts.js";
export type {
  CreateOptions,
  ForkOptions,
  ListOptions,
  MemoryOptions,
  PauseOptions,
  RestoreOptions,
  TerminateOptions,
} from "./creating.js";
export { type Credential, type CredentialKind, Credentials, type Identity, type SandboxToken } from "./credentials.js";
export {
  ApprovalPendingError,
  AuthenticationError,
  ConflictError,
  type ErrorFields,
  HutchError,
  HutchWarning,
  InvalidArgumentError,
  LimitError,
  NotFoundError,
  PermissionDeniedError,
  PreconditionError,
  RateLimitError,
  SuspendedError,
  UnavailableError,
} from "./errors.js";
export type { CodeError, CodeEvent, CodeResult, CodeTable, Execution } from "./execution.js";
export {
  type FileEvent,
  type FileInfo,
  type FileOptions,
  Files,
  type ReadOptions,
  Watch,
  type WatchOptions,
} from "./files.js";
export type { Forward, ForwardOptions } from "./forward.js";
export type { OnProgress } from "./http.js";
export type { Kept, Loss, Move, OnTimeout, Pause, SandboxInfo, SandboxState } from "./info.js";
export type {
  AbuseFlag,
  BillingDifference,
  Lifting,
  OrgDetails,
  OrgLimit,
  OrgSummary,
  PlanSummary,
} from "./installation.js";
export type { Reconciliation, Sighting, SignUp, Trace } from "./installation.js";
export type { Opening, Pages } from "./iterators.js";
export type { JoinOptions, JoinToken } from "./joining.js";
export type { Drain, Node, NodeStatus, StuckSandbox } from "./nodes.js";
export { Login, type PendingLogin } from "./login.js";
export type { Outcome } from "./matching.js";
export { Network, NetworkPolicy } from "./network.js";
export type {
  Connection,
  Mode,
  NetworkPolicyInfo,
  NetworkRules,
  PolicyKind,
  RuleOptions,
  Traffic,
  Verdict,
} from "./network.js";
export { Operator, type SuspensionTarget } from "./operator.js";
export type { CallOptions, ClientOptions, Patience } from "./options.js";
export { type Invitation, type Member, Org, type Project, type Role } from "./org.js";
export { Output, type OutputCallbacks } from "./output.js";
export { type NodeKind, Placement, type PlacementInfo, type Tier } from "./placement.js";
export { Policies } from "./policies.js";
export type {
  Explanation,
  Level,
  LevelOptions,
  Policy,
  PolicyChange,
  Ruling,
  Simulation,
  Suggestion,
} from "./policies.js";
export { type ForwardAuth, PreviewSettings, type PreviewSettingsInfo } from "./preview-settings.js";
export { type ExposeOptions, type Preview, type PreviewLink, Previews, type Share } from "./previews.js";
export { Process } from "./process.js";
export { type CapOptions, type Quota, type QuotaLimit, Quotas } from "./quotas.js";
export type { Chunk, Denial, Exit, Limit, ProcessInfo, Result } from "./results.js";
export type { AttachedWorkspace, Change, Commit, GitOutput, Push, Revision, RevisionFile } from "./revisions.js";
export { Sandbox } from "./sandbox.js";
export { Secrets } from "./secrets.js";
export type { InlineSecret, OAuthClient, Secret, SecretMode, SecretPolicy, SecretScope } from "./secrets.js";
export { Shell, type ShellOptions } from "./shell.js";
export { type Destination, type Sink, type SinkDelivery, type SinkKind, type SinkStream, Sinks } from "./sinks.js";
export { type Snapshot, Snapshots } from "./snapshots.js";
export { type Domain, Sso, type SsoInfo } from "./sso.js";
export type {
  Amount,
  BillingInfo,
  Invoice,
  LedgerEntry,
  SpendingCap,
  Statement,
  Subscription,
  TopUp,
} from "./statements.js";
export { type Suspension, Suspensions } from "./suspensions.js";
export { type Template, Templates } from "./templates.js";
export type { Content, TransferOptions } from "./transfers.js";
export { type Prices, Usage, type UsageOptions, type UsageReport, type UsageRow } from "./usage.js";
export { type Volume, type VolumeMount, Volumes } from "./volumes.js";
export { type RevisionOptions, type Workspace, Workspaces } from "./workspaces.js";
