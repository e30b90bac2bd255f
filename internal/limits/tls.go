package limits

// HTTP/2 and TLS.
const (
	// StreamWindow is how much of a request's body may be in flight or unread: 80 MiB a second, at a round trip of 50 ms.
	StreamWindow = 4 * MiB
	// ConnectionWindow lets a connection's other requests go on while three are not being read.
	ConnectionWindow = 4 * StreamWindow
	// CertificateFile bounds a certificate's file, and a key's.
	CertificateFile = MiB
)
