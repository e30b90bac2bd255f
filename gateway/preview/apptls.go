package preview

import (
	"context"
	"crypto/tls"
	"net"
	"time"
)

const handshakePatience = 30 * time.Second

// secure begins TLS with an app that speaks it.
func (v *visit) secure(ctx context.Context, conn net.Conn) (net.Conn, error) {
	config := &tls.Config{
		InsecureSkipVerify: true, //nolint:gosec // The tunnel is what proves whose port it is.
		ServerName:         "localhost", NextProtos: []string{"http/1.1"},
	}
	if v.in.Header["Upgrade"] == nil && v.needsHTTP2() {
		config.NextProtos = []string{"h2"}
	}
	ctx, cancel := context.WithTimeout(ctx, handshakePatience)
	defer cancel()
	secured := tls.Client(conn, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	return appTLS{secured}, nil
}

type appTLS struct{ *tls.Conn }

// Close takes no leave, which could wait for ever: a tunnel has no deadlines.
func (c appTLS) Close() error { return c.NetConn().Close() }
