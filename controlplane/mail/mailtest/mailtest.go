// Package mailtest is an SMTP server for tests, on loopback.
package mailtest

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/mail"
	"slices"
	"strings"
	"sync"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
)

// The one user's name and password.
const (
	User     = "hutch"
	Password = "the mail server's password"
)

// Mail is a message that has arrived.
type Mail struct {
	To            []string
	Header        mail.Header
	Subject, Text string
	TLS, SignedIn bool
}

// Server answers 550 for an address that starts with "gone", and 450 for one that starts with "busy".
type Server struct {
	Address string
	server  *smtp.Server
	served  chan struct{}

	mu   sync.Mutex
	mail []Mail
}

// Start offers STARTTLS if there is a config, or with implicit speaks TLS from the start.
func Start(config *tls.Config, implicit bool) (*Server, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	} else if implicit {
		listener = tls.NewListener(listener, config)
	}
	s := &Server{Address: listener.Addr().String(), served: make(chan struct{})}
	s.server = smtp.NewServer(smtp.BackendFunc(func(conn *smtp.Conn) (smtp.Session, error) { return &session{Server: s, conn: conn}, nil }))
	s.server.TLSConfig, s.server.AllowInsecureAuth, s.server.ErrorLog = config, true, log.New(io.Discard, "", 0)
	go func() {
		defer close(s.served)
		_ = s.server.Serve(listener)
	}()
	return s, nil
}

// Close stops the server.
func (s *Server) Close() {
	_ = s.server.Close()
	<-s.served
}

// For returns the mail that has arrived for an address.
func (s *Server) For(address string) []Mail {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.mail), func(m Mail) bool { return !slices.Contains(m.To, address) })
}

// Take returns the oldest mail for an address, and forgets it.
func (s *Server) Take(address string) (m Mail, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.mail, func(m Mail) bool { return slices.Contains(m.To, address) }); i >= 0 {
		m, found = s.mail[i], true
		s.mail = slices.Delete(s.mail, i, i+1)
	}
	return m, found
}

type session struct {
	*Server
	conn     *smtp.Conn
	to       []string
	signedIn bool
}

func (*session) AuthMechanisms() []string { return []string{sasl.Plain} }

func (s *session) Auth(string) (sasl.Server, error) {
	return sasl.NewPlainServer(func(_, user, password string) error {
		if s.signedIn = user == User && password == Password; !s.signedIn {
			return smtp.ErrAuthFailed
		}
		return nil
	}), nil
}

func (*session) Mail(string, *smtp.MailOptions) error { return nil }

func (s *session) Rcpt(to string, _ *smtp.RcptOptions) error {
	for start, code := range map[string]int{"gone": 550, "busy": 450} {
		if strings.HasPrefix(to, start) {
			return &smtp.SMTPError{Code: code, Message: "No"}
		}
	}
	s.to = append(s.to, to)
	return nil
}

func (s *session) Data(r io.Reader) error {
	message, err := mail.ReadMessage(r)
	if err != nil {
		return err
	}
	text, textErr := io.ReadAll(quotedprintable.NewReader(message.Body))
	subject, err := new(mime.WordDecoder).DecodeHeader(message.Header.Get("Subject"))
	_, secure := s.conn.TLSConnectionState()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mail = append(s.mail, Mail{s.to, message.Header, subject, string(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))), secure, s.signedIn})
	return errors.Join(err, textErr)
}

func (s *session) Reset() { s.to = nil }

func (*session) Logout() error { return nil }
