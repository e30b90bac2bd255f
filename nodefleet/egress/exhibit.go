package egress

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// exhibit is what an approver sees, and the digest of that before it was masked.
type exhibit struct {
	summary string
	details []*hutchv1.ApprovalDetail
	digest  []byte

	bundle *bundle
	hash   hash.Hash
}

func newExhibit(b *bundle, kind, summary string) *exhibit {
	e := &exhibit{bundle: b, hash: sha256.New(), summary: clip(b.mask(summary))}
	e.bind("hutch.petition.v1", kind)
	return e
}

func (e *exhibit) bind(name, value string) {
	fmt.Fprintf(e.hash, "%s %d %s\n", name, len(value), value)
}

// add binds the approval to a value, and shows it unless it is empty.
func (e *exhibit) add(name, value string) {
	if e.bind(name, value); value != "" {
		// A name's case may have been changed, which only redact sees through.
		if value = e.bundle.mask(value); name == "Host" {
			value = e.bundle.redact(value)
		}
		value, _ = legible(value)
		e.show(name, value)
	}
}

func (e *exhibit) show(name, value string) {
	e.details = append(e.details, &hutchv1.ApprovalDetail{Name: name, Value: value})
}

func (e *exhibit) seal() *exhibit {
	e.digest = e.hash.Sum(nil)
	return e
}

// keptStart is more than is shown, so that a secret across the cut is masked.
const keptStart = 2 * limits.ShownBody

// addBody binds the approval to all of a body, and shows its start.
func (e *exhibit) addBody(body *heldBody, encoding string) {
	if body.size == 0 {
		return
	}
	e.add("Body SHA-256", fmt.Sprintf("%x", body.sum))
	note := fmt.Sprintf("%d bytes.", body.size)
	start, _ := io.ReadAll(io.LimitReader(body.open(), keptStart))
	if unzipped, err := gzip.NewReader(body.open()); encoding == "gzip" && err == nil {
		if text, err := io.ReadAll(io.LimitReader(unzipped, keptStart)); err == nil {
			start, note = text, note+" It is shown decompressed."
		}
	}
	// A mask is as long as what it hides.
	start = []byte(e.bundle.maskValues(string(start)))
	if end := limits.ShownBody; len(start) > end {
		for end > limits.ShownBody-utf8.UTFMax && !utf8.RuneStart(start[end]) {
			end--
		}
		start, note = bytes.Clone(start[:end]), note+fmt.Sprintf(" It is cut: only the first %d bytes are shown, and the rest is sent too.", end)
	}
	text, binary := legible(e.bundle.namePlaceholders(string(start)))
	if binary {
		note += " It is binary, and is shown with escapes."
	}
	e.show("Body size", note)
	e.show("Body", text)
}

// legible escapes all of a text that is no UTF-8, or has characters that could change how the rest looks.
func legible(text string) (_ string, escaped bool) {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool {
		return unicode.IsControl(r) && r != '\n' && r != '\r' && r != '\t' || unicode.Is(unicode.Bidi_Control, r)
	}) {
		return text, false
	}
	return strconv.Quote(text), true
}

// mask makes text fit for an approver.
func (b *bundle) mask(text string) string { return b.namePlaceholders(b.maskValues(text)) }

func (b *bundle) maskValues(text string) string {
	for _, l := range slices.Concat(b.loans, b.former) {
		if len(l.value.Reveal()) >= limits.MinBrokered {
			text = l.needles().Text(text)
		}
	}
	return text
}

func (b *bundle) namePlaceholders(text string) string {
	for _, l := range b.loans {
		text = strings.ReplaceAll(text, l.placeholder, "[secret "+l.name+"]")
	}
	return text
}
