package fault

import (
	"maps"
	"slices"
)

// Code is an error's stable name.
type Code string

// The codes. docs/errors.md is generated from their catalogue.
const (
	Unauthenticated  Code = "unauthenticated"
	PermissionDenied Code = "permission_denied"
	InvalidArgument  Code = "invalid_argument"
	LimitExceeded    Code = "limit_exceeded"
	Canceled         Code = "canceled"
	RouteNotFound    Code = "route_not_found"

	EmailTaken         Code = "email_taken"
	CredentialNotFound Code = "credential_not_found" //nolint:gosec // A name, not a credential.
	OrgNotFound        Code = "org_not_found"
	ProjectNotFound    Code = "project_not_found"
	MemberNotFound     Code = "member_not_found"
	RoleNotFound       Code = "role_not_found"
	InvitationNotFound Code = "invitation_not_found"
	LastOwner          Code = "last_owner"
	EmailUnverified    Code = "email_unverified"
	ProviderRequired   Code = "provider_required"
	TooManyAttempts    Code = "too_many_attempts"

	Suspended     Code = "suspended"
	FlagNotFound  Code = "flag_not_found"
	PlanForbids   Code = "plan_forbids"
	QuotaExceeded Code = "quota_exceeded"
	RateLimited   Code = "rate_limited"

	PaymentsOff         Code = "payments_off"
	PaymentsUnavailable Code = "payments_unavailable"

	LinkInvalid      Code = "link_invalid"
	CodeWrong        Code = "code_wrong"
	SignUpClosed     Code = "sign_up_closed"
	MailUnavailable  Code = "mail_unavailable"
	ProviderNotFound Code = "provider_not_found"
	ProviderFailed   Code = "provider_failed"
	ProviderRefused  Code = "provider_refused"
	DomainNotFound   Code = "domain_not_found"
	DomainUnverified Code = "domain_unverified"
	LockedOut        Code = "locked_out"

	SandboxNotFound     Code = "sandbox_not_found"
	SandboxNotRunning   Code = "sandbox_not_running"
	TemplateNotFound    Code = "template_not_found"
	IdempotencyConflict Code = "idempotency_conflict"
	TierUnavailable     Code = "tier_unavailable"
	LabelsUnavailable   Code = "labels_unavailable"

	CapabilityUnavailable Code = "capability_unavailable"

	SandboxPaused       Code = "sandbox_paused"
	SandboxBusy         Code = "sandbox_busy"
	SandboxLost         Code = "sandbox_lost"
	LeaseHolds          Code = "lease_holds"
	MemoryUnavailable   Code = "memory_unavailable"
	SecretsNotInherited Code = "secrets_not_inherited"
	SaveFailed          Code = "save_failed"
	SnapshotNotLoaded   Code = "snapshot_not_loaded"
	SnapshotNotFound    Code = "snapshot_not_found"
	NameTaken           Code = "name_taken"
	InUse               Code = "in_use"
	WorkspaceNotFound   Code = "workspace_not_found"
	RevisionNotFound    Code = "revision_not_found"
	WorkspaceConflict   Code = "workspace_conflict"
	VolumeNotFound      Code = "volume_not_found"
	PushRefused         Code = "push_refused"
	RemoteUnavailable   Code = "remote_unavailable"

	ImageNotFound       Code = "image_not_found"
	ImageDenied         Code = "image_denied"
	ImageInvalid        Code = "image_invalid"
	BuildFailed         Code = "build_failed"
	TemplateNotReady    Code = "template_not_ready"
	TemplateNotLoaded   Code = "template_not_loaded"
	RegistryUnavailable Code = "registry_unavailable"
	StoreUnavailable    Code = "store_unavailable"
	StoreDamaged        Code = "store_damaged"

	NetworkForbidden Code = "network_forbidden"
	SecretNotFound   Code = "secret_not_found"
	SecretForbidden  Code = "secret_forbidden"
	SecretNotReady   Code = "secret_not_ready"
	OAuthFailed      Code = "oauth_failed"

	PolicyInvalid    Code = "policy_invalid"
	PolicyConflict   Code = "policy_conflict"
	PolicyNotFound   Code = "policy_not_found"
	PolicyBlocked    Code = "policy_blocked"
	ApprovalPending  Code = "approval_pending"
	ApprovalRejected Code = "approval_rejected"
	ApprovalTimedOut Code = "approval_timed_out"
	ApprovalDecided  Code = "approval_decided"
	ApprovalNotFound Code = "approval_not_found"
	AuditBroken      Code = "audit_broken"
	SinkNotFound     Code = "sink_not_found"
	SinkFailed       Code = "sink_failed"

	PreviewNotFound     Code = "preview_not_found"
	PreviewLinkNotFound Code = "preview_link_not_found"
	PreviewsUnavailable Code = "previews_unavailable"
	ShareForbidden      Code = "share_forbidden"
	VisitorUnknown      Code = "visitor_unknown"
	VisitorDenied       Code = "visitor_denied"
	PreviewLinkExpired  Code = "preview_link_expired"
	PreviewBusy         Code = "preview_busy"
	PortClosed          Code = "port_closed"
	AppFailed           Code = "app_failed"
	ForwardAuthFailed   Code = "forward_auth_failed"

	KernelUnavailable Code = "kernel_unavailable"
	ContextNotFound   Code = "context_not_found"

	CommandNotFound  Code = "command_not_found"
	CommandNotRun    Code = "command_not_executable"
	ProcessNotFound  Code = "process_not_found"
	ProcessConflict  Code = "process_conflict"
	ProcessLost      Code = "process_lost"
	StdinClosed      Code = "stdin_closed"
	UserNotFound     Code = "user_not_found"
	FileNotFound     Code = "file_not_found"
	FileExists       Code = "file_exists"
	FileDenied       Code = "file_permission_denied"
	FileError        Code = "file_error"
	RangeInvalid     Code = "range_not_satisfiable"
	OutOfDisk        Code = "out_of_disk"
	OutOfMemory      Code = "out_of_memory"
	OutOfProcesses   Code = "out_of_processes"
	AgentUnsupported Code = "agent_unsupported"

	NodeNotFound Code = "node_not_found"
	JoinRefused  Code = "join_refused"

	NoCapacity         Code = "no_capacity"
	NodeUnavailable    Code = "node_unavailable"
	SandboxUnreachable Code = "sandbox_unreachable"
	StartFailed        Code = "sandbox_start_failed"
	Internal           Code = "internal"
)

// Entry describes a code.
type Entry struct {
	// Status is the name of its Connect code.
	Status      string
	Cause       string
	Remediation string
	// Guest marks the codes that a guest agent is believed about.
	Guest bool
}

// Retryable reports whether Hutch is at fault, so that the same call may succeed later.
func (e Entry) Retryable() bool { return e.Status == "unavailable" || e.Status == "internal" }

// Describe returns the code's entry, which is zero for an unknown one.
func (c Code) Describe() Entry { return catalogue[c] }

// Codes returns every code, sorted.
func Codes() []Code { return slices.Sorted(maps.Keys(catalogue)) }

const retry = "Try again shortly. If it persists, give the operator the request id."

var catalogue = map[Code]Entry{
	Unauthenticated: {"unauthenticated", "The credential is missing, malformed, unknown, expired or revoked.",
		"Create a key in the console, and send it as `Authorization: Bearer KEY` or set HUTCH_API_KEY.", false},
	PermissionDenied: {"permission_denied", "The credential's scopes or its person's role don't allow this.",
		"Use a credential that has the permission.", false},
	InvalidArgument: {"invalid_argument", "A value in the request can't be used.",
		"Correct the value that the message names.", true},
	LimitExceeded: {"resource_exhausted", "The request is over a fixed limit.",
		"Stay within the limit that the message names; docs/limits.md lists them all.", true},
	Canceled: {"canceled", "The caller hung up, or its deadline passed.",
		"Repeat the call with a longer deadline.", false},
	RouteNotFound: {"unimplemented", "The API has no such path and method.",
		"Check the address against docs/api.md.", false},

	Suspended:     {"permission_denied", "The key, its org or the whole installation is suspended.", "Sign in to the console, which says why and what lifts it.", false},
	FlagNotFound:  {"not_found", "No abuse signal has raised a flag with that id.", "`hutch admin flags` lists them.", false},
	PlanForbids:   {"permission_denied", "The org's plan, or a cap under it, doesn't allow this.", "Ask for less, or have the limit raised.", false},
	QuotaExceeded: {"resource_exhausted", "The org, the project or the key holds all that it may.", "Free some, or have the limit raised.", false},
	RateLimited:   {"resource_exhausted", "There have been too many calls of this kind.", "Wait for as long as Retry-After says.", false},

	PaymentsOff:         {"failed_precondition", "The installation runs without Stripe.", "There is nothing to pay. Usage and spending caps work without it.", false},
	PaymentsUnavailable: {"unavailable", "Stripe can't be reached, is failing, or has refused. Sandboxes go on running.", retry, false},

	OrgNotFound: {"not_found", "The person belongs to no such org.",
		"Choose another org, or ask for an invitation.", false},
	ProjectNotFound: {"not_found", "The org has no such project, or the caller is not in it.",
		"List the projects, or ask an admin to add you.", false},
	MemberNotFound: {"not_found", "The org or the project has no such member.",
		"List the members to see their addresses.", false},
	RoleNotFound: {"not_found", "The org has no such role.",
		"List the roles to see their names.", false},
	InvitationNotFound: {"not_found", "The invitation is unknown, used, withdrawn or expired.",
		"Ask an admin of the org for another.", false},
	LastOwner: {"failed_precondition", "The org would be left without an owner.",
		"Make someone else an owner first, or delete the org.", false},
	EmailUnverified: {"failed_precondition", "The account's email address has not been confirmed.",
		"Open the link that was mailed to it, or ask for another on the account's page.", false},
	ProviderRequired: {"permission_denied", "The org requires its identity provider, which has not confirmed this person lately.",
		"Sign in to the console through the org's provider.", false},
	TooManyAttempts: {"resource_exhausted", "This has been tried too often in a short time.",
		"Wait a few minutes, and try again.", false},
	LinkInvalid: {"not_found", "A mailed link, a sign-in under way or a login's code works once, and not for long.",
		"Ask for another.", false},
	CodeWrong: {"unauthenticated", "It is neither the authenticator's present code nor an unused recovery code.",
		"Wait for the next code, and check the phone's clock.", false},
	SignUpClosed: {"permission_denied", "This installation is by invitation.",
		"Ask a member of your team's org, or the operator, to invite you.", false},
	MailUnavailable: {"failed_precondition", "Hutch has no mail server, or can't keep up with its mail.",
		"Ask the operator.", false},
	ProviderNotFound: {"not_found", "No identity provider has been set up there.",
		"Set one up first, on the console's page Single sign-on.", false},
	ProviderFailed: {"failed_precondition", "The identity provider refused, could not be reached, or gave an answer that can't be trusted.",
		"Try again. If it goes on, check the provider's settings there and in Hutch.", false},
	ProviderRefused: {"permission_denied", "What the identity provider says of the person does not let them in.",
		"Ask whoever runs the provider.", false},
	DomainNotFound: {"not_found", "The org has not added that domain.",
		"Add it first.", false},
	DomainUnverified: {"failed_precondition", "The domain's TXT record does not prove that it is the org's.",
		"Publish the record, give DNS a few minutes, and try again.", false},
	LockedOut: {"failed_precondition", "After this change, the org's provider would not vouch for you.",
		"To require the provider, sign in through it first. To replace it or remove your own domain, stop requiring it, and sign in with a password.", false},
	EmailTaken: {"already_exists", "An account with this email exists.", "Sign in instead.", false},
	CredentialNotFound: {"not_found", "The org has no such key, or you have no such token.",
		"List credentials to find its id.", false},

	SandboxNotFound: {"not_found", "This project has no sandbox with that id.",
		"Check the id, and that the key belongs to the org that created it.", false},
	SandboxNotRunning: {"failed_precondition", "The sandbox has ended, or has not finished starting.",
		"Create a new sandbox.", false},
	TemplateNotFound: {"not_found", "The org has no template of that name, tag or digest, and none is built in.",
		"Use one that `hutch template ls` lists. For an image in a registry, pass it as image.", false},
	IdempotencyConflict: {"already_exists", "The idempotency key was used for a different request.",
		"Repeat the first request exactly, or use a new key.", false},
	TierUnavailable: {"failed_precondition", "No node isolates sandboxes as strongly as the installation, the org, the template or the request requires.",
		"The operator can add such a node, or lower the floor with `hutch serve --min-tier`.", false},
	LabelsUnavailable: {"failed_precondition", "No node that the org can use has all the labels that the request names.",
		"Ask for labels that `hutch placement show` lists, or have the operator label a node.", false},

	CapabilityUnavailable: {"failed_precondition", "The template needs something that no runtime of the org's nodes can do.",
		"Use another template, or have the operator add a node whose runtime can.", false},

	SandboxPaused: {"failed_precondition", "The sandbox was paused or rolled back while the call was open.",
		"Any new call wakes it. A command that was kept goes on, and can be attached to by its id.", false},
	SandboxBusy: {"unavailable", "The sandbox keeps being paused, resumed or rolled back by other calls.", retry, false},
	SandboxLost: {"failed_precondition", "No replica hears from the sandbox's node, or that no longer has it.",
		"Wait for the node, restore the sandbox from its last snapshot or checkpoint, or terminate it. Its `loss` says from when.", false},
	LeaseHolds: {"failed_precondition", "The sandbox may still be running, with its network, on a node that doesn't answer.",
		"Restore it after the time that the message names, unless the node is back by then.", false},
	MemoryUnavailable: {"failed_precondition", "The request insists on memory, which can't be kept or restored here. Nothing has changed.",
		"Leave memory out, to get the most that can be had.", false},
	SecretsNotInherited: {"failed_precondition", "The sandbox was handed a secret's value, which a copy of it could read.",
		"Pass inherit_secrets, which is recorded, or lend secrets brokered instead of delivered.", false},
	SaveFailed:        {"unavailable", "The node could not save the sandbox, which is as it was.", retry, false},
	SnapshotNotLoaded: {"unavailable", "The node has no sound copy of the snapshot, and the store has none yet.", retry, false},
	SnapshotNotFound:  {"not_found", "The project has no snapshot of that name or id.", "Use one that `hutch snapshot ls` lists.", false},
	NameTaken:         {"already_exists", "There is a snapshot, a workspace, a volume or a sink of that name.", "Use another name, or delete that one.", false},
	InUse: {"failed_precondition", "A sandbox has the volume or the workspace. Paused ones count.",
		"Terminate that sandbox, or wait for it.", false},
	WorkspaceNotFound: {"not_found", "The project has no workspace of that name, or the sandbox has none.",
		"Use one that `hutch workspace ls` lists. A sandbox gets its own when it is created.", false},
	RevisionNotFound: {"not_found", "The workspace has no such revision, or none yet.", "Use one that `hutch workspace log` lists.", false},
	WorkspaceConflict: {"aborted", "The workspace's head has moved since the sandbox was filled or last committed. Both revisions are kept.",
		"Compare the two with a diff. Then commit with force, restore either, or branch.", false},
	VolumeNotFound: {"not_found", "The project has no volume of that name.", "Create it first, or use one that `hutch volume ls` lists.", false},
	PushRefused: {"failed_precondition", "The git remote refused, or its address is closed to the org. The revision is kept.",
		"Check the remote, the branch and the secret, and push the revision again.", false},
	RemoteUnavailable: {"unavailable", "The git remote can't be reached, or is failing. The revision is kept.", "Push the revision again later.", false},

	ImageNotFound: {"not_found", "The registry has no such image, or none for the nodes' CPU.", "Check its name and its tag.", false},
	ImageDenied: {"permission_denied", "The registry refused, or its address is closed to the org.",
		"Check the image's name. For a private one, name a secret that holds USER:PASSWORD as registry_secret.", false},
	ImageInvalid: {"invalid_argument", "The image or the archive is malformed, unsafe or over a limit. Nothing of it has been run.",
		"Build it again without what the message names. docs/templates.md says what a layer may hold.", false},
	BuildFailed: {"failed_precondition", "An instruction of the Dockerfile failed.",
		"Correct the line that the message names. The steps before it are cached.", false},
	TemplateNotReady: {"failed_precondition", "The template's start command failed, or its ready check did not pass in time.",
		"Correct either and build the template again, or give the sandbox more memory.", false},
	TemplateNotLoaded: {"unavailable", "The node has no sound copy of the sandbox's template, and is being sent one.", retry, false},
	RegistryUnavailable: {"unavailable", "The registry can't be reached, is failing, or still limits Hutch's requests.",
		"Try again later. The layers that have arrived are kept.", false},
	StoreUnavailable: {"unavailable", "The store is full, or can't be reached. Nothing has changed.", retry, false},
	StoreDamaged: {"data_loss", "Something in the store is missing or fails its check, so it was not used.",
		"Build or import the template again, which replaces what is damaged, and tell the operator.", false},

	NetworkForbidden: {"permission_denied", "The org's or the project's ceiling doesn't allow the network rule.",
		"Ask for less, or have an owner or an admin raise the ceiling. `hutch network policy show` lists it.", false},
	SecretNotFound: {"not_found", "Neither the project nor the org has a secret of that name, or the sandbox wasn't lent it.",
		"Check the name against `hutch secret ls`.", false},
	SecretForbidden: {"permission_denied", "The secret's policy doesn't let this credential use it, or the change would widen that policy.",
		"Have an owner or an admin change the policy, or give a new value in the same call.", false},
	SecretNotReady: {"failed_precondition", "The OAuth secret is not connected.",
		"Have an owner or an admin connect it in the console.", false},
	OAuthFailed: {"failed_precondition", "The OAuth provider refused, or could not be reached.",
		"Check the secret's OAuth settings, and try again.", false},

	PolicyInvalid: {"invalid_argument", "The policy can't be read, or has a rule that could never be enforced. The one in force stays.",
		"Correct the line that the message names. docs/policy.md has the format.", false},
	PolicyConflict: {"aborted", "Someone has applied another version since this one was read. That one stays.", "Read it, and apply the change again.", false},
	PolicyNotFound: {"not_found", "The policy has no such version.", "Use one that `hutch policy history` lists.", false},
	PolicyBlocked:  {"permission_denied", "A policy blocks the action.", "Do without it, or ask an owner or an admin to change the rule.", false},
	ApprovalPending: {"failed_precondition", "A policy has the action wait for a person. Nothing has happened yet.",
		"Wait for the approval with GetApproval, and then repeat the call exactly.", false},
	ApprovalRejected: {"permission_denied", "A person rejected the action.", "Don't repeat it. Act on the reason that was given.", false},
	ApprovalTimedOut: {"permission_denied", "Nobody decided on the action in time.", "Repeat the call to ask again.", false},
	ApprovalDecided:  {"aborted", "The request has been decided, or has timed out.", "Look at it to see how it ended.", false},
	ApprovalNotFound: {"not_found", "The project has no such request, or it is another credential's.", "Use one that `hutch approvals ls` lists.", false},
	AuditBroken:      {"data_loss", "A record of the audit trail is modified, missing or out of order.", "Compare it with a sink's copy, and tell the operator.", false},
	SinkNotFound:     {"not_found", "The org has no sink of that name.", "Use one that `hutch sink ls` lists.", false},
	SinkFailed:       {"failed_precondition", "The sink refused, can't be reached, or has an address that is closed to the org.", "Check its address and its credential.", false},

	PreviewNotFound:     {"not_found", "No port is exposed under that name.", "Check the address, or expose the port.", false},
	PreviewLinkNotFound: {"not_found", "The sandbox has no such link.", "Use an id that `hutch preview links` lists.", false},
	PreviewsUnavailable: {"failed_precondition", "This installation has no domain for previews.", "Ask its operator to give --preview-url. Meanwhile, use `hutch forward`.", false},
	ShareForbidden:      {"permission_denied", "The port can't be shared so widely.", "Choose a narrower share.", false},
	VisitorUnknown:      {"unauthenticated", "The preview has to know who its visitor is.", "Open it in a browser, or send a link's token or an API key as the header Hutch-Preview-Token.", false},
	VisitorDenied:       {"permission_denied", "The preview is not shared with this visitor.", "Ask whoever runs the sandbox.", false},
	PreviewLinkExpired:  {"unauthenticated", "The link has expired, or has been revoked.", "Ask whoever shared it for a new one.", false},
	PreviewBusy:         {"resource_exhausted", "The preview has too many requests, of this visitor or of all.", "Wait a moment, and close connections that are not needed.", false},
	PortClosed:          {"failed_precondition", "Nothing in the sandbox listens on the port.", "Start the server, on 127.0.0.1, ::1 or every address.", true},
	AppFailed:           {"failed_precondition", "The server in the sandbox hung up, or doesn't speak HTTP.", "Look at its output.", false},
	ForwardAuthFailed:   {"failed_precondition", "The org's identity proxy can't be reached, or has an address that is closed to the org.", "Ask an admin of the org to check its preview settings.", false},

	KernelUnavailable: {"failed_precondition", "The sandbox's template has no kernels, or they don't start.",
		"Create the sandbox from the template `python`, or from one whose Dockerfile has `FROM hutch:python`.", false},
	ContextNotFound: {"not_found", "The sandbox has no such context.", "List its contexts, or create one.", false},

	CommandNotFound: {"not_found", "The program is not in the sandbox, or not on its PATH.",
		"Check the name, or install it. To use shell syntax, pass a shell string instead of argv.", true},
	CommandNotRun: {"failed_precondition", "The file can't be run as a program.",
		"Check that it is executable by this user, and that a script starts with #!.", true},
	ProcessNotFound: {"not_found", "No such command was started, it ended long ago, or the sandbox has restarted.",
		"List the sandbox's processes to find its id.", true},
	ProcessLost: {"failed_precondition", "The call is a repeat, and the sandbox has restarted or forgotten its commands since the first try.",
		"Check what the command has done, and run it again if need be.", true},
	ProcessConflict: {"already_exists", "The id belongs to a different command.",
		"Repeat the first request exactly, or use a new id.", true},
	StdinClosed: {"failed_precondition", "The command has ended, or its input is closed.",
		"Start the command with stdin_open to write to it later.", true},
	UserNotFound: {"not_found", "The sandbox's /etc/passwd or /etc/group has no such name.",
		"Create the user first, or use \"root\" or a numeric id.", true},
	FileNotFound: {"not_found", "Nothing is at that path in the sandbox.",
		"Check the path. A relative one starts where commands do.", true},
	FileExists: {"already_exists", "Something else is at that path.", "Remove it first, or use another path.", true},
	FileDenied: {"permission_denied", "The sandbox's user may not do this to the file.",
		"Pass user=\"root\", or change the owner or mode of the file or its directory.", true},
	FileError: {"failed_precondition", "The sandbox's filesystem refused the operation.",
		"Check what is at the path.", true},
	RangeInvalid: {"out_of_range", "The range starts past the end of the file.", "Ask for a range within the file.", true},
	OutOfDisk: {"resource_exhausted", "The sandbox's disk is full.",
		"Remove files, or create a sandbox with a larger disk_mib.", true},
	OutOfMemory: {"resource_exhausted", "The sandbox's memory is used up.",
		"Use less memory, or create a sandbox with a larger memory_mib.", true},
	OutOfProcesses: {"resource_exhausted", "The sandbox has as many processes and threads as it may.",
		"Kill the command that started them, or run fewer at once.", true},
	AgentUnsupported: {"unimplemented", "The sandbox was started by an older Hutch.", "Create a new sandbox.", true},

	NodeNotFound: {"not_found", "No node has that name.", "`hutch admin ls-nodes` lists them.", false},
	JoinRefused: {"permission_denied", "The join token is unknown, used, withdrawn or expired, or the node has been revoked.",
		"Have the operator make a new token with `hutch admin join-token`.", false},

	NoCapacity:         {"unavailable", "Every node that could run the sandbox is full.", "Terminate unused sandboxes, or try again later.", false},
	NodeUnavailable:    {"unavailable", "The node does not answer.", retry, false},
	SandboxUnreachable: {"unavailable", "The connection to the sandbox's agent broke.", retry, false},
	StartFailed:        {"unavailable", "The node could not set the sandbox up.", retry, false},
	Internal:           {"internal", "Something failed inside Hutch.", retry, true},
}
