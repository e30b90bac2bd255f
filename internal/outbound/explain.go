package outbound

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"syscall"
)

// Explain says why a connection failed, in words fit for a tenant. Go's own would give away resolvers and local addresses.
func Explain(err error) string {
	if e, ok := errors.AsType[*Forbidden](err); ok {
		return e.Error()
	}
	if e, ok := errors.AsType[ProxyError](err); ok {
		return e.Error()
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "its TLS certificate is not valid for its name, or not from a trusted CA"
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "its name could not be resolved"
	}
	if e, ok := errors.AsType[syscall.Errno](err); ok {
		return e.Error()
	}
	if e, ok := errors.AsType[net.Error](err); ok && e.Timeout() || errors.Is(err, context.DeadlineExceeded) {
		return "it did not answer in time"
	}
	return "it hung up, or answered nonsense"
}
