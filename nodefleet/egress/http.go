package egress

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"hutch.dev/hutch/internal/limits"
)

// firstUse is how long the connection that was dialled at the start is kept for the first request.
// A server may hang up on one that stays silent.
const firstUse = 2 * time.Second

// quiet drops net/http's complaints, which a sandbox can cause at will and which may quote what it sent.
var quiet = log.New(io.Discard, "", 0)

// exchange is a connection whose requests are read.
type exchange struct {
	*connection
	opened    bool
	transport *http.Transport
	unused    atomic.Pointer[net.TCPConn]
	upstreams atomic.Int32
	requested atomic.Bool
	// unrecorded is set once a request has left no record.
	unrecorded atomic.Bool
}

// serveHTTP serves the connection's requests until it is closed. With opened, they are within TLS.
func (c *connection) serveHTTP(start []byte, opened bool) error {
	if !c.takeUpstream() {
		return errRefused
	}
	x := &exchange{connection: c, opened: opened}
	x.unused.Store(c.upstream)
	defer time.AfterFunc(firstUse, func() {
		if conn := x.unused.Swap(nil); conn != nil {
			conn.Close()
		}
	}).Stop()

	x.transport = &http.Transport{
		DialContext: x.dial, Protocols: new(http.Protocols), DisableCompression: true, MaxResponseHeaderBytes: limits.HTTPHeader,
		TLSHandshakeTimeout: 15 * time.Second, ExpectContinueTimeout: time.Second, IdleConnTimeout: time.Minute,
	}
	defer x.transport.CloseIdleConnections()
	// HTTP/2 without TLS is spoken only to a server that is known to take it.
	bare := bytes.HasPrefix(start, []byte("PRI * HTTP/2"))
	x.transport.Protocols.SetHTTP1(!bare)
	x.transport.Protocols.SetHTTP2(opened)
	x.transport.Protocols.SetUnencryptedHTTP2(bare)
	server := &http.Server{
		Handler: x, Protocols: x.transport.Protocols, ErrorLog: quiet, DisableGeneralOptionsHandler: true,
		MaxHeaderBytes: limits.HTTPHeader, ReadHeaderTimeout: time.Minute, BaseContext: func(net.Listener) context.Context { return c.ctx },
		HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 100},
	}

	closed := make(chan struct{})
	var conn net.Conn = &guestConn{Conn: c.guest, flow: c.flow, unread: start, closed: sync.OnceFunc(func() { close(closed) }), writing: func() {
		// An answer without a request is net/http's own 400.
		if !opened && !bare && !x.requested.Load() {
			c.deny(malformed)
		}
	}}
	if opened {
		x.transport.TLSClientConfig = &tls.Config{RootCAs: c.door.service.Network.Roots()}
		conn = tls.Server(conn, &tls.Config{NextProtos: []string{"h2", "http/1.1"}, SessionTicketsDisabled: true, GetCertificate: x.certificate})
	}
	_ = server.Serve(&oneConn{conn: conn, addr: c.guest.LocalAddr()})
	<-closed
	return nil
}

func (x *exchange) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if b := x.door.await(x.ctx, 0); b != nil {
		return b.issuer.leaf(x.target.Name)
	}
	return nil, errRefused
}

// dial goes where the connection was judged to go, whatever a request says. Beyond the first, each connection
// is one of the sandbox's.
func (x *exchange) dial(context.Context, string, string) (conn net.Conn, err error) {
	extra := x.upstreams.Add(1) > 1
	if extra && !x.door.take() {
		x.upstreams.Add(-1)
		return nil, errTooMany
	}
	release := func() {
		if x.upstreams.Add(-1); extra {
			x.door.release()
		}
	}
	if unused := x.unused.Swap(nil); unused != nil {
		conn = unused
	} else if conn, err = x.door.service.Network.Dial(x.ctx, x.route); err != nil {
		release()
		return nil, err
	}
	upstream := &upstreamConn{Conn: conn}
	stop := context.AfterFunc(x.ctx, func() { conn.Close() })
	upstream.closed = sync.OnceFunc(func() {
		stop()
		release()
	})
	return upstream, nil
}

var errTooMany = errors.New(tooMany.Rule)

type upstreamConn struct {
	net.Conn
	closed func()
}

func (c *upstreamConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}

// oneConn is a listener that has one connection.
type oneConn struct {
	conn net.Conn
	addr net.Addr
}

func (l *oneConn) Accept() (conn net.Conn, err error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return l.addr }
