package keyring

import (
	"crypto/ed25519"
	"slices"
	"time"

	"hutch.dev/hutch/internal/audit"
)

// signingGrace is how long after a rotation a replica may still sign with the former key, by a clock that may be ahead.
const signingGrace = time.Minute

// AuditKey signs checkpoints and receipts.
func (g Generation) AuditKey() ed25519.PrivateKey { return g.SigningKey("audit") }

// Handovers returns the latest of those that lead to a generation's audit key.
func (k *Keyring) Handovers(to Generation) (all []audit.Handover) {
	for _, e := range k.now.Load().file.Generations {
		if e.Number < to.Number && e.Number >= to.Number-audit.MaxHandovers && e.Handover != nil {
			all = append(all, *e.Handover)
		}
	}
	return all
}

// AuditKeys returns the public key of the active generation, and then those of the former ones.
// They come from the file, so whoever can write to the database adds none.
func (k *Keyring) AuditKeys() []audit.Pin {
	s := k.now.Load()
	all := []audit.Pin{{Key: audit.PublicKey(s.accepted[0].AuditKey())}}
	for _, e := range slices.Backward(s.file.Generations) {
		if len(s.uses) > 0 && e.Number < s.accepted[0].Number && e.Number >= s.uses[0].Number {
			all = append(all, audit.Pin{Key: e.Handover.Key, Until: s.signedUntil(e)})
		}
	}
	return all
}

// signedUntil is for a generation from before the active one.
func (s *state) signedUntil(e entry) time.Time {
	if e.SignedUntil != nil {
		return *e.SignedUntil
	}
	next := slices.IndexFunc(s.uses, func(use Use) bool { return use.Number > e.Number })
	until := s.uses[next].ActivatedAt.Add(signingGrace)
	if retired := s.uses[max(0, next-1)].RetiredAt; retired != nil && retired.Before(until) {
		until = *retired
	}
	return until.UTC()
}
