// Package ids makes the random identifiers of Hutch's resources.
package ids

import (
	"crypto/rand"
	"encoding/base32"
	"strings"
)

const alphabet = "abcdefghijklmnopqrstuvwxyz234567"

var encoding = base32.NewEncoding(alphabet).WithPadding(base32.NoPadding)

// New returns 128 random bits as 26 lower-case letters and digits.
func New() string {
	var bits [16]byte
	rand.Read(bits[:])
	return Of(bits)
}

// Of returns the id that has the given bits.
func Of(bits [16]byte) string { return encoding.EncodeToString(bits[:]) }

// Bits undoes Of.
func Bits(id string) (bits [16]byte) {
	decoded, _ := encoding.DecodeString(id)
	copy(bits[:], decoded)
	return bits
}

// Valid reports whether New could have returned id, which makes it safe in a path or a query.
func Valid(id string) bool {
	return len(id) == 26 && strings.Trim(id, alphabet) == ""
}
