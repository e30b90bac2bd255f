package mail

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hutch.dev/hutch/controlplane/mail/mailtest"
	"hutch.dev/hutch/internal/outbound"
	"hutch.dev/hutch/internal/secret"
)

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

// certificate returns a server's settings, and a network that trusts them.
func certificate(t *testing.T) (*tls.Config, *outbound.Network) {
	holder, file := httptest.NewTLSServer(nil), filepath.Join(t.TempDir(), "ca.pem")
	holder.Close()
	must(0, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: holder.Certificate().Raw}), 0o600))
	return &tls.Config{Certificates: holder.TLS.Certificates}, must(outbound.New(outbound.Config{CAFiles: []string{file}}))
}

var letter = Message{To: []string{"ann@example.com"}, Subject: "Grüße", Text: "one\n.\nBcc: eve@example.com\n" + strings.Repeat("é", 2000) + "\n", ID: "a-1"}

func TestMailIsSentOnlyAsSecurelyAsAsked(t *testing.T) {
	config, trusting := certificate(t)
	wary := must(outbound.New(outbound.Config{}))
	for _, c := range []struct {
		name, scheme string
		offers       *tls.Config
		network      *outbound.Network
		password     string
		refusal      string
	}{
		{"STARTTLS", "smtp", config, trusting, mailtest.Password, ""},
		{"implicit TLS", "smtps", config, trusting, mailtest.Password, ""},
		{"a local relay", "smtp+insecure", nil, trusting, "", ""},
		{"no STARTTLS on offer", "smtp", nil, trusting, mailtest.Password, "offers no STARTTLS"},
		{"an unknown CA after STARTTLS", "smtp", config, wary, mailtest.Password, "TLS certificate"},
		{"an unknown CA", "smtps", config, wary, mailtest.Password, "TLS certificate"},
		{"a wrong password", "smtp", config, trusting, "wrong", "answered 535"},
	} {
		t.Run(c.name, func(t *testing.T) {
			server, user := must(mailtest.Start(c.offers, c.scheme == "smtps")), ""
			defer server.Close()
			if c.password != "" {
				user = mailtest.User + "@"
			}
			err := must(NewSMTP(c.scheme+"://"+user+server.Address, secret.New(c.password), "Hutch <hutch@example.com>", c.network)).Send(t.Context(), letter)
			got := server.For("ann@example.com")
			if c.refusal != "" {
				if !strings.Contains(fmt.Sprint(err), c.refusal) || len(got) > 0 {
					t.Fatalf("got %v, and %d messages", err, len(got))
				}
				return
			} else if err != nil || len(got) != 1 {
				t.Fatalf("got %v (%v), and %d messages", err, errors.Unwrap(err), len(got))
			}
			m := got[0]
			if m.TLS != (c.offers != nil) || m.SignedIn != (c.password != "") || m.Subject != letter.Subject || m.Text != letter.Text || len(m.To) != 1 ||
				m.Header.Get("Message-Id") != "<a-1@example.com>" || m.Header.Get("From") != `"Hutch" <hutch@example.com>` {
				t.Errorf("got %+v", m)
			}
		})
	}
}

func TestARefusedRecipientCostsTheOthersNothing(t *testing.T) {
	server := must(mailtest.Start(nil, false))
	defer server.Close()
	mailer := must(NewSMTP("smtp+insecure://"+server.Address, secret.String{}, "hutch@example.com", must(outbound.New(outbound.Config{}))))
	for refused, temporary := range map[string]bool{"gone@example.com": false, "busy@example.com": true} {
		m := Message{To: []string{refused, "for-" + refused}, Subject: "s"}
		e, ok := errors.AsType[*Error](mailer.Send(t.Context(), m))
		if !ok || !slices.Equal(e.Refused, m.To[:1]) || e.Temporary != temporary || len(server.For(m.To[1])) != 1 {
			t.Errorf("%s: got %#v", refused, e)
		}
	}

	var printed strings.Builder
	for _, mailer := range []Mailer{mailer, Printer{&printed}} {
		for _, m := range []Message{
			{To: letter.To, Subject: "s\r\nBcc: eve@example.com"}, {To: letter.To, ID: "a\nBcc: eve@example.com"},
			{To: []string{"ann@example.com>\r\nRCPT TO:<eve@example.com"}}, {},
		} {
			if mailer.Send(t.Context(), m) == nil {
				t.Errorf("%T sent %q", mailer, m)
			}
		}
	}
	if len(server.For("ann@example.com"))+printed.Len() > 0 {
		t.Error("some of those got out")
	}
}

func TestASilentServerIsLeftWhenTheCallerGoes(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	ctx, cancel := context.WithCancel(t.Context())
	accepted := make(chan net.Conn, 1)
	go func() {
		accepted <- must(listener.Accept())
		cancel()
	}()
	mailer := must(NewSMTP("smtp://"+listener.Addr().String(), secret.String{}, "hutch@example.com", must(outbound.New(outbound.Config{}))))
	if err := mailer.Send(ctx, letter); err == nil || strings.Contains(err.Error(), "127.0.0.1") {
		t.Errorf("got %v", err)
	}
	(<-accepted).Close()
}

func TestBadSettingsAreRefusedWithoutThePassword(t *testing.T) {
	for _, c := range [][4]string{
		{"mail.example.com:587", "", "a@example.com", "is written smtp://"},
		{"smtp://u:hunter2@mail.example.com", "", "a@example.com", "must not have its password"},
		{"smtp://u:hunter2%@mail.example.com", "", "a@example.com", "is written smtp://"},
		{"smtp://u@mail.example.com", "", "a@example.com", "both a user and a password"},
		{"smtp://mail.example.com", "hunter2", "a@example.com", "both a user and a password"},
		{"smtp+insecure://u@mail.example.com", "hunter2", "a@example.com", "only over TLS"},
		{"smtp://mail.example.com:70000", "", "a@example.com", "port"},
		{"smtp://mail.example.com", "", "Hutch", "the sender"},
	} {
		_, err := NewSMTP(c[0], secret.New(c[1]), c[2], nil)
		if text := fmt.Sprint(err); !strings.Contains(text, c[3]) || strings.Contains(text, "hunter2") {
			t.Errorf("%s: got %s", c[0], text)
		}
	}
	if s := must(NewSMTP(" SMTPS://ann@example.com@mail.example.com/\n", secret.New("p"), "a@example.com", nil)); s.user != "ann@example.com" || s.port != 465 {
		t.Errorf("got %+v", s)
	}
}
