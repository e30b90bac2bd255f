package controlplane

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"hutch.dev/hutch/controlplane/mail"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/secret"
)

// letter works out a message, once the request has been answered: then neither whether there is one, nor how the mail
// server takes it, shows in the answer or its timing. One without a recipient is not sent.
type letter func(ctx context.Context) (mail.Message, error)

const postmen = 4

// mailsOut reports whether mail reaches people.
func (p *Plane) mailsOut() bool {
	_, printed := p.config.Mail.Mailer.(mail.Printer)
	return p.config.Mail.Mailer != nil && !printed
}

func noMail() error {
	return fault.New(fault.MailUnavailable, "this installation sends no mail").Remedy("Ask its operator, who can do this with `hutch admin`.")
}

func (p *Plane) post(l letter) error {
	if p.config.Mail.Mailer == nil {
		return noMail()
	}
	select {
	case p.letters <- l:
		return nil
	default:
		return fault.New(fault.MailUnavailable, "too much mail is waiting to be sent").Remedy("Try again in a few minutes.")
	}
}

// deliverLetters runs on every replica. What is lost in a failure or a restart, its person asks for again.
func (p *Plane) deliverLetters(ctx context.Context) {
	var group sync.WaitGroup
	for range postmen {
		group.Go(func() {
			for {
				select {
				case l := <-p.letters:
					if err := p.deliverLetter(ctx, l); err != nil {
						p.config.Log.Error("mail about an account was not sent", "error", err, "cause", errors.Unwrap(err))
					}
				case <-ctx.Done():
					return
				}
			}
		})
	}
	group.Wait()
}

func (p *Plane) deliverLetter(ctx context.Context, l letter) error {
	writing, cancel := detached(ctx)
	defer cancel()
	message, err := l(writing)
	if err != nil || message.To == nil {
		return err
	}
	return p.config.Mail.Mailer.Send(ctx, message)
}

// tell lets someone know of a change to their account, where mail reaches them.
func (p *Plane) tell(email, change string) {
	if p.mailsOut() {
		_ = p.post(func(context.Context) (mail.Message, error) {
			return letterTo(email, "Your Hutch account has changed", "%s\n\nIf that was not you, choose a new password now, and tell the owners of your orgs:\n\n%s/forgot", change, p.config.PublicURL), nil
		})
	}
}

func letterTo(email, subject, format string, args ...any) mail.Message {
	return mail.Message{To: []string{email}, Subject: subject, Text: fmt.Sprintf(format, args...) + "\n", ID: ids.New()}
}

// linkTo returns the address of a ticket's page.
func (p *Plane) linkTo(purpose string, value secret.String) string {
	path := "/verify"
	if purpose == forReset {
		path = "/reset"
	}
	return p.config.PublicURL + path + "?token=" + value.Reveal()
}

// mailTallies count by purpose, so that a stranger's sign-ups don't use up a person's resets.
func (p *Plane) mailTallies(ctx context.Context, purpose, email string) []tally {
	return []tally{p.byAddress(ctx, "requests for mail", limits.MailByAddress), {"requests for mail to that address", purpose + " " + email, limits.MailByEmail}}
}
