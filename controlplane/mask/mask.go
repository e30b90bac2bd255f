// Package mask hides secrets in text that a caller wrote, before that is recorded or shown to an approver.
//
// What is hidden must not be able to do anything, or a mask would be a way to keep a command from its approver.
// So a guess hides only one plain word, and a known value that is more than that says so.
package mask

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"hutch.dev/hutch/internal/secret"
)

// MinKnown keeps a mask from confirming guesses at a short password.
const MinKnown = 16

const word = `[A-Za-z0-9_.+/=~-]`

var (
	plain = regexp.MustCompile(`^(` + word + `|[:@])+$`)
	// notSecret is a placeholder, a way up a path, or words.
	notSecret = regexp.MustCompile(`^hutch_secret_|\.\.|^([a-z]+[-/]){3,}[a-z]+$`)
	// Each keeps its first group, and hides its second.
	guesses = []*regexp.Regexp{
		regexp.MustCompile(`\b(hutch_(?:live|user|session|setup)_|e2b_|gh[pousr]_|github_pat_|glpat-|sk-|[sr]k_(?:live|test)_|xox[abprs]-|AKIA)([A-Za-z0-9_-]{16,})`),
		regexp.MustCompile(`(?i)(authorization["']?[:=] *["']?(?:bearer|basic|token) +)(` + word + `{8,})`),
		regexp.MustCompile(`(?i)((?:token|secret|passw(?:or)?d|api[_-]?key|access[_-]?key|private[_-]?key)["']?(?:=|: *)["']?)([A-Za-z0-9_+=-]` + word + `{7,})`),
		regexp.MustCompile(`(://[A-Za-z0-9_.~%-]*:)([A-Za-z0-9_.+=~%-]+)@`),
	}
)

// Masker knows some values, and guesses at others by their shape or by what they follow.
type Masker struct {
	// A closure can't be printed.
	known func(string) string
}

// New returns one that knows these values.
func New(values []secret.String) *Masker {
	var pairs []string
	// The longest first, as one may start with another.
	for _, value := range slices.SortedFunc(slices.Values(values), func(a, b secret.String) int { return cmp.Compare(len(b.Reveal()), len(a.Reveal())) }) {
		if text := strings.TrimSpace(value.Reveal()); len(text) >= MinKnown && plain.MatchString(text) {
			pairs = append(pairs, text, "[secret]")
		} else if len(text) >= MinKnown {
			pairs = append(pairs, text, "[secret, with spaces or symbols that a shell may act on]")
		}
	}
	return &Masker{strings.NewReplacer(pairs...).Replace}
}

// Mask returns text without its secrets.
func (m *Masker) Mask(text string) string { return Guess(m.known(text)) }

// With returns one that knows more values.
func (m *Masker) With(values []secret.String) *Masker {
	more := New(values)
	return &Masker{func(text string) string { return m.known(more.known(text)) }}
}

// Guess hides what looks like a secret.
func Guess(text string) string {
	for _, guess := range guesses {
		text = guess.ReplaceAllStringFunc(text, func(found string) string {
			at := guess.FindStringSubmatchIndex(found)
			if notSecret.MatchString(found[at[4]:at[5]]) {
				return found
			}
			return found[:at[4]] + "[masked]" + found[at[5]:]
		})
	}
	return text
}
