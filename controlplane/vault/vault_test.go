package vault

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"strings"
	"testing"
	"time"

	"hutch.dev/hutch/internal/secret"
)

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

func newOrg() *Org {
	certificate, key, err := newAuthority("id")
	return &Org{secrets: newKey(randomKey()), authority: must(parseAuthority(must(certificate, err), key))}
}

func TestASealedValueOpensOnlyInItsPlace(t *testing.T) {
	org := newOrg()
	sealed := org.Seal("here", secret.New("the value"))
	if must(org.Open("here", sealed)).Reveal() != "the value" || bytes.Equal(sealed, org.Seal("here", secret.New("the value"))) {
		t.Error("it doesn't open, or is the same twice")
	}
	opens := func(org *Org, label string, sealed []byte) bool {
		_, err := org.Open(label, sealed)
		return err == nil
	}
	if opens(org, "there", sealed) || opens(newOrg(), "here", sealed) {
		t.Error("it opens elsewhere")
	}
	for i := range sealed {
		damaged := bytes.Clone(sealed)
		if damaged[i] ^= 1; opens(org, "here", damaged) || opens(org, "here", sealed[:i]) {
			t.Errorf("it opens with damage at %d", i)
		}
	}
}

func TestAKeyCannotBePrinted(t *testing.T) {
	if text := fmt.Sprintf("%+v", newLocal("file", bytes.Repeat([]byte{77}, keySize))); strings.Contains(text, "77 77") || len(text) > 80 {
		t.Error(text)
	}
}

func TestAnIssuerSignsOnlyForItsDomainsAndNotForLong(t *testing.T) {
	issuer := must(newOrg().Issue([]string{"api.example"}))
	parent := must(parseAuthority(issuer.Certificate, issuer.Key))
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	options.Roots.AddCert(must(x509.ParseCertificate(issuer.Root)))
	options.Intermediates.AddCert(parent.certificate)
	for _, c := range []struct {
		name  string
		after time.Duration
		want  bool
	}{{"api.example", 0, true}, {"a.b.api.example", 0, true}, {"other.example", 0, false}, {"xapi.example", 0, false}, {"api.example", issuerLife + time.Minute, false}} {
		leaf, _, err := sign(&x509.Certificate{DNSNames: []string{c.name}, NotAfter: time.Now().Add(rootLife)}, parent)
		options.DNSName, options.CurrentTime = c.name, time.Now().Add(c.after)
		if _, err := must(x509.ParseCertificate(must(leaf, err))).Verify(options); (err == nil) != c.want {
			t.Errorf("%v: %v", c, err)
		}
	}
}
