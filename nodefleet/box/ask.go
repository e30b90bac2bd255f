package box

import (
	"context"
	"io"
	"net"
	"time"

	"hutch.dev/hutch/internal/guestproto"
)

// Ask makes one of the node's own calls to a box's agent. Reply may be nil.
func Ask(ctx context.Context, b Box, req *guestproto.Request, patience time.Duration, reply func(*guestproto.Reply) error) error {
	return Call(ctx, b, req, patience, guestproto.Handlers{Reply: reply})
}

// Call is Ask for any kind of answer.
func Call(ctx context.Context, b Box, req *guestproto.Request, patience time.Duration, h guestproto.Handlers) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := b.Dial(ctx)
	if err != nil {
		return guestproto.Broken(err)
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	return callOn(conn, req, patience, h)
}

// AskOn is Ask on a connection that is already open, and which it closes.
func AskOn(conn net.Conn, req *guestproto.Request, patience time.Duration, reply func(*guestproto.Reply) error) error {
	return callOn(conn, req, patience, guestproto.Handlers{Reply: reply})
}

func callOn(conn net.Conn, req *guestproto.Request, patience time.Duration, h guestproto.Handlers) error {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience))
	if _, err := io.Copy(conn, guestproto.Encode(req, nil)); err != nil {
		return guestproto.Broken(err)
	}
	return guestproto.Receive(conn, h)
}
