package cell

import (
	"testing"
	"time"

	"hutch.dev/hutch/internal/guestproto"
)

func TestARenewalWithoutEntropyIsNotConfirmed(t *testing.T) {
	for bits, confirmed := range map[int]bool{512: true, 0: false, 64: false} {
		if err := confirm(guestproto.Identity{}, time.Now(), true, guestproto.Renewal{CreditedBits: bits, Now: time.Now().UnixNano()}); confirmed != (err == nil) {
			t.Errorf("with %d bits: %v", bits, err)
		}
	}
}
