// Package securitytxt serves the operator's security.txt (RFC 9116), for as long as a reader could rely on it.
package securitytxt

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// Path is where people look for it.
	Path = "/.well-known/security.txt"
	// maxSize is that beyond which the RFC lets readers refuse one.
	maxSize = 32_000
)

// Template returns a file that lacks only a contact.
func Template(publicURL string, now time.Time) string {
	return `# Where to report a vulnerability in this installation (RFC 9116). Comments are public too.
# Contact is as in mailto:security@example.com or https://example.com/security, and can be repeated.
Contact:
# Review this file before it expires, and move the date by less than a year.
Expires: ` + now.UTC().AddDate(0, 11, 0).Truncate(24*time.Hour).Format(time.RFC3339) + `
Canonical: ` + strings.TrimRight(publicURL, "/") + Path + `
Preferred-Languages: en
`
}

// File is one that is fit to serve.
type File struct {
	Text    string
	Expires time.Time
}

// Read fails for a file that is unfilled, malformed or expired.
func Read(path string, now time.Time) (File, error) {
	file, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxSize+1))
	if err != nil {
		return File{}, err
	}
	return parse(string(data), now)
}

var linkFields = []string{"contact", "acknowledgments", "canonical", "encryption", "hiring", "policy"}

func parse(text string, now time.Time) (f File, err error) {
	if len(text) > maxSize || !utf8.ValidString(text) {
		return f, fmt.Errorf("it is not UTF-8 text of up to %d bytes", maxSize)
	}
	fail := func(line int, problem string) { err = errors.Join(err, fmt.Errorf("line %d: %s", line+1, problem)) }
	lines := strings.Split(strings.TrimSpace(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)), "\n")
	// A signature covers the lines between its armour, less the spaces at their ends.
	signed, armour, count := lines[0] == "-----BEGIN PGP SIGNED MESSAGE-----", 0, map[string]int{}
	for i, line := range lines {
		if line = strings.TrimSpace(line); !signed {
			lines[i] = line
		} else if armour == 0 && line == "" || line == "-----BEGIN PGP SIGNATURE-----" {
			armour++
		}
		name, value, isField := strings.Cut(line, ":")
		name, value = strings.ToLower(name), strings.TrimSpace(value)
		switch {
		case line == "" || line[0] == '#' || signed && armour != 1:
			continue
		case !isField || strings.ContainsAny(name, " \t"):
			fail(i, "it is neither `Name: value` nor a comment")
		case value == "":
			fail(i, "it has not been filled in")
		case slices.Contains(linkFields, name):
			if u, bad := url.Parse(value); bad != nil || u.Scheme == "" || u.Scheme == "http" || u.Host+u.Opaque == "" || strings.ContainsAny(value, " \t") {
				fail(i, "it takes one address that starts with https://, mailto: or tel:")
			}
		case count[name] > 0 && (name == "expires" || name == "preferred-languages"):
			fail(i, "that field is given twice")
		case name == "expires":
			var bad error
			if f.Expires, bad = time.Parse(time.RFC3339, strings.ToUpper(value)); bad != nil {
				fail(i, "Expires is written as in 2030-12-31T00:00:00Z")
			} else if !f.Expires.After(now) {
				fail(i, "it has expired: review the file, and give it a new date")
			}
		}
		count[name]++
	}
	if count["contact"] == 0 || count["expires"] == 0 {
		err = errors.Join(err, errors.New("it needs Contact and Expires"))
	}
	f.Text = strings.Join(lines, "\n") + "\n"
	return f, err
}

// Handler reads the file anew at most once a second. It logs each new reason for not serving it, or for a review.
func Handler(path string, log *slog.Logger) http.Handler {
	var mu sync.Mutex
	var text, warned string
	var read time.Time
	current := func() string {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(read) < time.Second {
			return text
		}
		f, err := Read(path, time.Now())
		warning := ""
		switch read, text = time.Now(), f.Text; {
		case err != nil:
			text, warning = "", "security.txt is not served: "+err.Error()
		case f.Expires.Before(read.AddDate(0, 1, 0)):
			warning = "security.txt expires within a month, and is not served after that"
		case f.Expires.After(read.AddDate(1, 0, 0)):
			warning = "security.txt expires in more than a year, which RFC 9116 advises against"
		}
		if warning != warned && warning != "" {
			log.Warn(warning, "file", path)
		}
		warned = warning
		return text
	}
	current()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		text := current()
		if text == "" {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		_, _ = io.WriteString(w, text)
	})
}
