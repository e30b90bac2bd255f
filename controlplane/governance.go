package controlplane

// governance is a replica's caches for decisions.
type governance struct{}
