package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane/trail"
	"hutch.dev/hutch/internal/audit"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netrecord"
	"hutch.dev/hutch/internal/policy"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// recorded is what a record's details keep for a policy.
type recorded struct {
	// Actions and Verdict are of what a node saw, and Also of a call.
	Actions, Also []policy.Action
	Verdict       string
}

// facesOf returns what a policy saw in an intent, as far as that was recorded.
func facesOf(r audit.Record) []policy.Action {
	var kept recorded
	_ = json.Unmarshal(r.Details, &kept)
	if kept.Verdict != "" {
		return kept.Actions
	}
	own := policy.Action{Name: r.Action}
	if _ = json.Unmarshal(r.Details, &own.Attributes); !governed(r.Actor.Kind, r.Action) || own.Attributes["tidying"] == true {
		return nil
	}
	return append([]policy.Action{judged(own)}, kept.Also...)
}

// onTrail performs an action that replays the org's records, one such at a time.
func (p *Plane) onTrail(ctx context.Context, who Actor, a action) error {
	act := a.act
	a.needs, a.act = AuditRead, func(ctx context.Context, results details) error {
		done, err := p.governance.replaying.Take(ctx, who.orgID)
		if err != nil {
			return err
		}
		defer done()
		if err := p.trail.Flush(ctx, who.orgID); err != nil {
			return err
		}
		return act(ctx, results)
	}
	return p.perform(ctx, who, a)
}

// SimulatePolicy lists the recorded actions that a draft would give another tier than the policies in force do.
func (p *Plane) SimulatePolicy(ctx context.Context, who Actor, req *hutchv1.SimulatePolicyRequest) (*hutchv1.SimulatePolicyResponse, error) {
	filter := trail.Filter{Project: who.project, SandboxID: req.SandboxId, Kind: audit.Intent, Since: time.Now().AddDate(0, 0, -7)}
	if req.Since != nil {
		filter.Since = req.Since.AsTime()
	}
	if req.Until != nil {
		filter.Until = req.Until.AsTime()
	}
	s := &simulation{Plane: p, who: who, res: &hutchv1.SimulatePolicyResponse{}, changes: map[string]*hutchv1.PolicyChange{}, windows: [2]windows{{}, {}}}
	a := action{name: "policy.simulate", act: func(ctx context.Context, _ details) (err error) {
		if s.draft, err = p.parseDraft(ctx, who, req.Draft); err != nil {
			return err
		} else if _, err = p.facts(ctx, who.orgID, who.project, req.SandboxId); err != nil {
			return err
		} else if s.org, err = p.orgPolicy(ctx, who.orgID, latest); err != nil {
			return err
		}
		return s.run(ctx, filter)
	}}
	if req.Draft == nil {
		a.invalid = invalid("draft is missing")
	}
	return answer(s.res, p.onTrail(ctx, who, a))
}

type simulation struct {
	*Plane
	who   Actor
	org   *orgPolicy
	draft draft
	// windows are those without the draft, and those with it.
	windows [2]windows
	changes map[string]*hutchv1.PolicyChange
	res     *hutchv1.SimulatePolicyResponse
}

func (s *simulation) run(ctx context.Context, filter trail.Filter) error {
	read := 0
	for entry, err := range s.trail.Scan(ctx, s.who.orgID, filter) {
		if read++; err == nil && read > limits.Replayed {
			s.res.StoppedAt = timestamppb.New(entry.At)
			break
		} else if err == nil {
			err = s.replay(ctx, entry.Record)
		}
		if err != nil {
			return err
		}
	}
	s.res.Changes = slices.SortedFunc(maps.Values(s.changes), func(a, b *hutchv1.PolicyChange) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), a.At.AsTime().Compare(b.At.AsTime()))
	})
	return nil
}

func (s *simulation) replay(ctx context.Context, r audit.Record) error {
	faces := facesOf(r)
	if len(faces) == 0 {
		return nil
	}
	sandbox, err := s.facts(ctx, s.who.orgID, s.who.project, r.SandboxID)
	if fault.Is(err, fault.SandboxNotFound) {
		sandbox = &sandboxFacts{}
	} else if err != nil {
		return err
	}
	m := &matter{circumstances: circumstances(r.Actor.Kind, r.Actor.ID, r.Project, sandbox), links: slices.Concat(sandbox.lineage, r.Actor.Delegation)}
	if r.Action == "sandbox.create" {
		m.circumstances.SandboxID = ""
	}
	var rulings [2]policy.Ruling
	for i, d := range []draft{{}, s.draft} {
		stack, err := s.stackWith(ctx, s.org, placesOver(r.Project, m.links), d)
		if err != nil {
			return err
		}
		rulings[i] = s.windows[i].pass(m, stack.Decide(m.circumstances, faces...), r.At)
	}
	if s.res.Replayed++; rulings[0].Tier == rulings[1].Tier {
		return nil
	}
	s.res.Changed++
	summary := (&exhibit{summary: summarise(faces[0])}).line()
	key := strings.Join([]string{r.Action, summary, rulings[0].Rule, rulings[1].Rule, rulings[0].Tier.String(), rulings[1].Tier.String()}, "\x00")
	if change := s.changes[key]; change != nil {
		change.Count++
	} else if len(s.changes) < limits.PolicyChanges {
		s.changes[key] = &hutchv1.PolicyChange{
			Action: r.Action, Summary: summary, Before: rulingMessage(rulings[0]), After: rulingMessage(rulings[1]),
			Count: 1, At: timestamppb.New(r.At), SandboxId: r.SandboxID,
		}
	}
	return nil
}

// windows stands in for the stored counters. It takes every request for approval to be granted.
type windows map[string][]time.Time

func (w windows) pass(m *matter, d policy.Decision, at time.Time) policy.Ruling {
	for _, rate := range d.Rates {
		if hits := w[m.counter(rate)]; len(hits) >= rate.Max && at.Sub(hits[len(hits)-rate.Max]) < rate.Window {
			d = d.Escalate(rate.Over)
		}
	}
	for _, rate := range d.Rates {
		if d.Tier != policy.Blocked {
			w[m.counter(rate)] = append(w[m.counter(rate)], at)
		}
	}
	return d.Ruling
}

// SuggestPolicy writes the narrowest rules that allow what sandboxes were let do on the network.
func (p *Plane) SuggestPolicy(ctx context.Context, who Actor, req *hutchv1.SuggestPolicyRequest) (*hutchv1.SuggestPolicyResponse, error) {
	res := &hutchv1.SuggestPolicyResponse{}
	return answer(res, p.onTrail(ctx, who, action{
		name: "policy.suggest", invalid: checkRange("the number of sandboxes", len(req.SandboxIds), 1, limits.SuggestSandboxes),
		act: func(ctx context.Context, _ details) error {
			run := &recordedRun{passed: map[string]policy.Action{}, held: map[string][]policy.Action{}}
			for _, id := range req.SandboxIds {
				if err := p.readRun(ctx, who, id, run); err != nil {
					return err
				}
			}
			suggestion := policy.Suggest(maps.Values(run.passed))
			res.Source, res.Allow, res.Http = suggestion.Source, suggestion.Allow, suggestion.HTTP
			return nil
		},
	}))
}

type recordedRun struct {
	records int
	// passed has each action once. held has, by request, those that had no verdict at first.
	passed map[string]policy.Action
	held   map[string][]policy.Action
}

func (p *Plane) readRun(ctx context.Context, who Actor, id string, run *recordedRun) error {
	row, err := getSandbox(who, readable(id))(ctx, p.queries)
	if err != nil {
		return whenAbsent(err, noSandbox(id))
	}
	if node, err := p.fleet.Node(row.Node); err == nil && node.Up() {
		if err := cmp.Or(p.drainSpool(ctx, node), p.trail.Flush(ctx, who.orgID)); err != nil {
			return err
		}
	}
	for entry, err := range p.trail.Scan(ctx, who.orgID, trail.Filter{Project: who.project, SandboxID: id, ActorID: id}) {
		if run.records++; err != nil {
			return err
		} else if run.records > limits.Replayed {
			return fault.New(fault.LimitExceeded, "those sandboxes have over %d records of the network", limits.Replayed).Remedy("Name fewer, or a shorter run.")
		}
		var kept recorded
		_ = json.Unmarshal(entry.Details, &kept)
		if entry.Kind == audit.Outcome {
			kept.Actions = append(kept.Actions, run.held[entry.RequestID]...)
			delete(run.held, entry.RequestID)
		}
		switch kept.Verdict {
		case netrecord.Denied:
		case netrecord.Allowed, netrecord.Withheld, netrecord.Failed, netrecord.Cut:
			for _, a := range kept.Actions {
				key, _ := json.Marshal(a)
				run.passed[string(key)] = a
			}
		default:
			run.held[entry.RequestID] = kept.Actions
		}
	}
	return nil
}
