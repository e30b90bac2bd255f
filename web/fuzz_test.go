package web

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func FuzzAGuestsText(f *testing.F) {
	f.Add("a\n\x1b[2J\u202e\xff\nb\n", "a\n<b>\nb")
	f.Fuzz(func(t *testing.T, before, after string) {
		if shown := visible(before); !utf8.ValidString(shown) || strings.ContainsFunc(shown, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control) }) {
			t.Fatalf("%q is shown as %q", before, shown)
		}
		var c Change
		if c.Compare(before, after); c.Note == "" && (c.added+c.removed == 0) != (before == after) {
			t.Fatalf("%d lines added and %d removed", c.added, c.removed)
		}
	})
}
