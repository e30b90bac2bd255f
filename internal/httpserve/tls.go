package httpserve

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
)

// Certificates chooses one for a handshake.
type Certificates func(*tls.ClientHelloInfo) (*tls.Certificate, error)

// ServeTLS is Serve over TLS, with HTTP/2 for clients that offer it. A connection that chooses one of the other
// protocols is closed after its handshake, which is all that an ACME challenge needs.
func ServeTLS(ctx context.Context, listener net.Listener, certificates Certificates, handler http.Handler, log *slog.Logger, otherProtocols ...string) error {
	return ServeTLSFrom(ctx, tls.VersionTLS12, listener, certificates, handler, log, otherProtocols...)
}

// ServeTLSFrom is ServeTLS for clients of that version or a later one.
func ServeTLSFrom(ctx context.Context, version uint16, listener net.Listener, certificates Certificates, handler http.Handler, log *slog.Logger, otherProtocols ...string) error {
	server := newServer(log)
	server.Protocols.SetHTTP2(true)
	server.ErrorLog.SetOutput(withoutHandshakes{server.ErrorLog.Writer()})
	// Go's own key exchanges are kept, of which X25519MLKEM768 is the first.
	config := &tls.Config{GetCertificate: certificates, MinVersion: tls.VersionTLS12, NextProtos: append([]string{"h2", "http/1.1"}, otherProtocols...)}
	config.MinVersion = max(config.MinVersion, version)
	return run(ctx, server, tls.NewListener(listener, config), handler)
}

// withoutHandshakes drops the lines about failed ones, with which any stranger could fill the log.
type withoutHandshakes struct{ io.Writer }

func (w withoutHandshakes) Write(line []byte) (int, error) {
	if bytes.HasPrefix(line, []byte("http: TLS handshake error")) {
		return len(line), nil
	}
	return w.Writer.Write(line)
}
