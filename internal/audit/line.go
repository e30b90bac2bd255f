package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Origin is the Prev of a chain's first record.
var Origin = strings.Repeat("0", 2*sha256.Size)

const (
	// MaxDetails bounds a record's encoded details. Larger ones are replaced by their size and digest.
	MaxDetails = 256 << 10
	// MaxLine is more than any line or receipt has.
	MaxLine = 16 << 20

	hashField = `,"hash":"`
	// trailer is the length of what follows the hashed bytes of a line.
	trailer = len(hashField) + 2*sha256.Size + len(`"}`)
)

// Seal sets the record's Version and Hash, and returns its line, without a newline.
func (r *Record) Seal() ([]byte, error) {
	r.Version, r.At, r.Hash = Version, r.At.UTC(), ""
	if details, err := encode(r.Details); len(r.Details) == 0 || string(details) == "{}" || string(details) == "null" {
		r.Details = nil
	} else if err != nil || len(details) > MaxDetails {
		r.Details = fmt.Appendf(nil, `{"omitted_bytes":%d,"omitted_sha256":"%x"}`, len(r.Details), sha256.Sum256(r.Details))
	}
	line, err := encode(r)
	if err != nil {
		return nil, err
	}
	line = line[:len(line)-1]
	r.Hash = digest(line)
	return append(line, hashField+r.Hash+`"}`...), nil
}

// Intact reports whether a line has the hash that it states.
func Intact(line []byte) bool {
	cut := len(line) - trailer
	return cut > 0 && string(line[cut:]) == hashField+digest(line[:cut])+`"}`
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// encode returns compact JSON in printable ASCII, which no editor or change of character set has a reason to alter.
func encode(value any) ([]byte, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	text := bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
	const del = 0x7f
	plain := 0
	for plain < len(text) && text[plain] < del {
		plain++
	}
	out := text[:plain:plain]
	for rest := text[plain:]; len(rest) > 0; {
		r, size := utf8.DecodeRune(rest)
		if rest = rest[size:]; r < del {
			out = append(out, byte(r))
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out, nil
}
