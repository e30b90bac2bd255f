package controlplane

import "slices"

// Permission names something that an actor may do. A credential's scopes are permissions.
type Permission = string

// The permissions.
const (
	OrgRead        Permission = "org.read" // Every credential has it.
	SandboxRead    Permission = "sandbox.read"
	SandboxCreate  Permission = "sandbox.create"
	SandboxManage  Permission = "sandbox.manage"
	ProcessRead    Permission = "process.read"
	ProcessExec    Permission = "process.exec"
	FilesRead      Permission = "files.read"
	FilesWrite     Permission = "files.write"
	KeysRead       Permission = "keys.read"
	KeysManage     Permission = "keys.manage"
	TokensManage   Permission = "tokens.manage"
	OrgManage      Permission = "org.manage"
	SecretsRead    Permission = "secrets.read"
	SecretsWrite   Permission = "secrets.write"
	TemplatesRead  Permission = "templates.read"
	TemplatesWrite Permission = "templates.write"
	// SecretsManage widens a secret's policy, which is as good as reading it.
	SecretsManage   Permission = "secrets.manage"
	PolicyRead      Permission = "policy.read"
	PolicyManage    Permission = "policy.manage"
	ApprovalsRead   Permission = "approvals.read"
	ApprovalsDecide Permission = "approvals.decide"
	AuditRead       Permission = "audit.read"
	// AuditManage sets the trail's retention and its sinks.
	AuditManage Permission = "audit.manage"

	// No role or scope grants these two.
	accountEnter Permission = "account.enter" // Of someone who has just proved who they are.
	accountLeave Permission = "account.leave" // Of a session.
)

var (
	// AgentPermissions are all that a key can have: an agent mints no credential.
	AgentPermissions = []Permission{
		SandboxRead, SandboxCreate, SandboxManage, ProcessRead, ProcessExec, FilesRead, FilesWrite, SecretsRead, SecretsWrite, TemplatesRead, TemplatesWrite,
	}
	memberPermissions = append(slices.Clone(AgentPermissions), KeysRead, KeysManage, TokensManage, PolicyRead, ApprovalsRead, ApprovalsDecide)
	// AllPermissions are all that a personal token can have.
	AllPermissions = append(slices.Clone(memberPermissions), OrgManage, SecretsManage, PolicyManage, AuditRead, AuditManage)

	// An unknown role has nothing.
	rolePermissions = map[string][]Permission{
		"owner":   AllPermissions,
		"admin":   AllPermissions,
		"member":  memberPermissions,
		"viewer":  {SandboxRead, KeysRead, TokensManage, PolicyRead},
		"billing": {TokensManage},
	}
)

// intersect returns those of a that are in b, in a's order.
func intersect(a, b []Permission) []Permission {
	return slices.DeleteFunc(slices.Clone(a), func(p Permission) bool { return !slices.Contains(b, p) })
}
