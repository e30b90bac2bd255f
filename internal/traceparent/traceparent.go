// Package traceparent reads and writes the header of W3C Trace Context. Clients link it, so it needs no OpenTelemetry.
package traceparent

import (
	"context"
	"encoding/hex"
	"strings"
)

// Header carries one, and Variable does in an environment.
const (
	Header   = "Traceparent"
	Variable = "TRACEPARENT"
)

// Sampled is the flag of a trace that is being recorded.
const Sampled = 1

// Parent names a span. The zero value is none.
type Parent struct {
	Trace [16]byte
	Span  [8]byte
	Flags byte
}

const size = len("00-") + 32 + len("-") + 16 + len("-00")

// Parse returns the zero value for what is not valid. Of a later version, it reads the part that all have.
func Parse(text string) (p Parent) {
	text = strings.TrimSpace(text)
	if len(text) < size || len(text) > size && (text[:2] == "00" || text[size] != '-') || text[2] != '-' || text[35] != '-' || text[52] != '-' {
		return Parent{}
	}
	var version, flags [1]byte
	if !decode(version[:], text[:2]) || version[0] == 0xff || !decode(p.Trace[:], text[3:35]) || !decode(p.Span[:], text[36:52]) ||
		!decode(flags[:], text[53:size]) || !p.Valid() {
		return Parent{}
	}
	p.Flags = flags[0]
	return p
}

func decode(into []byte, text string) bool {
	_, err := hex.Decode(into, []byte(text))
	return err == nil && !strings.ContainsAny(text, "ABCDEF")
}

// Valid reports whether it names a span.
func (p Parent) Valid() bool { return p.Trace != [16]byte{} && p.Span != [8]byte{} }

// TraceID returns the trace's id, as collectors show it.
func (p Parent) TraceID() string { return hex.EncodeToString(p.Trace[:]) }

// String returns the header's value, or "" for none.
func (p Parent) String() string {
	if !p.Valid() {
		return ""
	}
	return "00-" + p.TraceID() + "-" + hex.EncodeToString(p.Span[:]) + "-" + hex.EncodeToString([]byte{p.Flags})
}

// Active returns the span that a client's ctx is in. Package sdk/go/otel replaces it as a program starts.
var Active = func(context.Context) Parent { return Parent{} }
