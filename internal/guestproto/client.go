package guestproto

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"hutch.dev/hutch/internal/fault"
)

// Encode returns what a caller sends: req and, if body isn't nil, its bytes.
// When body fails, End is never sent, so the agent discards the upload.
func Encode(req *Request, body io.Reader) io.Reader {
	req.Version = Version
	frame := AppendJSON(nil, KindRequest, req)
	if body == nil {
		return bytes.NewReader(frame)
	}
	return &upload{body: body, pending: frame, buf: make([]byte, HeaderSize+Chunk+HeaderSize)}
}

type upload struct {
	body    io.Reader
	buf     []byte
	pending []byte
	err     error
}

func (u *upload) Read(p []byte) (int, error) {
	if len(u.pending) == 0 && u.err == nil {
		var n int
		n, u.err = u.body.Read(u.buf[HeaderSize : HeaderSize+Chunk])
		u.pending = AppendHeader(u.buf[:0], KindData, n)[:HeaderSize+n]
		if errors.Is(u.err, io.EOF) {
			u.pending = Append(u.pending, KindEnd, nil)
		}
	}
	if len(u.pending) == 0 {
		return 0, u.err
	}
	n := copy(p, u.pending)
	u.pending = u.pending[n:]
	return n, nil
}

// Handlers take an agent's answers. A frame without a handler is skipped.
// Bytes are valid only until the handler returns.
type Handlers struct {
	Reply  func(*Reply) error
	Data   func([]byte) error
	Output func(Kind, OutputHeader, []byte) error
}

// Receive reads an agent's answers until the call ends. It trusts nothing in them.
func Receive(from io.Reader, h Handlers) error {
	frames := NewReader(from, MaxReply)
	for {
		kind, payload, err := frames.Next()
		if err != nil {
			return Broken(err)
		}
		switch {
		case kind == KindEnd:
			return nil
		case kind == KindError:
			return parseError(payload)
		case kind == KindData && h.Data != nil:
			err = h.Data(payload)
		case kind == KindReply && h.Reply != nil:
			var reply Reply
			if err := json.Unmarshal(payload, &reply); err != nil {
				return Broken(err)
			}
			err = h.Reply(&reply)
		case (kind == KindStdout || kind == KindStderr) && h.Output != nil:
			header, data, parseErr := ParseOutput(payload)
			if parseErr != nil {
				return Broken(parseErr)
			}
			err = h.Output(kind, header, data)
		}
		if err != nil {
			return err
		}
	}
}

// Broken is the error of a call whose agent stopped answering, or answered nonsense.
func Broken(err error) error {
	return fault.New(fault.SandboxUnreachable, "the sandbox stopped answering").Wrap(err)
}

// maxError has room for a message that names two paths.
const maxError = 64 << 10

func parseError(payload []byte) error {
	var e fault.Error
	if len(payload) > maxError || json.Unmarshal(payload, &e) != nil || !e.Code.Describe().Guest {
		return Broken(fmt.Errorf("an error that no agent gives: %.100q", payload))
	}
	return &e
}
