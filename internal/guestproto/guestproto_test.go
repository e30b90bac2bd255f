package guestproto

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"hutch.dev/hutch/internal/fault"
)

var all = Handlers{
	Reply: func(*Reply) error { return nil }, Data: func([]byte) error { return nil },
	Output: func(Kind, OutputHeader, []byte) error { return nil },
}

func TestAHostileAgentIsNotBelieved(t *testing.T) {
	end := Append(nil, KindEnd, nil)
	says := func(code fault.Code) []byte { return AppendJSON(nil, KindError, fault.New(code, "x")) }
	for name, c := range map[string]struct {
		stream []byte
		want   fault.Code
	}{
		"a newer agent":            {slices.Concat(Append(nil, 200, []byte("?")), Append(nil, KindReply, []byte(`{"new": 1}`)), end), ""},
		"its own kind of error":    {says(fault.FileNotFound), fault.FileNotFound},
		"an error that is not its": {says(fault.Unauthenticated), fault.SandboxUnreachable},
		"no end":                   {Append(nil, KindData, []byte("x")), fault.SandboxUnreachable},
		"a huge frame":             {slices.Concat(Append(nil, KindData, make([]byte, MaxReply+1)), end), fault.SandboxUnreachable},
		"short output":             {slices.Concat(Append(nil, KindStdout, []byte("x")), end), fault.SandboxUnreachable},
		"bad JSON":                 {slices.Concat(Append(nil, KindReply, []byte("{")), end), fault.SandboxUnreachable},
	} {
		if err := Receive(bytes.NewReader(c.stream), all); (err == nil) != (c.want == "") || err != nil && !fault.Is(err, c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestAnUploadEndsOnlyIfItsSourceDoes(t *testing.T) {
	ended := func(source io.Reader) bool {
		sent, _ := io.ReadAll(Encode(&Request{}, source))
		return Receive(bytes.NewReader(sent), Handlers{}) == nil
	}
	if !ended(strings.NewReader("whole")) || ended(io.MultiReader(strings.NewReader("half"), iotest.ErrReader(errors.New("cut")))) {
		t.Error("End must follow a whole upload, and no other")
	}
}

// The node's scanner and the control plane's reader must agree on where a call ends, however its bytes arrive.
func FuzzScannerAgreesWithReader(f *testing.F) {
	stream := slices.Concat(Append(nil, KindPing, nil), Append(nil, KindData, Append(nil, KindEnd, nil)), AppendJSON(nil, KindError, "x"))
	for cut := range stream {
		f.Add(stream[:cut+1], uint8(cut))
		f.Add(stream, uint8(cut))
	}
	f.Fuzz(func(t *testing.T, stream []byte, size uint8) {
		_ = Receive(bytes.NewReader(stream), all)
		want, frames := false, NewReader(bytes.NewReader(stream), len(stream))
		for !want {
			kind, _, err := frames.Next()
			if err != nil {
				break
			}
			want = kind == KindEnd || kind == KindError
		}
		var scanner Scanner
		if got := slices.ContainsFunc(slices.Collect(slices.Chunk(stream, int(size)+1)), scanner.Scan); got != want {
			t.Errorf("the scanner says %t", got)
		}
	})
}
