package hutch

import (
	"bytes"
	"context"
	"io"
	"net"
	"slices"
	"sync"

	"connectrpc.com/connect"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/rpcerr"
)

// ApprovalPending is the code of a call that needs a person, and did not wait for one.
const ApprovalPending = "approval_pending"

type noWaitKey struct{}

// WithoutWaiting has a call that needs an approval return ApprovalPending. Once that is approved, the same call succeeds.
func WithoutWaiting(ctx context.Context) context.Context {
	return context.WithValue(ctx, noWaitKey{}, true)
}

// waitFor reports whether to repeat a call that has failed with e, after its approval's decision. If not, err may say why.
func (c *Client) waitFor(ctx context.Context, e *Error) (repeat bool, err error) {
	if e == nil || e.Code != ApprovalPending || ctx.Value(noWaitKey{}) != nil {
		return false, nil
	} else if c.onPending != nil {
		c.onPending(e)
	}
	_, err = c.AwaitApproval(ctx, e.ApprovalID)
	return err == nil, err
}

// waiter repeats calls that had to wait. A rejection is the repeat's error.
type waiter struct{ *Client }

func (w waiter) repeats(ctx context.Context, failure error) (bool, error) {
	info := rpcerr.Info(failure)
	if info == nil {
		return false, failure
	}
	repeat, err := w.waitFor(ctx, newError(info))
	if err == nil {
		err = failure
	}
	return repeat, err
}

func (w waiter) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, req connect.AnyRequest) (res connect.AnyResponse, err error) {
		for repeat := true; repeat; {
			res, err = next(ctx, req)
			repeat, err = w.repeats(ctx, err)
		}
		return res, err
	}
}

func (w waiter) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return func(ctx context.Context, spec connect.Spec) connect.StreamingClientConn {
		return &waitingStream{StreamingClientConn: next(ctx, spec), ctx: ctx, waiter: w, open: next}
	}
}

func (w waiter) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return next
}

// waitingStream has one request, as all of the API's streams do.
type waitingStream struct {
	connect.StreamingClientConn
	ctx     context.Context
	waiter  waiter
	open    connect.StreamingClientFunc
	request any
}

func (s *waitingStream) Send(request any) error {
	s.request = request
	return s.StreamingClientConn.Send(request)
}

func (s *waitingStream) Receive(into any) error {
	for {
		repeat, err := s.waiter.repeats(s.ctx, s.StreamingClientConn.Receive(into))
		if !repeat {
			return err
		}
		_ = s.CloseResponse()
		s.StreamingClientConn = s.open(s.ctx, s.Spec())
		// If these fail, Receive says why.
		_, _ = s.Send(s.request), s.CloseRequest()
	}
}

// rereader keeps an upload for as long as it is small enough to be approved.
type rereader struct {
	io.Reader
	// mu is needed as net/http may still read after it has the answer.
	mu sync.Mutex
	// kept is in pieces, as growing one slice would leave several times as much garbage.
	kept net.Buffers
	size int64
}

func (r *rereader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch last := len(r.kept) - 1; {
	case r.size+int64(n) > limits.HeldUpload:
		r.kept = nil
	case last >= 0 && len(r.kept[last]) < 4<<10:
		r.kept[last] = append(r.kept[last], p[:n]...)
	default:
		r.kept = append(r.kept, bytes.Clone(p[:n]))
	}
	r.size += int64(n)
	return n, err
}

// again is for after ApprovalPending, before which Hutch has read all of it.
func (r *rereader) again() (io.ReadCloser, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.size > limits.HeldUpload {
		return nil, io.ErrShortBuffer
	}
	return io.NopCloser(new(slices.Clone(r.kept))), nil
}
