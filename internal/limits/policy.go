package limits

// Policies.
const (
	PolicySource = 256 * KiB
	PolicyRules  = 2000
	// KeyPolicies bounds the keys of one org that have a policy.
	KeyPolicies = 1000
	// Replayed bounds the records that one call simulates, or suggests from, and PolicyChanges the entries that it lists.
	Replayed      = 200_000
	PolicyChanges = 1000
	// SuggestSandboxes bounds those of one call.
	SuggestSandboxes = 100
)

// RecordedText is how much of a command a record has.
const RecordedText = 16 * KiB

// Approvals.
const (
	DefaultApprovalSeconds = 24 * 3600
	MaxApprovalSeconds     = 7 * 24 * 3600
	// PendingApprovals bounds a sandbox's, and a credential's that are on no sandbox.
	PendingApprovals = 32
	// ShownBody is how much of a body an approver sees.
	ShownBody = 256 * KiB
	// HeldBody bounds a body that waits on a node.
	HeldBody = 512 * MiB
	// HeldUpload bounds a file or a tree that is written through the API, and needs an approval.
	HeldUpload = 16 * MiB
	// CoverSeconds bounds an approval for a time.
	CoverSeconds = 24 * 3600
	ApprovalNote = KiB
	WaitSeconds  = 60
)
