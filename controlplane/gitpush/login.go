package gitpush

import (
	"encoding/base64"
	"net/url"
	"strings"
	"unicode"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/secret"
)

const (
	// maxQuote bounds the remote's words in an error.
	maxQuote = 600
	// maxWords is read of them, so that any form of a login that starts within the quote is seen whole.
	maxWords = maxQuote + 4*limits.SecretValue
)

// basic returns the user and the password that a login stands for.
func basic(login secret.String) (user, password string) {
	text := strings.TrimSpace(login.Reveal())
	if user, password, ok := strings.Cut(text, ":"); ok || text == "" {
		return user, password
	}
	return "x-access-token", text
}

// forms returns the ways in which a remote may repeat a login.
func forms(login secret.String) (all []string) {
	text := strings.TrimSpace(login.Reveal())
	if text == "" {
		return nil
	}
	user, password := basic(login)
	parts := []string{user + ":" + password, password}
	// Some hosts take the token as the user.
	if text != password && (len(user) >= limits.MinBrokered || password == "") {
		parts = append(parts, user)
	}
	for _, part := range parts {
		if part != "" {
			all = append(all, part, url.QueryEscape(part), url.PathEscape(part),
				base64.RawStdEncoding.EncodeToString([]byte(part)), base64.RawURLEncoding.EncodeToString([]byte(part)))
		}
	}
	return all
}

// quote returns the start of a remote's words as one line, without the login. That is looked for before the cut, which
// could leave half of it.
func quote(words string, login secret.String) string {
	hidden := make([]bool, min(len(words), maxQuote))
	for _, form := range forms(login) {
		for i := range hidden {
			if strings.HasPrefix(words[i:], form) {
				for j := i; j < min(i+len(form), len(hidden)); j++ {
					hidden[j] = true
				}
			}
		}
	}
	var out strings.Builder
	for i, hide := range hidden {
		if !hide {
			out.WriteByte(words[i])
		} else if i == 0 || !hidden[i-1] {
			out.WriteString("[secret]")
		}
	}
	if len(words) > maxQuote {
		out.WriteString("…")
	}
	unprintable := func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(out.String(), "?"), unprintable), " ")
}
