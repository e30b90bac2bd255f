// Package secret has a string type that can't be printed or serialized by accident.
package secret

import "fmt"

const mask = "[secret]"

// String holds a secret. The zero value is empty.
type String struct {
	// A closure, since fmt prints the unexported fields of an enclosing struct without asking Format.
	value func() string
}

// New wraps value.
func New(value string) String { return String{func() string { return value }} }

// Reveal returns the value.
func (s String) Reveal() string {
	if s.value == nil {
		return ""
	}
	return s.value()
}

// Format prints a mask.
func (String) Format(f fmt.State, _ rune) { _, _ = f.Write([]byte(mask)) }

// MarshalText returns a mask.
func (String) MarshalText() ([]byte, error) { return []byte(mask), nil }
