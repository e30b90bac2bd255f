package sink

import (
	"context"
	"errors"
	"fmt"
	"slices"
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
	var refused []string
	var refusal *mail.Error
	var sent int
	for _, share := range s.shares(m) {
		err := s.Mailer.Send(ctx, s.letter(share))
		e, ok := errors.AsType[*mail.Error](err)
		switch sent += len(share.to); {
		case err == nil:
		case !ok:
			return "", Fail("the mail could not be written", err)
		case e.Refused == nil || e.Temporary && s.Failures < mostDeferrals:
			return "", Fail(e.Error(), e.Unwrap())
		default: // One dead mailbox must not silence the others.
			refused, refusal = append(refused, e.Refused...), e
		}
	}
	if refusal == nil {
		return "", nil
	} else if len(refused) < sent {
		return refusal.Error(), nil
	}
	return "", Fail(refusal.Error(), refusal.Unwrap())
}

// share is the part of a message that some recipients may see.
type share struct {
	Message
	to []string
}

func (s *Sink) shares(m Message) (all []share) {
	for _, address := range s.Recipients {
		projects, confined := s.Confined[address]
		seen := slices.DeleteFunc(slices.Clone(m.items), func(it item) bool {
			return confined && it.words == "" && !slices.Contains(projects, it.Project)
		})
		same := func(other share) bool {
			return slices.EqualFunc(other.items, seen, func(a, b item) bool { return a.id == b.id })
		}
		if i := slices.IndexFunc(all, same); i >= 0 {
			all[i].to = append(all[i].to, address)
		} else if len(seen) > 0 {
			all = append(all, share{Message{seen}, []string{address}})
		}
	}
	return all
}

func (s *Sink) letter(m share) mail.Message {
	d := s.digest(m.Message)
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
	return mail.Message{To: m.to, Subject: "[Hutch] " + d.subject, Text: text.String(), ID: fmt.Sprint(s.ID, "-", s.Replay, "-", m.id())}
}
