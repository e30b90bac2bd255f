package controlplane

import (
	"cmp"
	"context"
	"maps"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/trail"
	"hutch.dev/hutch/internal/audit"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

var (
	auditKinds    = []string{audit.Intent, audit.Outcome, audit.Event, audit.Checkpoint}
	actionPattern = regexp.MustCompile(`^([a-z_]+\.([a-z_.]+|\*))?$`)
)

// AuditFilterOf reads a filter from a URL's query, which may also have the parameters named as others.
func AuditFilterOf(query url.Values, others ...string) (*hutchv1.AuditFilter, error) {
	f := &hutchv1.AuditFilter{}
	texts := map[string]*string{
		"actor": &f.Actor, "sandbox": &f.Sandbox, "action": &f.Action, "outcome": &f.Outcome, "kind": &f.Kind, "request": &f.Request, "project": &f.Project,
	}
	times := map[string]**timestamppb.Timestamp{"since": &f.Since, "until": &f.Until}
	for name := range query {
		switch value := strings.TrimSpace(query.Get(name)); {
		case value == "" || slices.Contains(others, name):
		case texts[name] != nil:
			*texts[name] = value
		case times[name] != nil:
			t, err := audit.ParseTime(value, time.UTC)
			if err != nil {
				return nil, invalid("%s: %v", name, err).On(name)
			}
			*times[name] = timestamppb.New(t)
		case name == "after":
			after, err := strconv.ParseInt(value, 10, 64)
			if f.After = &after; err != nil {
				return nil, invalid("after is not a record's number")
			}
		default:
			known := slices.Concat(slices.Sorted(maps.Keys(texts)), []string{"since", "until", "after"}, others)
			return nil, invalid("there is no parameter %.100q", name).Remedy("Use: %s.", strings.Join(known, ", "))
		}
	}
	return f, nil
}

// readingTrail returns an action that reads the records which a filter chooses. Into is set by the time that it acts.
func (p *Plane) readingTrail(who Actor, name string, asked *hutchv1.AuditFilter, into *trail.Filter) action {
	a := action{name: name, needs: AuditRead, inputs: details{}, invalid: checkRange("after", asked.GetAfter(), 0, math.MaxInt64)}
	text := func(field, value string) string {
		a.invalid = cmp.Or(a.invalid, checkText(field, value, 2*limits.Name))
		if value = strings.ToLower(strings.TrimSpace(value)); value != "" {
			a.inputs[field] = value
		}
		return value
	}
	moment := func(field string, value *timestamppb.Timestamp) time.Time {
		if value == nil {
			return time.Time{}
		} else if !value.IsValid() {
			a.invalid = cmp.Or[error](a.invalid, invalid("%s is not a time between the years 1 and 9999", field))
		}
		a.inputs[field] = value.AsTime()
		return value.AsTime()
	}
	f := trail.Filter{
		Project: text("project", asked.GetProject()), SandboxID: text("sandbox", asked.GetSandbox()), RequestID: text("request", asked.GetRequest()),
		Action: text("action", asked.GetAction()), Kind: text("kind", asked.GetKind()), Outcome: text("outcome", asked.GetOutcome()),
		Since: moment("since", asked.GetSince()), Until: moment("until", asked.GetUntil()), After: asked.GetAfter(),
	}
	actor := text("actor", asked.GetActor())
	if f.After > 0 {
		a.inputs["after"] = f.After
	}
	if f.Action == "*" {
		f.Action = ""
	}
	// The whole trail is for those who reach every project. What they search for may name any.
	if a.ofOrg = who.CanEverywhere(AuditRead); !a.ofOrg {
		if f.Project != "" && f.Project != who.project {
			a.invalid = cmp.Or(a.invalid, noProject(f.Project))
		}
		f.Project = who.project
	}
	switch {
	case a.invalid != nil:
	case !actionPattern.MatchString(f.Action):
		a.invalid = invalid("%q is not an action", f.Action).Remedy("Give a name such as process.exec, or a category such as egress.*.").On("action")
	case f.Kind != "" && !slices.Contains(auditKinds, f.Kind):
		a.invalid = invalid("there is no kind %q", f.Kind).Remedy("Use one of: %s.", strings.Join(auditKinds, ", "))
	case !f.Until.IsZero() && f.Until.Before(f.Since):
		a.invalid = invalid("until is before since").On("until")
	}
	*into = f
	a.prepare = func(ctx context.Context) error { return p.findActor(ctx, who, actor, into) }
	return a
}

func (p *Plane) findActor(ctx context.Context, who Actor, actor string, f *trail.Filter) (err error) {
	kind, id, prefixed := strings.Cut(actor, ":")
	switch {
	case actor == "":
	case kind == "person" && id != "":
		f.AccountID = id
	case prefixed && id != "":
		f.ActorID = id
	default:
		f.AccountID, err = p.queries.FindMember(ctx, db.FindMemberParams{OrgID: who.orgID, Who: actor})
		if err != nil && strings.Contains(actor, "@") {
			return whenAbsent(err, invalid("no member of the org has the address %q", actor).Remedy("Find someone who has left as person:ID.").On("actor"))
		} else if err != nil {
			f.ActorID = actor
			return whenAbsent(err, nil)
		}
	}
	return nil
}
