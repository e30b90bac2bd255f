package limits

// Forwarded ports and SSH. The first four are of one sandbox, on one replica.
const (
	// Forwards leaves most of Tunnels to previews.
	Forwards       = 256
	SSHConnections = 32
	// SSHChannels bounds sessions and forwards together. Each may have 2 MiB on its way.
	SSHChannels = 128
	SFTPHandles = 64
	// SSHVariables bounds the names and values that one session sets.
	SSHVariables = 64 * KiB
	// SFTPPacket is what OpenSSH's own server takes.
	SFTPPacket = 256 * KiB
)
