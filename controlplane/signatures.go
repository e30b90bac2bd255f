package controlplane

import (
	"context"
	"encoding/json"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/rates"
	"hutch.dev/hutch/internal/clientaddr"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/secret"
)

// Signed reports, in constant time, whether a request's signature was made with a token.
type Signed func(token secret.String) bool

// BearerOfSignature returns the bearer of the access pass that has signed a request. Without a sandbox's id, it has to search.
func (p *Plane) BearerOfSignature(ctx context.Context, sandboxID string, signed Signed) (Bearer, error) {
	// An address's failed searches leave it the URLs that need none.
	s, limit, address := &p.signerSearch, "failed_signatures_per_minute", clientaddr.Bucket(clientOf(ctx).address)
	if sandboxID == "" {
		limit = "failed_searches_per_minute"
	}
	leave, ok := s.waiting.Take(address, limits.WaitingSearches)
	if !ok {
		return Bearer{}, fault.New(fault.RateLimited, "your address has %d signed URLs waiting to be checked", limits.WaitingSearches).At("waiting_signed_urls", time.Second)
	}
	defer leave()
	done, err := s.turns.Take(ctx, limit+address)
	if err != nil {
		return Bearer{}, err
	}
	defer done()
	failures := rate{rates.Bucket{Limit: addressPrefix + limit, Subject: address, PerMinute: limits.FailedSearchesPerMinute, Local: true}, "your address"}
	if wait, err := p.rates.Take(ctx, failures.Bucket, 1); err != nil {
		return Bearer{}, err
	} else if wait > 0 {
		return Bearer{}, failures.exceeded(wait).Because("There have been too many signed URLs that are not valid.")
	}
	b, err := p.signerOf(ctx, sandboxID, signed)
	if err == nil {
		p.rates.Return(failures.Bucket, 1)
	}
	return b, err
}

func (p *Plane) signerOf(ctx context.Context, sandboxID string, signed Signed) (_ Bearer, err error) {
	if sandboxID == "" {
		if sandboxID, err = p.searchSigner(ctx, signed); err != nil {
			return Bearer{}, err
		}
	} else if !ids.Valid(sandboxID) {
		return Bearer{}, badSignature()
	}
	reading, cancel := detached(ctx)
	defer cancel()
	row, err := p.queries.GetPassHolders(reading, sandboxID)
	if err != nil {
		return Bearer{}, whenAbsent(err, badSignature())
	}
	for _, token := range p.accessPasses(db.ListPassHoldersRow(row)) {
		if signed(token) {
			return p.BearerOfPass(ctx, token, PassAccess)
		}
	}
	return Bearer{}, badSignature()
}

func (p *Plane) accessPasses(row db.ListPassHoldersRow) (tokens []secret.String) {
	var holders []passHolder
	_ = json.Unmarshal(row.Holders, &holders) // Without any, nothing is signed.
	for _, h := range holders {
		if token := p.lastingPass(PassAccess, row.OrgID, row.ID, row.Builtin, h); token.Reveal() != "" {
			tokens = append(tokens, token)
		}
	}
	return tokens
}

func badSignature() *fault.Error {
	return fault.New(fault.Unauthenticated, "the signature is not valid").
		Because("The URL has been changed, or its sandbox or the key that made it has ended.").Remedy("Make a new one.")
}
