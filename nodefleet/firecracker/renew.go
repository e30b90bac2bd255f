package firecracker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/cell"
)

// clockSlack is how far a guest's clock may be outside the time that its renewal took.
const clockSlack = time.Second

// renew gives the machine fresh entropy, the time and its names, and returns an error unless it confirms each.
func (s *start) renew(ctx context.Context, identity guestproto.Identity) error {
	conn, err := s.machine.Dial(ctx)
	if err != nil {
		return fmt.Errorf("renew the machine: %w", err)
	}
	// After the dial, which a waking guest is slow to answer.
	began := time.Now()
	want := &guestproto.Renewal{Identity: identity, Entropy: make([]byte, guestproto.EntropySize), Now: began.UnixNano()}
	rand.Read(want.Entropy)
	if s.tamper != nil {
		s.tamper(want)
	}
	var got guestproto.Renewal
	err = box.AskOn(conn, &guestproto.Request{Op: guestproto.OpRenew, Renewal: want}, cell.BootPatience, func(reply *guestproto.Reply) error {
		if reply.Renewal != nil {
			got = *reply.Renewal
		}
		return nil
	})
	if err == nil {
		err = confirm(identity, began, got)
	}
	if err != nil {
		return fmt.Errorf("renew the machine: %w", err)
	}
	return nil
}

// confirm checks a guest's answer to a renewal that was sent at began.
func confirm(want guestproto.Identity, began time.Time, got guestproto.Renewal) error {
	switch now := time.Unix(0, got.Now); {
	case got.CreditedBits != 8*guestproto.EntropySize:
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
