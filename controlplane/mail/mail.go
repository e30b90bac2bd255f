// Package mail sends plain-text email through the operator's SMTP server, or prints it.
package mail

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	netmail "net/mail"
	"strings"
	"unicode"
)

// Message is one email. Each recipient gets a copy that names no other.
type Message struct {
	To            []string
	Subject, Text string
	// ID is letters, digits and hyphens. A message that is sent again under the same one can be told for a duplicate.
	ID string
}

// Mailer sends mail. Its errors are an *Error, unless the message itself is at fault.
type Mailer interface {
	Send(ctx context.Context, m Message) error
}

// Error is a failure to send. Its text is fit for a tenant, and what it wraps is for the operator's log.
type Error struct {
	why string
	err error
	// Refused are the recipients that the server turned down, if that is all that went wrong. The others have the message.
	Refused []string
	// Temporary is set if the server may take one of those later.
	Temporary bool
}

func (e *Error) Error() string { return e.why }

func (e *Error) Unwrap() error { return e.err }

func (m Message) check() error {
	if len(m.To) == 0 {
		return errors.New("the message has no recipient")
	} else if strings.ContainsFunc(m.Subject+m.ID, unicode.IsControl) {
		return errors.New("the message's subject or id has a control character")
	}
	for _, to := range m.To {
		if address, err := netmail.ParseAddress(to); err != nil || address.Address != to {
			return fmt.Errorf("%.100q is not an email address", to)
		}
	}
	return nil
}

// Printer is a Mailer that only prints.
type Printer struct{ Out io.Writer }

// Send implements Mailer.
func (p Printer) Send(_ context.Context, m Message) error {
	err := m.check()
	if err == nil {
		text := strings.ReplaceAll(cmp.Or(strings.TrimRight(m.Text, "\n"), "(empty)"), "\n", "\n  ")
		_, err = fmt.Fprintf(p.Out, "\nMail, printed because there is no --smtp:\n  To: %s\n  Subject: %s\n\n  %s\n\n", strings.Join(m.To, ", "), m.Subject, text)
	}
	return err
}
