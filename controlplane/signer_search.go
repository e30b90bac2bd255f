package controlplane

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"hutch.dev/hutch/controlplane/lanes"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/keyed"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/secret"
)

// A signature that names no sandbox is tried against the passes of a bounded list of them. Anyone can ask for that, so a replica
// tries one signature at a time, addresses take turns, and the database is read for a tenth of the time at most.

const (
	// searchRest is the least time between two readings, and searchRestFactor how many times as long as the last it is otherwise.
	searchRest       = 50 * time.Millisecond
	searchRestFactor = 9
	// searchesAtOnce are those of one address that are past its rate, and share a reading.
	searchesAtOnce = 8
)

type signerSearch struct {
	known atomic.Pointer[signers]
	// waiting and turns are by address.
	waiting keyed.Counts[string]
	turns   keyed.Turns[string]
	// reading and trying are the replica's.
	reading, trying keyed.Turns[struct{}]
}

// signers are one reading of the sandboxes. It only suggests where to look.
type signers struct {
	began, next time.Time
	all         []*signer
	err         error
}

type signer struct {
	sandbox, holders string
	tokens           []secret.String
	// since is when the first reading that had it like this began.
	since time.Time
}

// searchSigner returns the sandbox of the pass that has signed.
func (p *Plane) searchSigner(ctx context.Context, signed Signed) (_ string, err error) {
	s, arrived := &p.signerSearch, time.Now()
	var tried time.Time
	for known := s.known.Load(); ; {
		if known != nil {
			if id, err := s.try(ctx, known, tried, signed); id != "" || err != nil {
				return id, err
			} else if tried = known.began; tried.After(arrived) {
				return "", known.missing()
			}
		}
		if known, err = p.signersAfter(ctx, arrived); err != nil {
			return "", err
		}
	}
}

// try leaves out those that have not changed since they were tried.
func (s *signerSearch) try(ctx context.Context, known *signers, tried time.Time, signed Signed) (string, error) {
	done, err := s.trying.Take(ctx, struct{}{})
	if err != nil {
		return "", err
	}
	defer done()
	for _, one := range known.all {
		if one.since.After(tried) && slices.ContainsFunc(one.tokens, signed) {
			return one.sandbox, nil
		}
	}
	return "", nil
}

func (s *signers) missing() error {
	if s.err != nil {
		return s.err
	} else if len(s.all) < limits.SearchedSandboxes {
		return badSignature()
	}
	return fault.New(fault.Unauthenticated, "invalid signature, or its sandbox is beyond the %d that are searched", limits.SearchedSandboxes).At("searched_sandboxes", 0).
		Because("The URL names no sandbox.").Remedy("Unset E2B_SANDBOX_URL, so that URLs have the sandbox's own host.")
}

// signersAfter returns a reading that began after a time. All who wait share the next.
func (p *Plane) signersAfter(ctx context.Context, after time.Time) (*signers, error) {
	s := &p.signerSearch
	done, err := s.reading.Take(ctx, struct{}{})
	if err != nil {
		return nil, err
	}
	defer done()
	last := s.known.Load()
	if last == nil {
		last = &signers{}
	} else if last.began.After(after) {
		return last, nil
	}
	select {
	case <-time.After(time.Until(last.next)):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	fresh := p.readSigners(ctx, last)
	s.known.Store(fresh)
	return fresh, nil
}

func (p *Plane) readSigners(ctx context.Context, last *signers) *signers {
	reading, cancel := detached(lanes.With(ctx, lanes.Lane{Party: "signed URLs"}))
	defer cancel()
	fresh := &signers{began: time.Now()}
	rows, err := p.queries.ListPassHolders(reading, limits.SearchedSandboxes)
	fresh.next = time.Now().Add(max(searchRest, searchRestFactor*min(time.Since(fresh.began), time.Second)))
	if fresh.err = err; err != nil {
		fresh.all = last.all
		return fresh
	}
	before := make(map[string]*signer, len(last.all))
	for _, one := range last.all {
		before[one.sandbox] = one
	}
	for _, row := range rows {
		one := before[row.ID]
		if one == nil || one.holders != string(row.Holders) {
			one = &signer{row.ID, string(row.Holders), p.accessPasses(row), fresh.began}
		}
		fresh.all = append(fresh.all, one)
	}
	return fresh
}
