package controlplane

import (
	"context"
	"encoding/json"
	"strings"
	"sync"
	"sync/atomic"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/mask"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/policy"
	"hutch.dev/hutch/internal/secret"
)

// orgMasker is made when it is first needed.
type orgMasker struct {
	hasSecrets bool
	made       atomic.Pointer[mask.Masker]
}

// masker returns one that knows the values in the org's vault.
func (p *Plane) masker(ctx context.Context, org *orgPolicy) (*mask.Masker, error) {
	if made := org.masks.made.Load(); made != nil {
		return made, nil
	}
	var values []secret.String
	if org.masks.hasSecrets {
		ctx, cancel := detached(ctx)
		defer cancel()
		keys, err := p.vault.Org(ctx, org.orgID)
		if err != nil {
			return nil, err
		}
		rows, err := p.queries.ListSecretValues(ctx, org.orgID)
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			// One that can't be opened can't be lent either.
			if value, err := keys.Open(valueLabel(row), row.Sealed); err == nil {
				values = append(values, value)
			}
		}
	}
	org.masks.made.Store(mask.New(values))
	return org.masks.made.Load(), nil
}

// maskerIn is masker with a sandbox's inline secrets too.
func (p *Plane) maskerIn(ctx context.Context, org *orgPolicy, sandboxID string) (*mask.Masker, error) {
	masker, err := p.masker(ctx, org)
	if err != nil || !ids.Valid(sandboxID) {
		return masker, err
	}
	ctx, cancel := detached(ctx)
	defer cancel()
	stored, err := p.queries.GetLoans(ctx, db.GetLoansParams{OrgID: org.orgID, ID: sandboxID})
	if err != nil {
		return masker, whenAbsent(err, nil)
	}
	loans, err := p.inheritLoans(ctx, db.Snapshot{OrgID: org.orgID, SandboxID: sandboxID, Loans: stored}, sandboxID)
	var values []secret.String
	for _, l := range loans {
		values = append(values, l.masked()...)
	}
	return masker.With(values), err
}

// freeText are the inputs in which a caller may have put a secret.
var freeText = []string{"command", "path", "destination", "cwd"}

// redacted returns an action's inputs as its record has them.
func (p *Plane) redacted(ctx context.Context, who Actor, a action) []byte {
	if a.inputs == nil && !who.tidying {
		return []byte("{}")
	}
	known := sync.OnceValues(func() (*mask.Masker, error) {
		org, err := p.orgPolicy(ctx, who.orgID, who.policyEpoch)
		if err != nil {
			return nil, err
		}
		return p.maskerIn(ctx, org, a.sandbox)
	})
	redact := func(text string) string {
		if len(text) < mask.MinKnown {
			return mask.Guess(text)
		}
		masker, err := known()
		if err != nil {
			return "[withheld, as the org's secrets could not be masked]"
		}
		// With room for a value that starts before the cut.
		return masker.Mask(text[:min(len(text), limits.RecordedText+limits.SecretValue)])
	}
	clean := func(inputs details) details {
		safe := details{}
		for name, value := range inputs {
			if _, skip := value.(unrecorded); !skip {
				safe[name] = value
			}
		}
		for _, name := range freeText {
			if text, _ := safe[name].(string); text != "" {
				masked := redact(text)
				if safe[name] = strings.ToValidUTF8(masked[:min(len(masked), limits.RecordedText)], ""); max(len(text), len(masked)) > limits.RecordedText {
					safe["clipped"], safe[name+"_bytes"] = true, len(text)
				}
			}
		}
		return safe
	}
	inputs := clean(a.inputs)
	if who.tidying {
		inputs["tidying"] = true
	}
	if len(a.also) > 0 {
		var also []policy.Action
		for _, face := range a.also {
			also = append(also, policy.Action{Name: face.Name, Attributes: clean(face.Attributes)})
		}
		inputs["also"] = also
	}
	encoded, _ := json.Marshal(inputs)
	return encoded
}
