package guest

import (
	"context"

	"hutch.dev/hutch/internal/duplex"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/guest/call"
	"hutch.dev/hutch/nodefleet/guest/loopback"
)

// connect answers OpConnect.
func connect(in *call.Call) error {
	stream := in.Stream()
	server, err := loopback.Dial(context.Background(), in.Port, loopback.Socket)
	if err != nil {
		return err
	}
	defer server.Close()
	in.Reply(guestproto.Reply{})
	if err := in.Flush(); err != nil {
		return err
	}
	return duplex.Join(context.Background(), stream, server)
}
