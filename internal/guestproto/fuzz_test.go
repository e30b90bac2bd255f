package guestproto

import (
	"bytes"
	"io"
	"testing"

	"hutch.dev/hutch/internal/fault"
)

// Whatever an agent says, its caller gets no more bytes than it sent, and no error that only the host may give.
func FuzzReceive(f *testing.F) {
	f.Add(Append(Append(AppendJSON(nil, KindReply, Reply{}), KindStdout, make([]byte, 40)), KindEnd, nil))
	f.Add(AppendJSON(Append(nil, KindData, []byte("a")), KindError, fault.New(fault.Unauthenticated, "sign in here")))
	f.Fuzz(func(t *testing.T, data []byte) {
		passed := 0
		take := func(p []byte) error {
			if passed += len(p); passed > len(data) {
				return io.ErrShortBuffer
			}
			return nil
		}
		err := Receive(bytes.NewReader(data), Handlers{Reply: func(*Reply) error { return nil }, Data: take, Output: func(_ Kind, at OutputHeader, p []byte) error {
			if at.Offset < 0 || at.Missed < 0 {
				t.Fatalf("output at %+v", at)
			}
			return take(p)
		}})
		if err != nil && !fault.Is(err, fault.SandboxUnreachable) && !fault.From(err).Code.Describe().Guest {
			t.Fatalf("%d bytes, and %v", passed, err)
		}
	})
}
