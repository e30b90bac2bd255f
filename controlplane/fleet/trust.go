package fleet

// Trust is how far a node is believed.
type Trust struct {
	// MaxTier is empty for no ceiling.
	MaxTier string
	// Enrolment is what its certificate must have.
	Enrolment string
	// Advertised means that the node chose its address, and Unproven that no replica has found it there yet.
	Advertised, Unproven bool
	Revoked              bool
}
