package workspace

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"strings"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/tree"
)

// Dir is where a sandbox has its workspace.
const Dir = "/workspace"

// Guest makes one call to a sandbox's agent. Upload may be nil.
type Guest func(ctx context.Context, req *guestproto.Request, upload io.Reader, h guestproto.Handlers) error

// ask makes a call whose Data is all for read to take, and returns the paths that the guest says it has left out.
func (guest Guest) ask(ctx context.Context, req *guestproto.Request, upload io.Reader, read func(*bufio.Reader) error) (leftOut []string, err error) {
	ctx, cancel := context.WithCancel(ctx)
	from, to := io.Pipe()
	done, replies := make(chan struct{}), 0
	go func() {
		defer close(done)
		to.CloseWithError(guest(ctx, req, upload, guestproto.Handlers{
			Data: func(data []byte) error {
				_, err := to.Write(data)
				return err
			},
			Reply: func(reply *guestproto.Reply) error {
				if replies++; max(replies, len(leftOut)+len(reply.LeftOut)) > limits.LeftOut {
					return guestproto.Broken(errors.New("the agent has too many replies"))
				}
				for _, path := range reply.LeftOut {
					leftOut = append(leftOut, asText(path))
				}
				return nil
			},
		}))
	}()
	answer := bufio.NewReaderSize(from, guestproto.Chunk)
	if err = read(answer); err == nil {
		if _, err = answer.ReadByte(); err == nil {
			err = guestproto.Broken(errors.New("the agent's answer goes on after its end"))
		} else if ended(err) {
			err = nil
		}
	}
	cancel()
	from.Close()
	<-done
	if errors.Is(err, tree.ErrMalformed) || errors.Is(err, io.ErrNoProgress) {
		err = guestproto.Broken(err)
	}
	return leftOut, err
}

// ended tells an answer's end from a connection's, whose error may wrap io.EOF.
func ended(err error) bool { return err == io.EOF } //nolint:errorlint // As above.

// asText makes a path fit for PostgreSQL and protobuf.
func asText(path string) string {
	return strings.Clone(strings.ToValidUTF8(strings.ReplaceAll(path[:min(len(path), limits.Path)], "\x00", "?"), "?"))
}

var emptySum = sha256.Sum256(nil)

// scan gives pages what the guest says that it has.
func (guest Guest) scan(ctx context.Context, thorough bool, pages *pager) (leftOut []string, err error) {
	return guest.ask(ctx, &guestproto.Request{Op: guestproto.OpScan, Path: Dir, Thorough: thorough}, nil, func(answer *bufio.Reader) error {
		for listing := tree.NewReader(answer); ; {
			e, err := listing.Next()
			if ended(err) {
				return nil
			} else if err != nil {
				return err
			}
			if e.Type == tree.File && e.Size == 0 { // It is never fetched, so nothing else would correct the claim.
				e.SHA256 = emptySum
			}
			pages.add(item{Entry: e})
		}
	})
}
