package e2benv

// TrafficHeader has the token for a sandbox's ports.
const TrafficHeader = "E2b-Traffic-Access-Token"

// IsOwnPort reports whether clients look for a sandbox's agent or its interpreter there. Those hosts are Hutch's, and never an app's.
func IsOwnPort(port int32) bool { return port == 49983 || port == 49999 }
