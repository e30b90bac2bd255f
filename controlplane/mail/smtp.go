package mail

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	netmail "net/mail"
	"net/textproto"
	"net/url"
	"strconv"
	"strings"
	"time"

	gomail "github.com/wneessen/go-mail"

	"hutch.dev/hutch/internal/outbound"
	"hutch.dev/hutch/internal/secret"
)

// patience bounds one Send.
const patience = time.Minute

// The schemes of a server's URL.
const startTLS, implicitTLS, noTLS = "smtp", "smtps", "smtp+insecure"

var defaultPorts = map[string]string{startTLS: "587", implicitTLS: "465", noTLS: "25"}

// SMTP is a Mailer that hands mail to one server.
type SMTP struct {
	scheme, host, user string
	port               int
	password           secret.String
	from               *netmail.Address
	network            *outbound.Network
}

// NewSMTP takes smtp://[USER@]HOST[:PORT], which insists on STARTTLS; smtps://, which is TLS from the start;
// or smtp+insecure://, which has neither TLS nor a user.
func NewSMTP(address string, password secret.String, from string, network *outbound.Network) (*SMTP, error) {
	// No error quotes the address, which may have a password in it.
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || defaultPorts[u.Scheme] == "" || u.Hostname() == "" || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" {
		return nil, errors.New("the mail server is written smtp://[USER@]HOST[:PORT] for STARTTLS, or with smtps:// for TLS from the start")
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), defaultPorts[u.Scheme]), 10, 16)
	s := &SMTP{scheme: u.Scheme, host: u.Hostname(), port: int(port), user: u.User.Username(), password: password, network: network}
	_, inURL := u.User.Password()
	switch {
	case err != nil || port == 0:
		return nil, errors.New("the mail server's port is not one")
	case inURL:
		return nil, errors.New("the mail server's URL must not have its password")
	case (s.user == "") != (password.Reveal() == ""):
		return nil, errors.New("the mail server needs both a user and a password, or neither")
	case s.user != "" && s.scheme == noTLS:
		return nil, errors.New("a password is sent to the mail server only over TLS")
	}
	if s.from, err = netmail.ParseAddress(from); err != nil {
		return nil, fmt.Errorf("the sender is %q, which is not of the form hutch@example.com or \"Hutch <hutch@example.com>\"", from)
	}
	return s, nil
}

// Send implements Mailer.
func (s *SMTP) Send(ctx context.Context, m Message) error {
	if err := m.check(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	client, err := gomail.NewClient(s.host, s.options(ctx)...)
	if err == nil {
		err = client.DialWithContext(ctx)
	}
	if err != nil {
		return explain(ctx, err)
	}
	defer client.Close()
	refusal := &Error{}
	for _, to := range m.To {
		message, err := s.compose(m, to)
		if err != nil {
			return err
		}
		err = client.Send(message)
		if e, ok := errors.AsType[*gomail.SendError](err); ok && e.Reason == gomail.ErrSMTPRcptTo && e.ErrorCode() != 0 {
			refusal.Refused, refusal.Temporary, refusal.err = append(refusal.Refused, to), refusal.Temporary || e.IsTemp(), err
			refusal.why = fmt.Sprintf("the mail server answered %d for %s", e.ErrorCode(), strings.Join(refusal.Refused, ", "))
		} else if err != nil {
			return explain(ctx, err)
		}
	}
	if refusal.Refused != nil {
		return refusal
	}
	return nil
}

// options make a client whose connection is closed when ctx ends. The library heeds a context only while it dials.
func (s *SMTP) options(ctx context.Context) []gomail.Option {
	config := &tls.Config{ServerName: s.host, RootCAs: s.network.Roots()}
	// Of a connection that is TLS already, the library finds that out only if it may also start TLS itself.
	policy := map[string]gomail.TLSPolicy{startTLS: gomail.TLSMandatory, implicitTLS: gomail.TLSOpportunistic, noTLS: gomail.NoTLS}[s.scheme]
	options := []gomail.Option{
		gomail.WithPort(s.port), gomail.WithTLSPolicy(policy), gomail.WithTLSConfig(config), gomail.WithTimeout(patience), gomail.WithoutNoop(),
		gomail.WithDialContextFunc(func(_ context.Context, network, address string) (net.Conn, error) {
			conn, err := s.network.DialOwn(ctx, network, address)
			if err != nil {
				return nil, err
			}
			context.AfterFunc(ctx, func() { conn.Close() })
			if s.scheme != implicitTLS {
				return conn, nil
			}
			secure := tls.Client(conn, config)
			return secure, secure.HandshakeContext(ctx)
		}),
	}
	if s.user != "" {
		options = append(options, gomail.WithSMTPAuth(gomail.SMTPAuthAutoDiscover), gomail.WithUsername(s.user), gomail.WithPassword(s.password.Reveal()))
	}
	return options
}

func (s *SMTP) compose(m Message, to string) (*gomail.Msg, error) {
	message := gomail.NewMsg(gomail.WithNoDefaultUserAgent())
	message.Subject(m.Subject)
	message.SetBodyString(gomail.TypeTextPlain, m.Text)
	// Keeps out-of-office replies from coming back.
	message.SetGenHeader("Auto-Submitted", "auto-generated")
	if m.ID != "" {
		message.SetMessageIDWithValue(m.ID + s.from.Address[strings.LastIndex(s.from.Address, "@"):])
	}
	return message, errors.Join(message.From(s.from.String()), message.To(to))
}

// explain quotes only a reply's code: the server is the operator's business.
func explain(ctx context.Context, err error) error {
	why := "the mail server can't be used: " + outbound.Explain(cmp.Or(ctx.Err(), err))
	if e, ok := errors.AsType[*textproto.Error](err); ok {
		why = fmt.Sprint("the mail server answered ", e.Code)
	} else if e, ok := errors.AsType[*gomail.SendError](err); ok && e.ErrorCode() != 0 {
		why = fmt.Sprint("the mail server answered ", e.ErrorCode())
	} else if strings.Contains(err.Error(), "does not support STARTTLS") {
		why = "the mail server offers no STARTTLS"
	}
	return &Error{why: why, err: err}
}
