package joining

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"hutch.dev/hutch/internal/pki"
)

func TestATokensFileReadsAsPeopleSaveIt(t *testing.T) {
	token := NewToken(pki.Fingerprint{1})
	text := token.Text().Reveal()
	for _, file := range []string{
		text, "\uFEFF " + text + " \r\n\r\n", strings.ToUpper(text), text[:80] + "\n" + text[80:], `"` + text + `"`,
		"\xff\xfe" + strings.Join(strings.Split(text+"\r\n", ""), "\x00") + "\x00",
	} {
		if read, err := ParseToken([]byte(file)); err != nil || read.ID() != token.ID() || read.Authority != token.Authority {
			t.Errorf("%q: %v", file, err)
		}
	}
	for _, file := range []string{"", text[:100], text + "\n" + text, "hutch_user_" + text[11:]} {
		if _, err := ParseToken([]byte(file)); err == nil || strings.Contains(err.Error(), text[11:20]) {
			t.Errorf("%q: %v", file, err)
		}
	}
}

func TestARequestHasNoSecret(t *testing.T) {
	token, key := NewToken(pki.Fingerprint{1}), ed25519.NewKeyFromSeed(bytes.Repeat([]byte("key "), 8))
	request := Statement{Name: "one"}.Sign(key, &token)
	s, err := Open(request)
	if err != nil || !s.Token.Equal(token.Public()) {
		t.Fatal(err)
	}
	all := fmt.Sprintf("%s %s %x %v %#v", request, s.Key, s, token, token)
	for _, secret := range [][]byte{[]byte(token.seed.Reveal()), key.Seed()} {
		if strings.Contains(all, hex.EncodeToString(secret)) || strings.Contains(all, base64.RawStdEncoding.EncodeToString(secret[:30])) {
			t.Errorf("%x is in %s", secret, all)
		}
	}
}

func FuzzJoinRequest(f *testing.F) {
	token, key := NewToken(pki.Fingerprint{}), ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	f.Add(Statement{Name: "one"}.Sign(key, &token))
	f.Add(Statement{Name: "one", Certificates: pki.Chain{{1}, {2}}}.Sign(key, nil))
	f.Add([]byte(`{"version": 1, "statement": "eyJrZXkiOiAiIn0="}`))
	f.Fuzz(func(t *testing.T, request []byte) {
		if s, err := Open(request); err == nil && s.Key.Equal(key.Public()) && s.Name != "one" {
			t.Fatalf("%q passes for signed", s.Name)
		} else if _, err := s.Certificates.VerifyNode(pki.Fingerprint{}); err == nil {
			t.Fatal("a certificate passes")
		}
	})
}

func FuzzNodeAddress(f *testing.F) {
	for text, want := range map[string]string{
		" Node.Example.com:8443": "node.example.com:8443", "[192.0.2.1]:08443": "192.0.2.1:8443", "[::ffff:192.0.2.1]:1": "192.0.2.1:1", "localhost:1": "127.0.0.1:1",
		"a@b:1": "", "a/b:1": "", "a:0": "", "a:https": "", ":1": "", "[fe80::1%eth0]:1": "", "2130706433:1": "", "127.1:1": "", "a?b:1": "",
	} {
		if got, _ := ParseAddress(text); got != want {
			f.Errorf("%q is %q, not %q", text, got, want)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if address, err := ParseAddress(text); err == nil {
			if u, err := url.Parse("https://" + address + "/path"); err != nil || u.Host != address || u.Path != "/path" {
				t.Fatalf("%q is more than a host: %v", address, err)
			}
		}
	})
}
