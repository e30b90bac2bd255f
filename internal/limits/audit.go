package limits

// The audit trail.
const (
	// The schema has these three too.
	DefaultAuditDays = 90
	MinAuditDays     = 7
	MaxAuditDays     = 3650

	// ReceiptRecords is how many of a sandbox's records a receipt reads.
	ReceiptRecords = 200_000
	// ReceiptItems bounds each of a receipt's lists, and ReceiptText the commands and summaries in them.
	ReceiptItems = 2000
	ReceiptText  = MiB
)
