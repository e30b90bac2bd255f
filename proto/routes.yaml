# What the API's reference has beyond the .proto files and internal/fault. `./task generate` reads it, and
# TestTheReferenceHasEveryRouteAndItsPermission holds it to the routes and permissions that the tests prove.

# For each service, what its calls need. A key names one call or several.
permissions:
  SandboxService:
    CreateSandbox: "`sandbox.create`. For `run_entrypoint` or a snapshot, `process.exec`. For a workspace or a volume, `files.read` and, to write it, `files.write`"
    ForkSandbox: "`sandbox.create` and `process.exec`"
    GetSandbox ListSandboxes GetMetrics: "`sandbox.read`"
    ListTimeline: "`sandbox.read`. It has commands with `process.read`, and approvals with `approvals.read`"
    SetTimeout PauseSandbox TerminateSandbox PauseSandboxes TerminateSandboxes: "`sandbox.manage`"
    ResumeSandbox: "`sandbox.manage`. Another call that wakes a sandbox needs only its own"
    RollBackSandbox RestoreSandbox: "`sandbox.manage` and `process.exec`"
  OperatorService:
    ListAllOrgs InspectOrg ListAllPlans AssignPlan OverrideLimits ListSignUps AdmitSignUp RemoveSignUp: "`installation.operate`"
  JoinService:
    CreateJoinToken ListJoinTokens WithdrawJoinToken RevokeNode RemoveNode: "`installation.operate`"
  FleetService:
    ListNodes GetNode UpdateNode CordonNode UncordonNode DrainNode: "`installation.operate`"
  SnapshotService:
    CreateSnapshot DeleteSnapshot: "`sandbox.manage`"
    GetSnapshot ListSnapshots: "`sandbox.read`"
  WorkspaceService:
    GetWorkspace ListWorkspaces ListRevisions ListRevisionFiles DiffRevisions: "`files.read`"
    PushRevision: "`files.read`. With a secret, `sandbox.create` too"
    CreateWorkspace: "`files.write`. For a branch, `files.read` too"
    CommitWorkspace: "`files.write`. With a snapshot, `sandbox.manage` too"
    RestoreRevision DeleteWorkspace: "`files.write`"
  VolumeService:
    GetVolume ListVolumes: "`files.read`"
    CreateVolume DeleteVolume: "`files.write`"
  ProcessService:
    Exec StreamExec StartProcess SignalProcess WriteStdin ResizeTerminal: "`process.exec`"
    ListProcesses AttachProcess: "`process.read`"
  CodeService:
    RunCode CreateContext RestartContext InterruptContext DeleteContext: "`process.exec`"
    ListContexts: "`process.read`"
  FileService:
    StatFile ListFiles WatchFiles: "`files.read`"
    MakeDir MoveFile RemoveFile: "`files.write`"
  TemplateService:
    BuildTemplate StartBuild: "`templates.write` and `sandbox.create`"
    GetTemplate ListTemplates GetBuild ListBuilds ReadBuildLog: "`templates.read`"
    TagTemplate DeleteTemplate CancelBuild: "`templates.write`"
  PreviewService:
    Expose Unexpose CreatePreviewLink RevokePreviewLink: "`process.exec`"
    ListPreviews ListPreviewLinks: "`sandbox.read`"
    GetPreviewSettings: Any credential
    SetPreviewSettings RotatePreviewKey: "`org.manage`"
  NetworkService:
    UpdateNetwork: "`sandbox.manage`"
    ListConnections: "`sandbox.read`"
    GetNetworkPolicy: Any credential
    SetNetworkPolicy: "`org.manage`"
  SecretService:
    ListSecrets: "`secrets.read`"
    PutSecret DeleteSecret: "`secrets.write`, or for the org's and for OAuth `secrets.manage`"
    ConnectSecret DisconnectSecret: "`secrets.manage`"
    LendSecret WithdrawSecret: "`sandbox.manage`"
  PolicyService:
    CheckPolicy GetPolicy ListPolicies ListPolicyVersions ExplainPolicy: "`policy.read`"
    ApplyPolicy: "`policy.manage`"
    SimulatePolicy SuggestPolicy: "`audit.read`"
    ListStarterPolicies: Any credential
  ApprovalService:
    ListApprovals: "`approvals.read`"
    GetApproval: Any credential gets those that it caused, and `approvals.read` the others
    DecideApproval: "`approvals.decide`"
  AuditService:
    SearchAudit TailAudit GetAuditStatus GetAuditCheckpoint VerifyAudit: "`audit.read`"
    SetAuditRetention: "`audit.manage`"
    GetReceipt: "`sandbox.read` and `process.read`"
    GetAuditKey: Any credential
  SinkService:
    CreateSink ListSinks UpdateSink RotateSinkSecret DeleteSink TestSink ReplaySink ListSinkDeliveries: "`audit.manage`"
  SuspensionService:
    ListSuspensions: Any credential
    EmergencyStop LiftEmergencyStop: "`org.manage`"
  KillSwitchService:
    Suspend Unsuspend ListAllSuspensions ListAbuseFlags ClearAbuseFlag TraceReport: "`installation.operate`"
  UsageService:
    GetUsage: &usage "`sandbox.read`, or for all projects `billing.read`"
  BillingService:
    GetBilling ListLedger ListInvoices ListSpendingCaps: "`billing.read`"
    SetSpendingCap SetTopUp CreateCheckout ChangeSubscription CreatePortal: "`billing.manage`"
  CreditService:
    GetOrgBilling ListOrgLedger GrantCredit ReconcileBilling ListBillingDifferences: "`installation.operate`"
  QuotaService:
    GetQuota: Any credential
    SetCaps: "`org.manage`"
  PlacementService:
    GetPlacement: Any credential
    SetMinTier: "`org.manage`"
  CredentialService:
    WhoAmI: Any credential
    ListCredentials: "`keys.read`, or for tokens `tokens.manage`"
    CreateCredential RotateCredential RevokeCredential: "`keys.manage`, or for tokens `tokens.manage`"
    CreateSandboxToken: "`sandbox.read`, and the scopes that it is to have"
  OrgService:
    ListMembers ListRoles ListProjects: "`members.read`"
    Invite ListInvitations WithdrawInvitation SetMember RemoveMember: "`members.manage`, or for a project's members `projects.manage`"
    CreateRole UpdateRole DeleteRole: "`roles.manage`"
    CreateProject UpdateProject DeleteProject: "`projects.manage`"
    RenameOrg: "`org.manage`"
    TransferOrg DeleteOrg: "`org.own`"
  SsoService:
    GetSso: "`org.manage`"
    SetProvider DeleteProvider SetProviderRequired SetGroupRoles AddDomain VerifyDomain RemoveDomain: "`org.own`"
  LoginService:
    StartLogin PollLogin: No credential
    EndLogin: Any personal token

# The plain HTTP routes. A body is a media type, or the name of a message, which is sent as JSON.
routes:
  - route: GET /v1/sandboxes/{id}/file
    name: ReadFile
    about: Downloads a file, or one range of it. The answer's `ETag` changes when the file does, so compare it when resuming.
    permission: "`files.read`"
    repeatable: true
    parameters:
      - &sandbox { name: id, in: path, about: The sandbox. }
      - &path { name: path, required: true, about: A relative one starts where commands do. }
      - &user { name: user, about: As in `Command`. }
      - { name: Range, in: header, about: "One range: `bytes=0-99`, `bytes=100-` or `bytes=-100`." }
    gives: { 200: [application/octet-stream], 206: [application/octet-stream] }
  - route: PUT /v1/sandboxes/{id}/file
    name: WriteFile
    about: Uploads a file's new content.
    permission: "`files.write`"
    repeatable: true
    parameters: [*sandbox, *path, *user, { name: mode, about: "In octal, as chmod takes it." }]
    takes: application/octet-stream
    gives: { 200: [FileInfo] }
  - route: GET /v1/sandboxes/{id}/tree
    name: ReadTree
    about: "Downloads a directory as an uncompressed tar archive. The sandbox wrote it: unpack it with care."
    permission: "`files.read`"
    repeatable: true
    parameters: [*sandbox, *path, *user]
    gives: { 200: [application/x-tar] }
  - route: PUT /v1/sandboxes/{id}/tree
    name: WriteTree
    about: Unpacks an uncompressed tar archive into a directory.
    permission: "`files.write`"
    repeatable: true
    parameters: [*sandbox, *path, *user]
    takes: application/x-tar
    gives: { 200: [FileInfo] }
  - route: GET /v1/workspaces/{id}/file
    name: ReadRevisionFile
    about: Downloads a file of a workspace, with no sandbox.
    permission: "`files.read`"
    repeatable: true
    parameters:
      - { name: id, in: path, about: The workspace's name. }
      - { name: path, required: true, about: Within the workspace. }
      - { name: revision, about: "Default: the head." }
    gives: { 200: [application/octet-stream] }
  - route: POST /v1/uploads
    name: Upload
    about: "Uploads a tar archive, compressed or not: a build's context or an image."
    permission: "`templates.write`"
    takes: application/octet-stream
    gives: { 200: [Upload] }
  - route: GET /v1/templates/{id}/archive
    name: ExportTemplate
    about: Downloads a template, as an OCI layout in a tar archive.
    permission: "`templates.read`"
    repeatable: true
    parameters: [{ name: id, in: path, about: The template. }]
    gives: { 200: [application/x-tar] }
  - route: GET /v1/audit/export
    name: ExportAudit
    about: Downloads the audit trail, oldest first. docs/audit.md has the format.
    permission: "`audit.read`"
    repeatable: true
    parameters: [{ name: format, about: "`jsonl`, the default, or `csv`." }]
    query: { message: AuditFilter }
    gives: { 200: [application/jsonl, text/csv] }
  - route: GET /v1/usage.csv
    name: ExportUsage
    about: Downloads all of a report's rows. docs/usage.md has the columns.
    permission: *usage
    repeatable: true
    parameters: [{ name: metadata, repeated: true, about: "`NAME=value`, once for each label that a sandbox must have." }]
    query: { message: GetUsageRequest, without: [metadata, max_rows] }
    gives: { 200: [text/csv] }
  - route: GET /v1/usage/metrics
    name: GetUsageMetrics
    about: The org's totals, for Prometheus.
    permission: "`billing.read`"
    repeatable: true
    gives: { 200: [text/plain] }
  - route: GET /v1/sandboxes/{id}/ports/{port}
    name: Forward
    about: A WebSocket that carries one TCP connection to a port. docs/api.md has its messages.
    permission: "`process.exec`"
    parameters: [*sandbox, { name: port, in: path, about: Inside the sandbox. }]
    gives: { 101: [] }
  - route: GET /v1/sandboxes/{id}/ssh
    name: Ssh
    about: A WebSocket that carries one SSH connection. docs/api.md has its messages.
    permission: "`process.exec`"
    parameters: [*sandbox, { name: user, about: The name that will log in. }]
    gives: { 101: [] }
  - route: GET /v1/sandboxes/{id}/ssh/host-key
    name: GetSshHostKey
    about: The host key, as one line in OpenSSH's form.
    permission: "`process.exec`"
    repeatable: true
    parameters: [*sandbox]
    gives: { 200: [text/plain] }
  - route: POST /v1/sandboxes/{id}/tools/{name}
    name: RunTool
    about: "Runs a model's call of a tool, whose arguments are the body. It gives `content`: text and images, as in MCP. docs/tools.md has the tools."
    permission: "Those of the calls that the tool makes: `process.exec`, `process.read`, `files.read` or `files.write`"
    parameters:
      - *sandbox
      - { name: name, in: path, about: Such as `run_command`. }
      - { name: call, about: "A random id for its command or cell, which a repeat then joins. Without one, a dropped connection ends that." }
    takes: application/json
    gives: { 200: [application/json] }
  - route: POST /mcp
    name: Mcp
    about: The Model Context Protocol, over streamable HTTP. docs/mcp.md has the tools.
    permission: Any credential. Each tool needs the permissions of the calls that it makes
    takes: application/json
    gives: { 200: [text/event-stream], 202: [] }
  - route: GET /mcp
    name: McpListen
    about: Tells a client of MCP that there is no stream to listen to.
    permission: Any credential
    gives: { 405: [text/plain] }
  - route: DELETE /mcp
    name: McpLeave
    about: Tells a client of MCP that there is no session to end.
    permission: Any credential
    gives: { 405: [text/plain] }
  - route: POST /v1/stripe/webhook
    name: HearStripe
    about: Takes an event that Stripe has signed. docs/billing.md says how to set it up.
    permission: No credential
    repeatable: true
    parameters: [{ name: Stripe-Signature, in: header, required: true, about: As Stripe sends it. }]
    takes: application/json
    gives: { 200: [] }
  - route: POST /v1/nodes/join
    name: Join
    about: Takes the signed request of `hutch node --join`, and answers with its certificate. docs/nodes.md says what protects it.
    permission: No credential
    repeatable: true
    takes: application/json
    gives: { 200: [application/json] }
  - route: GET /healthz
    name: Health
    about: Answers 200 while the database does.
    permission: No credential
    repeatable: true
    gives: { 200: [] }
  - route: GET /readyz
    name: Ready
    about: Answers 200 while the replica should get requests, and otherwise 503 with a line for each reason.
    permission: No credential
    repeatable: true
    gives: { 200: [text/plain] }
  - route: GET /openapi.json
    name: GetOpenApi
    about: The API as an OpenAPI 3.1 document.
    permission: No credential
    repeatable: true
    gives: { 200: [application/json] }
  - route: GET /llms.txt
    name: GetLlmsTxt
    about: An index of the manual, for models.
    permission: No credential
    repeatable: true
    gives: { 200: [text/plain] }
  - route: GET /docs/{page}
    name: GetManualPage
    about: A page of this version's manual, in Markdown.
    permission: No credential
    repeatable: true
    parameters: [{ name: page, in: path, about: Such as `python.md`. }]
    gives: { 200: [text/plain] }
  - route: GET /docs/reference/{page}
    name: GetReferencePage
    about: A page of this version's reference, in Markdown.
    permission: No credential
    repeatable: true
    parameters: [{ name: page, in: path, about: Such as `README.md`. }]
    gives: { 200: [text/plain] }

# Where the manual says more about an error. A key names one code or several.
errors:
  suspended: suspension.md
  plan_forbids quota_exceeded: plans.md
  rate_limited: rates.md
  store_damaged: store.md#when-something-is-wrong
  tier_unavailable: placement.md#floors
  network_forbidden: network.md#ceilings-and-defaults
  approval_pending approval_rejected approval_timed_out: approvals.md#calls-of-the-api
  audit_broken: audit.md#verifying
  flag_not_found: suspension.md#abuse-signals
  sink_not_found sink_failed: sinks.md
  sandbox_paused memory_unavailable secrets_not_inherited: lifecycle.md
  sandbox_lost lease_holds: failures.md
  workspace_conflict: workspaces.md
  no_capacity: plans.md#waiting
