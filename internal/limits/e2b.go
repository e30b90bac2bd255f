package limits

// The limits of the door for E2B's clients.
const (
	// PassHolders is how many credentials' signed URLs work for one sandbox: those that connected last.
	PassHolders = 8
	// ListedLaunch bounds the command and the variables that the agent keeps of a running command, to list them.
	ListedLaunch = 16 * KiB
	// DNSServers bounds those that a sandbox's rules name.
	DNSServers = 10
	// HeaderRules bounds the headers that one sandbox has set for it, HeaderRuleValue the bytes of each,
	// and HeaderRuleSecrets the secrets in those of one host.
	HeaderRules       = 256
	HeaderRuleValue   = 8 * KiB
	HeaderRuleSecrets = 16
	// SecretMetadata bounds the entries of a secret's metadata, and the others their bytes.
	SecretMetadata      = 32
	SecretMetadataKey   = 128
	SecretMetadataValue = KiB
	SecretMetadataBytes = 8 * KiB
	// HostMask, TLSPorts and ClosedPorts bound the terms of a sandbox whose every port is a preview.
	HostMask    = 255
	TLSPorts    = 128
	ClosedPorts = 128
)
