package egress

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"hutch.dev/hutch/internal/limits"
)

// speech is what a connection's first bytes show it to be.
type speech int

const (
	undecided speech = iota
	speaksOther
	speaksTLS
	speaksHTTP
	// speaksToProxy is HTTP that asks its server for another host.
	speaksToProxy
)

const (
	// sniffPatience is how long the rest of a first line is waited for, before what has come is passed on.
	sniffPatience = 50 * time.Millisecond
	maxMethod     = 4 * limits.KiB
)

// recognise errs on the side of TLS and HTTP: it takes for them all that a lenient server would.
func recognise(start []byte) speech {
	// Any of TLS's four record types may come before a hello.
	if len(start) > 0 && start[0] >= 20 && start[0] <= 23 {
		if len(start) == 1 {
			return undecided
		} else if start[1] == 3 {
			return speaksTLS
		}
		return speaksOther
	}
	line := bytes.TrimLeft(start, "\r\n \t")
	rest := bytes.TrimLeftFunc(line, httpguts.IsTokenRune)
	method, target := line[:len(line)-len(rest)], bytes.TrimLeft(rest, " \t\v\f")
	if len(method) > maxMethod || len(rest) > 0 && len(rest) == len(target) {
		return speaksOther
	}
	target, _, whole := bytes.Cut(bytes.ToUpper(target), []byte("\n"))
	first, _, more := bytes.Cut(target, []byte(" "))
	kind, isPath := speaksToProxy, len(first) == 0 || first[0] == '/' || first[0] == '*'
	if isPath {
		kind = speaksHTTP
	}
	switch {
	case more && !isPath && !bytes.Contains(first, []byte(":")) && !bytes.EqualFold(method, []byte("CONNECT")):
		return speaksOther
	// An address needs no version after it, as in HTTP/0.9.
	case bytes.Contains(target, []byte("HTTP/")), bytes.HasPrefix(first, []byte("HTTP")) && bytes.Contains(first, []byte("://")):
		return kind
	case whole, bytes.IndexByte(target, 0) >= 0:
		return speaksOther
	case len(start) <= limits.HTTPHeader:
		return undecided
	case isPath || bytes.Contains(first, []byte(":")):
		return kind
	}
	return speaksOther
}

// sniff reads a connection's first bytes. They are undecided if the sandbox then pauses, or has no more to send.
func sniff(conn *net.TCPConn) (start []byte, kind speech, err error) {
	for kind == undecided && err == nil {
		err = readWhenReady(conn, func(piece []byte) error {
			if len(piece) == 0 {
				return io.EOF
			}
			first := start == nil
			start = append(start, piece...)
			if kind = recognise(start); kind == undecided && first {
				return conn.SetReadDeadline(time.Now().Add(sniffPatience))
			}
			return nil
		})
	}
	if errors.Is(err, io.EOF) || errors.Is(err, os.ErrDeadlineExceeded) || err == nil {
		err = conn.SetReadDeadline(time.Time{})
	}
	return start, kind, err
}

// hello is what a TLS client asks for.
type hello struct {
	name      string
	protocols []string
}

// maxHello is more than crypto/tls takes, unless it comes in needlessly small records.
const maxHello = 128 * limits.KiB

// readHello has crypto/tls parse a ClientHello that begins with start, and returns all that was read.
func readHello(start []byte, rest io.Reader) (h *hello, read []byte) {
	all := bytes.NewBuffer(slices.Clone(start))
	from := io.MultiReader(bytes.NewReader(start), io.TeeReader(io.LimitReader(rest, maxHello), all))
	_ = tls.Server(mute{Reader: from}, &tls.Config{GetConfigForClient: func(info *tls.ClientHelloInfo) (*tls.Config, error) {
		h = &hello{info.ServerName, info.SupportedProtos}
		return nil, errRefused
	}}).Handshake()
	return h, all.Bytes()
}

// mute is a connection that is only read.
type mute struct {
	net.Conn
	Reader io.Reader
}

func (m mute) Read(p []byte) (int, error) { return m.Reader.Read(p) }
func (mute) Write([]byte) (int, error)    { return 0, io.ErrClosedPipe }

// mayBeHTTP is false for a client that offers only other protocols.
func (h *hello) mayBeHTTP() bool {
	return len(h.protocols) == 0 || slices.ContainsFunc(h.protocols, func(p string) bool { return p == "h2" || strings.HasPrefix(p, "http/") })
}
