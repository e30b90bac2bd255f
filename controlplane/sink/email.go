package sink

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"hutch.dev/hutch/controlplane/mail"
)

// NoMailer is why an installation without a mail server has no email sinks.
const NoMailer = "this installation has no mail server"

// mostDeferrals is how often a message is sent again for the sake of some recipients, while the others have it.
const mostDeferrals = 3

func (s *Sink) sendEmail(ctx context.Context, m Message) (string, error) {
	if s.Mailer == nil {
		return "", &Failure{why: NoMailer}
	} else if len(s.Recipients) == 0 {
		return "", &Failure{why: "none of its recipients is a member of the org who has signed up"}
	}
	d := s.digest(m)
	var text strings.Builder
	for _, t := range d.stories {
		fmt.Fprintln(&text, t.title)
		for _, fact := range t.facts {
			fmt.Fprintln(&text, "   ", fact)
		}
		fmt.Fprintf(&text, "%s\n\n", t.link)
	}
	if d.more != "" {
		fmt.Fprintf(&text, "%s\n%s\n\n", d.more, d.moreLink)
	}
	fmt.Fprintf(&text, "Sent by your org's sink %s: %s/sinks\n", s.Name, s.ConsoleURL)
	err := s.Mailer.Send(ctx, mail.Message{To: s.Recipients, Subject: "[Hutch] " + d.subject, Text: text.String(), ID: fmt.Sprint(s.ID, "-", s.Replay, "-", m.id())})
	e, ok := errors.AsType[*mail.Error](err)
	switch {
	case err == nil:
		return "", nil
	case !ok:
		return "", Fail("the mail could not be written", err)
	case e.Refused != nil && len(e.Refused) < len(s.Recipients) && (!e.Temporary || s.Failures >= mostDeferrals):
		// One dead mailbox must not silence the others.
		return e.Error(), nil
	}
	return "", Fail(e.Error(), e.Unwrap())
}
