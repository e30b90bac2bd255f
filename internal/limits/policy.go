package limits

// Policies.
const (
	PolicySource = 256 * KiB
	PolicyRules  = 2000
)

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
)
