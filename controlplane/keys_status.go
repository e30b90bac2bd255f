package controlplane

import (
	"context"
	"slices"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/controlplane/vault"
)

// The exported calls here and in the other keys_*.go are for whoever runs the process, like those of install.go.

// KeyStatus says where a rotation stands.
type KeyStatus struct {
	Active int `json:"active"`
	// Next is in the key file and not active yet, or 0.
	Next int `json:"next,omitempty"`
	// Former are still accepted.
	Former   []int        `json:"former"`
	Since    time.Time    `json:"since"`
	Replicas []KeyReplica `json:"replicas"`
	// OlderRelease means that a Hutch that knows no generations is connected to the database.
	OlderRelease bool `json:"olderRelease"`
	// AuditKeys are as `hutch audit key` prints them.
	AuditKeys string `json:"auditKeys"`
	// Sealed and Ending are what depends on the former generations.
	Sealed SealedUnder `json:"sealed"`
	Ending EndingUnder `json:"ending"`
}

// KeyReplica is one that runs.
type KeyReplica struct {
	Name   string `json:"name"`
	Active int    `json:"active"`
	// HasNewest is about the newest generation of this key file.
	HasNewest bool `json:"hasNewest"`
	// AcceptsRetired is true for a moment after a retirement.
	AcceptsRetired bool `json:"acceptsRetired"`
}

// SealedUnder counts what Hutch can move to the active generation by itself.
type SealedUnder struct {
	OrgKeys     int `json:"orgKeys"`
	TwoStepKeys int `json:"twoStepKeys"`
	ACMEFiles   int `json:"acmeFiles"`
	AuditChains int `json:"auditChains"`
}

// EndingUnder is what only its holder can move or replace, and so what a retirement ends.
type EndingUnder struct {
	Credentials   []UnmovedCredential `json:"credentials"`
	Sessions      int64               `json:"sessions"`
	RecoveryCodes int64               `json:"accountsWithRecoveryCodes"`
	Tickets       int64               `json:"mailedLinks"`
	Approvals     int64               `json:"approvals"`
	PreviewLinks  int64               `json:"previewLinks"`
	Passes        int64               `json:"sandboxesWithE2BTokens"`
	// TamperedChains are the orgs whose chains can't be moved, as their heads were changed.
	TamperedChains []string `json:"tamperedChains,omitempty"`
}

// UnmovedCredential is one that has not been used since the rotation.
type UnmovedCredential struct {
	ID         string     `json:"id"`
	OrgID      string     `json:"orgId"`
	Project    string     `json:"project"`
	Kind       string     `json:"kind"`
	Name       string     `json:"name"`
	LastUsedAt *time.Time `json:"lastUsedAt"`
	Email      string     `json:"email"`
}

func tagsOf(all []keyring.Generation) []int32 {
	tags := make([]int32, len(all))
	for i, g := range all {
		tags[i] = int32(g.Tag())
	}
	return tags
}

func (p *Plane) keyReplicas(ctx context.Context, q *db.Queries) ([]KeyReplica, error) {
	newest, _ := p.config.Keys.Next()
	rows, err := q.ListKeyHolders(ctx, holderPatience.Seconds())
	replicas := make([]KeyReplica, len(rows))
	for i, row := range rows {
		retired := slices.ContainsFunc(p.config.Keys.Uses(), func(use keyring.Use) bool {
			return use.RetiredAt != nil && oneOfDigests(use.Fingerprint, row.Fingerprints)
		})
		replicas[i] = KeyReplica{row.Name, int(row.Active), oneOfDigests(newest.Fingerprint(), row.Fingerprints), retired}
	}
	return replicas, err
}

func (p *Plane) unmovedCredentials(ctx context.Context, q *db.Queries) ([]UnmovedCredential, error) {
	rows, err := q.ListCredentialsUnder(ctx, tagsOf(p.config.Keys.Former()))
	all := make([]UnmovedCredential, len(rows))
	for i, row := range rows {
		all[i] = UnmovedCredential(row)
	}
	return all, err
}

// KeyStatus changes nothing.
func (p *Plane) KeyStatus(ctx context.Context) (s KeyStatus, err error) {
	keys := p.config.Keys
	former, uses := keys.Former(), keys.Uses()
	s = KeyStatus{Active: keys.Active().Number, Former: []int{}, Since: uses[len(uses)-1].ActivatedAt, AuditKeys: p.trail.PublicKeys()}
	for _, g := range slices.Backward(former) {
		s.Former = append(s.Former, g.Number)
	}
	if next, ok := keys.Next(); ok {
		s.Next = next.Number
	}
	older, err := p.queries.CountOlderConnections(ctx)
	if s.OlderRelease = older > 0; err != nil {
		return s, err
	} else if s.Replicas, err = p.keyReplicas(ctx, p.queries); err != nil || len(former) == 0 {
		return s, err
	}
	n, err := p.queries.CountUnder(ctx, db.CountUnderParams{Tags: tagsOf(former), Before: s.Since, Active: int32(s.Active), Wrappers: vault.IDsOf(former)})
	if err != nil {
		return s, err
	}
	s.Ending = EndingUnder{Sessions: n.Sessions, RecoveryCodes: n.RecoveryCodes, Tickets: n.Tickets, Approvals: n.Approvals, PreviewLinks: n.PreviewLinks, Passes: n.Passes}
	if s.Ending.Credentials, err = p.unmovedCredentials(ctx, p.queries); err != nil {
		return s, err
	} else if s.Sealed, err = p.resealOwn(ctx, false); err != nil {
		return s, err
	}
	behind, tampered, err := p.trail.Behind(ctx)
	s.Sealed.OrgKeys, s.Sealed.AuditChains, s.Ending.TamperedChains = int(n.OrgKeys), len(behind), tampered
	return s, err
}
