// Package sshd is an SSH server that runs nothing itself. Each command, file operation and forward is a control plane
// action, with its policy and its record. The request that carries a connection has the credential, so SSH asks for none.
package sshd

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
	"google.golang.org/protobuf/proto"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/keyed"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/wsstream"
)

// defaultUser is the login name that stands for the template's user, as SSH always sends one.
const defaultUser = "default"

// version starts as it does because ssh tells no other server that its output is closed. `ssh HOST yes | head` would never end.
const version = "SSH-2.0-OpenSSH_compatible Hutch"

const handshakePatience = time.Minute

// Server serves one replica's connections.
type Server struct {
	plane *controlplane.Plane
	log   *slog.Logger
	// channels and handles are by sandbox.
	channels, handles keyed.Counts[string]
}

// New returns a server.
func New(plane *controlplane.Plane, log *slog.Logger) *Server { return &Server{plane: plane, log: log} }

// connection is one client's.
type connection struct {
	*Server
	stream          *wsstream.Conn
	who             controlplane.Actor
	sandboxID, user string
}

func userOf(login string) string {
	if login == defaultUser {
		return ""
	}
	return login
}

// Serve calls accept once who may connect to the sandbox, and serves that connection to its end.
func (s *Server) Serve(ctx context.Context, who controlplane.Actor, sandboxID, login string, accept func() (*wsstream.Conn, error)) error {
	c := &connection{Server: s, who: who, sandboxID: sandboxID, user: userOf(login)}
	return s.plane.ConnectSSH(ctx, who, sandboxID, c.user, func(ctx context.Context) (err error) {
		if c.stream, err = accept(); err != nil {
			return err
		}
		defer context.AfterFunc(ctx, func() { c.stream.Fail(fault.From(context.Cause(ctx))) })()
		return c.serve(ctx)
	})
}

func (c *connection) handshake() (*ssh.ServerConn, <-chan ssh.NewChannel, error) {
	key, err := ssh.NewSignerFromKey(c.plane.SSHHostKey())
	if err != nil {
		return nil, nil, err
	}
	safe := ssh.SupportedAlgorithms()
	config := &ssh.ServerConfig{
		NoClientAuth: true, ServerVersion: version,
		Config: ssh.Config{KeyExchanges: safe.KeyExchanges, Ciphers: safe.Ciphers, MACs: safe.MACs},
	}
	config.AddHostKey(key)
	defer time.AfterFunc(handshakePatience, c.stream.Reset).Stop()
	conn, channels, requests, err := ssh.NewServerConn(c.stream, config)
	if err != nil {
		return nil, nil, fault.New(fault.InvalidArgument, "the SSH handshake failed: %.200s", err)
	}
	go ssh.DiscardRequests(requests) // Which refuses -R.
	return conn, channels, nil
}

func (c *connection) serve(ctx context.Context) error {
	conn, channels, err := c.handshake()
	if err != nil {
		return err
	}
	var group sync.WaitGroup
	defer group.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	group.Go(func() {
		_ = conn.Wait()
		cancel()
	})
	if user := userOf(conn.User()); user != c.user {
		c.user = user
		if err = c.act(ctx, nil, func(ctx context.Context, who controlplane.Actor) error {
			return c.plane.SwitchSSHUser(ctx, who, c.sandboxID, user)
		}); err != nil {
			group.Go(func() { c.stream.Fail(fault.From(err)) })
		}
	}
	for asked := range channels {
		if err != nil {
			continue
		}
		done, ok := c.channels.Take(c.sandboxID, limits.SSHChannels)
		if !ok {
			_ = asked.Reject(ssh.ResourceShortage, fmt.Sprintf("the sandbox already has %d SSH sessions and forwards (%s)", limits.SSHChannels, fault.LimitExceeded))
			continue
		}
		group.Go(func() {
			defer done()
			switch asked.ChannelType() {
			case "session":
				c.serveSession(ctx, asked)
			case "direct-tcpip":
				c.forward(ctx, asked)
			default:
				_ = asked.Reject(ssh.UnknownChannelType, "Hutch has only sessions, and forwards to TCP ports")
			}
		})
	}
	return err
}

// act carries out one action, which waits if it needs an approval. Request, if any, is what the approver sees.
func (c *connection) act(ctx context.Context, request proto.Message, do func(context.Context, controlplane.Actor) error) error {
	ctx, _ = controlplane.WithRequestID(ctx)
	who, err := c.plane.Renew(ctx, c.who)
	if err == nil {
		err = do(controlplane.WithWaitingCall(controlplane.Patiently(ctx), request, c.stream.Pending), who)
	}
	if e := fault.From(err); err != nil && ctx.Err() == nil && e.Code != fault.Canceled && e.Code.Describe().Retryable() {
		c.log.ErrorContext(ctx, e.Message, "code", e.Code, "error", e.Unwrap())
	}
	return err
}

// ask is act for an action that takes a request.
func ask[Req proto.Message, Res any](ctx context.Context, c *connection, action func(context.Context, controlplane.Actor, Req) (Res, error), req Req) (res Res, err error) {
	err = c.act(ctx, req, func(ctx context.Context, who controlplane.Actor) (err error) {
		res, err = action(ctx, who, req)
		return err
	})
	return res, err
}

// explain returns all that a client may know of an error, on one line.
func explain(err error) string {
	e := fault.From(err)
	return oneLine(fmt.Sprintf("%s (%s). %s %s", e.Message, e.Code, e.Cause, e.Remediation))
}

func oneLine(text string) string {
	return strings.Map(func(r rune) rune { return max(r, ' ') }, text)
}

// errGone is for an action whose client no longer listens.
func errGone() error { return fault.New(fault.Canceled, "the client has gone") }
