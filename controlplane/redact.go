package controlplane

import (
	"context"
	"encoding/json"
	"sync/atomic"

	"hutch.dev/hutch/controlplane/mask"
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
	values := map[string]secret.String{}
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
				values[row.ID] = value
			}
		}
	}
	org.masks.made.Store(mask.New(values))
	return org.masks.made.Load(), nil
}

// freeText are the inputs in which a caller may have put a secret.
var freeText = []string{"command", "path", "destination", "cwd"}

// redacted returns an action's inputs as its record has them.
func (p *Plane) redacted(ctx context.Context, who Actor, a action) []byte {
	if a.inputs == nil && !who.tidying {
		return []byte("{}")
	}
	redact := func(text string) string {
		org, err := p.orgPolicy(ctx, who.orgID, who.policyEpoch)
		var masker *mask.Masker
		if err == nil {
			masker, err = p.masker(ctx, org)
		}
		if err != nil {
			return "[withheld, as the org's secrets could not be masked]"
		}
		// With room for a value that starts before the cut.
		return masker.Mask(text[:min(len(text), 4*limits.KiB+limits.SecretValue)])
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
				if safe[name] = clip(redact(text)); len(text) > 4*limits.KiB {
					safe["clipped"] = true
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
