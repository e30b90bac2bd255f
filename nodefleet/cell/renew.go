package cell

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/box"
)

// clockSlack is how far a guest's clock may be outside the time that its renewal took.
const clockSlack = time.Second

// Renew gives a box fresh entropy, the time and its names, and returns an error unless it confirms each. Without
// ownPool, its randomness comes from the host at each read. Tamper is for tests.
func Renew(ctx context.Context, b box.Box, identity guestproto.Identity, ownPool bool, tamper func(*guestproto.Renewal)) error {
	conn, err := b.Dial(ctx)
	if err != nil {
		return fmt.Errorf("renew the sandbox: %w", err)
	}
	// After the dial, which a waking guest is slow to answer.
	began := time.Now()
	want := &guestproto.Renewal{Identity: identity, Entropy: make([]byte, guestproto.EntropySize), Now: began.UnixNano()}
	rand.Read(want.Entropy)
	if tamper != nil {
		tamper(want)
	}
	var got guestproto.Renewal
	err = box.AskOn(conn, &guestproto.Request{Op: guestproto.OpRenew, Renewal: want}, BootPatience, func(reply *guestproto.Reply) error {
		if reply.Renewal != nil {
			got = *reply.Renewal
		}
		return nil
	})
	if err == nil {
		err = confirm(identity, began, ownPool, got)
	}
	if err != nil {
		return fmt.Errorf("renew the sandbox: %w", err)
	}
	return nil
}

// confirm checks a guest's answer to a renewal that was sent at began.
func confirm(want guestproto.Identity, began time.Time, ownPool bool, got guestproto.Renewal) error {
	switch now := time.Unix(0, got.Now); {
	case ownPool && got.CreditedBits != 8*guestproto.EntropySize:
		return errors.New("it credited no entropy")
	case now.Before(began.Add(-clockSlack)) || now.After(time.Now().Add(clockSlack)):
		return fmt.Errorf("its clock shows %v", now)
	case got.Hostname != want.Hostname:
		return fmt.Errorf("its hostname is %.100q", got.Hostname)
	case want.Fresh && got.MachineID != want.MachineID:
		return fmt.Errorf("its machine id is %.100q", got.MachineID)
	}
	return nil
}
