// The methods that the .proto files mark as IDEMPOTENT. A test keeps the two the same.
const methods = {
  ApprovalService: "ListApprovals GetApproval",
  AuditService: "SearchAudit TailAudit GetAuditStatus GetAuditCheckpoint GetAuditKey VerifyAudit GetReceipt",
  BillingService: "GetBilling ListLedger ListInvoices ListSpendingCaps",
  CodeService: "RunCode CreateContext ListContexts",
  CredentialService: "WhoAmI ListCredentials",
  CreditService: "GetOrgBilling ListOrgLedger ListBillingDifferences",
  FileService: "StatFile ListFiles MakeDir",
  FleetService: "ListNodes GetNode CordonNode UncordonNode DrainNode",
  JoinService: "ListJoinTokens WithdrawJoinToken RevokeNode",
  KillSwitchService: "ListAllSuspensions ListAbuseFlags TraceReport",
  NetworkService: "ListConnections GetNetworkPolicy",
  OperatorService: "ListAllOrgs InspectOrg ListAllPlans ListSignUps",
  OrgService: "ListMembers ListInvitations ListRoles ListProjects",
  PlacementService: "GetPlacement",
  PolicyService: `
    CheckPolicy GetPolicy ListPolicies ListPolicyVersions ExplainPolicy SimulatePolicy SuggestPolicy ListStarterPolicies`,
  PreviewService: "ListPreviews ListPreviewLinks GetPreviewSettings",
  ProcessService: "Exec StreamExec StartProcess AttachProcess ListProcesses WriteStdin ResizeTerminal",
  QuotaService: "GetQuota",
  SandboxService: `
    CreateSandbox GetSandbox ListSandboxes SetTimeout PauseSandbox ResumeSandbox ForkSandbox TerminateSandbox
    RestoreSandbox
    TerminateSandboxes PauseSandboxes GetMetrics ListTimeline`,
  SecretService: "ListSecrets",
  SinkService: "ListSinks ListSinkDeliveries",
  SnapshotService: "GetSnapshot ListSnapshots",
  SsoService: "GetSso",
  SuspensionService: "ListSuspensions",
  TemplateService: "GetBuild ListBuilds ReadBuildLog GetTemplate ListTemplates",
  UsageService: "GetUsage",
  VolumeService: "GetVolume ListVolumes",
  WorkspaceService: "GetWorkspace ListWorkspaces ListRevisions ListRevisionFiles DiffRevisions",
};

export const safeToRepeat: ReadonlySet<string> = new Set(
  Object.entries(methods).flatMap(([service, names]) =>
    Array.from(names.matchAll(/\w+/g), ([name]) => `${service}/${name}`),
  ),
);
