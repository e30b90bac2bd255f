// Package scrub overwrites secrets in what a sandbox is about to receive. A mask is as long as what it hides,
// so lengths and ranges stay true.
package scrub

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/url"
	"slices"
	"strings"
)

const mask = '*'

// Needles are what to overwrite.
type Needles [][]byte

// Forms returns a value as it is, and as URLs, JSON and base64 spell it.
func Forms(value string) Needles {
	quoted, _ := json.Marshal(value)
	plainJSON := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value)
	forms := []string{
		value, url.QueryEscape(value), url.PathEscape(value), strings.ReplaceAll(url.QueryEscape(value), "+", "%20"),
		string(quoted[1 : len(quoted)-1]), plainJSON, strings.ReplaceAll(plainJSON, "/", `\/`),
	}
	// Within a longer text it starts at one of three offsets. The characters at each end depend on its neighbours.
	for offset := range 3 {
		for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
			text := encoding.EncodeToString(append(make([]byte, offset), value...))
			end := (offset + len(value)) * 8 / 6
			forms = append(forms, text[min((offset*8+5)/6, end):end])
		}
	}
	var needles Needles
	for _, form := range slices.Compact(slices.Sorted(slices.Values(forms))) {
		if form != "" {
			needles = append(needles, []byte(form))
		}
	}
	return needles
}

// Text scrubs a whole text.
func (n Needles) Text(text string) string {
	if len(n) == 0 {
		return text
	}
	s := Stream{Needles: n}
	return string(s.Next([]byte(text), true))
}

// InName reports whether a needle is in a name whose case may have been changed.
func (n Needles) InName(name string) bool {
	lower := bytes.ToLower([]byte(name))
	return slices.ContainsFunc(n, func(needle []byte) bool {
		return len(needle) <= len(lower) && bytes.Contains(lower, bytes.ToLower(needle))
	})
}

// passed is how much of a needle's start is let through when a piece ends with it. Otherwise a message that happens
// to end with its first letter would be held back, and a conversation would stall.
const passed = 3

// Stream scrubs a text that comes in pieces. It holds back only an end that may be the start of a needle.
type Stream struct {
	Needles Needles
	// tail is that end as it came, and held is what is left to send of it.
	tail, held []byte
}

// Next returns what can be sent now. After the last piece, that is everything, and the stream starts afresh.
func (s *Stream) Next(piece []byte, last bool) []byte {
	text := append(s.tail, piece...)
	sent := len(s.tail) - len(s.held)
	out := slices.Concat(s.tail[:sent], s.held, piece)
	open := 0
	for _, needle := range s.Needles {
		for from := 0; ; from += len(needle) {
			at := bytes.Index(text[from:], needle)
			if at < 0 {
				break
			}
			from += at
			for i := range needle {
				out[from+i] = mask
			}
		}
		if !last {
			open = max(open, overlap(text, needle))
		}
	}
	end := len(out)
	if open > passed {
		end = max(end-open, sent)
	}
	s.tail, s.held = slices.Clone(text[len(text)-open:]), slices.Clone(out[end:])
	return out[sent:end]
}

// overlap returns the length of the longest end of text that starts needle, and is not all of it.
func overlap(text, needle []byte) int {
	for n := min(len(text), len(needle)-1); n > 0; n-- {
		if text[len(text)-1] == needle[n-1] && bytes.HasSuffix(text, needle[:n]) {
			return n
		}
	}
	return 0
}

// Reader scrubs what is read from r. If that breaks, what was held back is dropped.
func (n Needles) Reader(r io.Reader) io.Reader {
	stream, buf := Stream{Needles: n}, make([]byte, 32<<10)
	return &pieces{next: func() ([]byte, error) {
		size, err := r.Read(buf)
		return stream.Next(buf[:size], err == io.EOF), err
	}}
}

// pieces reads what next returns, until that has an error.
type pieces struct {
	next  func() ([]byte, error)
	ready []byte
	err   error
}

func (p *pieces) Read(into []byte) (int, error) {
	for len(p.ready) == 0 {
		if p.err != nil {
			return 0, p.err
		}
		p.ready, p.err = p.next()
	}
	n := copy(into, p.ready)
	p.ready = p.ready[n:]
	return n, nil
}
