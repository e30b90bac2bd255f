package mask

import (
	"strings"
	"testing"

	"hutch.dev/hutch/internal/secret"
)

func FuzzMask(f *testing.F) {
	const value = "correct-horse-cart"
	m := New([]secret.String{secret.New(value)})
	f.Add(`curl -H "Authorization: Bearer `, `" https://me:pa55@example.com`)
	f.Add("correct-horse-", "correct")
	f.Fuzz(func(t *testing.T, before, after string) {
		if got := m.Mask(before + value + after); strings.Contains(got, value) {
			t.Fatalf("%q shows it", got)
		}
	})
}
