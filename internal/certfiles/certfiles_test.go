package certfiles

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"hutch.dev/hutch/internal/certfiles/certtest"
)

var ca = certtest.New()

func write(t *testing.T, dir, chain, key string) Pair {
	t.Helper()
	p := Pair{filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")}
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(p.Certificate, []byte(chain), 0o600), os.WriteFile(p.Key, []byte(key), 0o600)); err != nil {
		t.Fatal(err)
	}
	return p
}

func issue(t *testing.T, dir, commonName string, lasts time.Duration, names ...string) Pair {
	chain, key := ca.Issue(commonName, lasts, names...)
	return write(t, dir, chain, key)
}

func load(t *testing.T, names []string, pairs ...Pair) (*Set, *strings.Builder) {
	t.Helper()
	log := new(strings.Builder)
	s, err := Load(pairs, names, slog.New(slog.NewTextHandler(log, nil)))
	if err != nil {
		t.Fatal(err)
	}
	return s, log
}

func serves(t *testing.T, s *Set, name, want string) {
	t.Helper()
	c, _ := s.Get(&tls.ClientHelloInfo{ServerName: name, SupportedVersions: []uint16{tls.VersionTLS13}, SignatureSchemes: []tls.SignatureScheme{tls.ECDSAWithP256AndSHA256}})
	if got := c.Leaf.Subject.CommonName; got != want || len(c.Certificate) != 2 {
		t.Errorf("%q got %s in a chain of %d, want %s", name, got, len(c.Certificate), want)
	}
}

func TestChoiceByName(t *testing.T) {
	s, log := load(t, []string{"127.0.0.1", "*.preview.test", "*.other.test"},
		issue(t, t.TempDir(), "first", time.Hour, "one.other.test"),
		issue(t, t.TempDir(), "expired", -time.Hour, "*.preview.test", "old.test"),
		issue(t, t.TempDir(), "wildcard", time.Hour, "*.preview.test"),
		issue(t, t.TempDir(), "address", time.Hour, "127.0.0.1"))
	for name, want := range map[string]string{"App.preview.test": "wildcard", "": "address", "old.test": "expired", "a.b.preview.test": "first"} {
		serves(t, s, name, want)
	}
	if text := log.String(); strings.Count(text, "WARN") != 2 || !strings.Contains(text, "name=*.other.test") || !strings.Contains(text, "not valid now") {
		t.Errorf("want a warning of the expired one and of *.other.test, got:\n%s", text)
	}
}

func TestFilesAsEditorsLeaveThem(t *testing.T) {
	chain, key := ca.Issue("it", time.Hour, "hutch.test")
	for name, change := range map[string]func(string) string{
		"BOM and CRLF": func(s string) string {
			return strings.ReplaceAll(strings.ReplaceAll(s, "-----BEGIN", "\uFEFF-----BEGIN"), "\n", "\r\n")
		},
		"indented": func(s string) string { return "subject=it\n  " + strings.ReplaceAll(s, "\n", " \n  ") },
		"joined":   func(s string) string { return strings.TrimSpace(strings.ReplaceAll(s, "-\n-", "--")) },
		"UTF-16": func(s string) string {
			s, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
			return s
		},
		"both in one": func(string) string { return key + chain },
	} {
		t.Run(name, func(t *testing.T) {
			s, _ := load(t, []string{"hutch.test"}, write(t, t.TempDir(), change(chain), change(key)))
			serves(t, s, "hutch.test", "it")
		})
	}
}

func TestOnlyAWholePairIsTaken(t *testing.T) {
	dir, names := t.TempDir(), []string{"hutch.test"}
	pair := issue(t, dir, "old", time.Hour, names...)
	s, log := load(t, names, pair)
	chain, key := ca.Issue("new", time.Hour, names...)
	_, otherKey := ca.Issue("other", time.Hour, names...)
	for want, files := range map[string][2]string{
		"tls.crt is empty":                 {"", key},
		"tls.crt is cut short":             {chain[:len(chain)-100], key},
		"tls.key is cut short":             {chain, key[:40]},
		"does not match":                   {chain, otherKey},
		"may have been switched":           {key, chain},
		"has a passphrase":                 {chain, strings.ReplaceAll(key, "PRIVATE", "ENCRYPTED PRIVATE")},
		"has a damaged certificate":        {chain + strings.ReplaceAll(key, "PRIVATE KEY", "CERTIFICATE"), key},
		"is no regular file of up to 1 Mi": {chain + strings.Repeat(" ", 1<<20), key},
	} {
		write(t, dir, files[0], files[1])
		if _, err := Load([]Pair{pair}, names, slog.Default()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("at the start: got %v, want %q", err, want)
		}
		log.Reset()
		s.Reload()
		s.Reload()
		if serves(t, s, "hutch.test", "old"); strings.Count(log.String(), want) != 1 {
			t.Errorf("want %q once, got:\n%s", want, log)
		}
	}
	write(t, dir, chain, key)
	s.Reload()
	serves(t, s, "hutch.test", "new")
}

// The kubelet links each name through ..data, and renames a new link over that.
func TestSymlinkSwap(t *testing.T) {
	t.Chdir(t.TempDir())
	issue(t, "..one", "one", time.Hour, "hutch.test")
	issue(t, "..two", "two", time.Hour, "hutch.test")
	if err := errors.Join(os.Symlink("..one", "..data"), os.Symlink("..data/tls.crt", "tls.crt"), os.Symlink("..data/tls.key", "tls.key")); err != nil {
		t.Fatal(err)
	}
	s, _ := load(t, []string{"hutch.test"}, Pair{"tls.crt", "tls.key"})
	serves(t, s, "hutch.test", "one")
	if err := errors.Join(os.Symlink("..two", "..data_tmp"), os.Rename("..data_tmp", "..data"), os.RemoveAll("..one")); err != nil {
		t.Fatal(err)
	}
	s.Reload()
	serves(t, s, "hutch.test", "two")
}
