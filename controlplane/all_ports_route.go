package controlplane

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/e2benv"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/policy"
)

// These are within the refusal of a label whose sandbox was given AllPorts.
var (
	ErrAllPortsEnded = errors.New("the sandbox has ended")
	ErrUnexposed     = errors.New("the port has been unexposed")
)

// ParseLabel splits a default label.
func ParseLabel(label string) (port int32, sandboxID string, ok bool) {
	digits, sandboxID, _ := strings.Cut(label, "-")
	n, err := strconv.ParseUint(digits, 10, 16)
	return int32(n), sandboxID, err == nil && digits[0] != '0' && ids.Valid(sandboxID)
}

// openSandbox is all that the routes of a sandbox with AllPorts are made of. So trying many of its ports costs no more queries than one.
type openSandbox struct {
	sharing
	*AllPorts
	orgName string
	org     *orgPolicy
	stack   policy.Stack
	facts   *sandboxFacts
	until   time.Time
}

// findOpenSandbox returns nil unless there is such a sandbox with AllPorts.
func (p *Plane) findOpenSandbox(ctx context.Context, id string) (*openSandbox, error) {
	return p.previews.opened.get(ctx, id, func(ctx context.Context) (*openSandbox, time.Time, error) {
		until := time.Now().Add(previewTrust)
		row, err := p.queries.FindAllPorts(ctx, id)
		if err != nil {
			return nil, until, whenAbsent(err, nil)
		} else if !live(row.Sandbox) {
			return nil, until, fault.From(noPreview()).Wrap(ErrAllPortsEnded)
		} else if row.Suspended {
			return nil, until, suspendedPreview()
		}
		extras, err := extrasOf(row.Sandbox.Extras)
		s := &openSandbox{sharing: sharing{Queries: p.queries, sandbox: row.Sandbox}, AllPorts: extras.Ports, orgName: row.OrgName, facts: factsOf(row.Sandbox), until: until}
		if err == nil {
			err = s.read(ctx)
		}
		if err == nil {
			s.org, err = p.orgPolicy(ctx, s.sandbox.OrgID, latest)
		}
		if err == nil {
			s.stack, err = p.stack(ctx, s.org, placesOver(s.sandbox.Project, s.sandbox.Lineage))
		}
		return s, until, err
	})
}

// findAmongAllPorts returns nil if the label is not of a sandbox with AllPorts.
func (p *Plane) findAmongAllPorts(ctx context.Context, label string) (*Route, error) {
	port, id, ok := ParseLabel(label)
	if !ok {
		return nil, nil
	}
	s, err := p.findOpenSandbox(ctx, id)
	if s == nil || err != nil {
		return nil, err
	}
	r := &Route{sandbox: s.sandbox, settings: s.settings, orgName: s.orgName, linkable: map[int32]string{}, until: s.until}
	if own, exposed := s.at(port); exposed && own.Label == label {
		return nil, nil
	} else if !s.opens(port) || e2benv.IsOwnPort(port) {
		return nil, fault.From(noPreview()).Wrap(ErrUnexposed)
	} else if exposed { // Under another label, to whose terms this one must be no back door.
		own.Label = label
		r.describe(own, p.previews.domain)
		return r, nil
	}
	r.describe(s.preview(s.sandbox, port, label), p.previews.domain)
	r.among, r.Host = s, strings.ReplaceAll(s.Host, PortVariable, strconv.Itoa(int(port)))
	if !s.Public {
		return r, nil
	} else if r.notPublic = forbids(s.settings.ForbiddenShares, port, SharePublic, nil); r.notPublic == nil {
		r.notice, r.notPublic = s.judgePublic(port)
	}
	if r.notPublic != nil {
		r.Share = SharePrivate
	}
	return r, nil
}

// AmongAllPorts reports whether the route is one that no Expose has made.
func (r *Route) AmongAllPorts() bool { return r.among != nil }

// judgePublic decides as if each of the sandbox's creators exposed the port now. It returns a ruling that notifies, if there is one.
func (s *openSandbox) judgePublic(port int32) (notice policy.Ruling, _ error) {
	for _, link := range s.sandbox.Lineage {
		kind, id, _ := strings.Cut(link, ":")
		if kind == KindToken {
			kind = kindAgentToken
		} else if kind != KindKey {
			continue
		}
		d := s.stack.Decide(circumstances(kind, id, s.sandbox.Project, s.facts), sharingOf(port, SharePublic))
		if err := holdsBack(d, s.Passed); err != nil {
			return policy.Ruling{}, err
		} else if d.Tier == policy.Notify && !slices.Contains(s.Passed, d.Rule) {
			notice = d.Ruling
		}
	}
	return notice, nil
}

// holdsBack is admit for a visit, which may neither ask for an approval nor use up a rate.
func holdsBack(d policy.Decision, passed []string) error {
	if d.Tier == policy.Blocked {
		return fault.New(fault.PolicyBlocked, "%s is blocked by the rule %q", d.Action, d.Rule)
	}
	for _, rule := range d.Asking {
		if !slices.Contains(passed, rule) {
			return fault.New(fault.PolicyBlocked, "the rule %q asks for an approval of %s", rule, d.Action)
		}
	}
	for _, rate := range d.Rates {
		if rate.Over.Tier >= policy.ApprovalRequired && !slices.Contains(passed, rate.Counter) {
			return fault.New(fault.PolicyBlocked, "the rule %q puts a rate on %s", rate.Counter, rate.Over.Action)
		}
	}
	return nil
}

// judgeAmongAll is judge for such a route. Its users get in if they could have reached the port by a private preview, or by a forward.
func (p *Plane) judgeAmongAll(ctx context.Context, a *Admission, s standing) error {
	r := a.Route
	if a.notice = r.notice; r.Share == SharePublic {
		return nil
	} else if !s.user {
		return r.needsToken(s.triedKey)
	}
	open := r.among
	stack, err := p.stack(ctx, open.org, placesOver(r.sandbox.Project, slices.Concat(r.sandbox.Lineage, s.who.delegation())))
	if err != nil {
		return err
	}
	kind, id := s.who.principal()
	c, port := circumstances(kind, id, r.sandbox.Project, open.facts), r.preview.Port
	d := stack.Decide(c, sharingOf(port, SharePrivate))
	held := holdsBack(d, nil)
	if held != nil {
		d = stack.Decide(c, policy.Action{Name: "port.forward", Attributes: details{"port": port}})
	}
	if a.notice = d.Ruling; holdsBack(d, nil) == nil {
		return nil
	}
	return fault.New(fault.VisitorDenied, "this port is closed: %s", fault.From(held).Message).
		Because("The org's policies allow neither a private preview of it nor a forward.").Remedy("Ask one of the org's admins.")
}

func (r *Route) needsToken(tried bool) error {
	e := fault.New(fault.VisitorDenied, "this port needs its sandbox's traffic token").Because("The sandbox's ports are not public.")
	if r.notPublic != nil {
		e = fault.New(fault.VisitorDenied, "this port needs its sandbox's traffic token, as %s", fault.From(r.notPublic).Message).
			Because("Ports are public only as far as the org's rules allow.")
	}
	if tried {
		e = e.Because("The token is mistyped, has ended, or is for another sandbox.")
	}
	return e.Remedy("Send it as the header %s, or sign in if the sandbox is yours.", e2benv.TrafficHeader)
}

// noticeEvery is how often a replica notifies of one sandbox's ports, for each rule.
const noticeEvery = 24 * time.Hour

// notifyOfUse records the share that a rule wants to be told of, once it has been used.
func (p *Plane) notifyOfUse(ctx context.Context, a *Admission) error {
	r := a.Route
	if a.notice.Tier != policy.Notify {
		return nil
	}
	_, err := p.previews.noted.get(ctx, [3]string{r.SandboxID, a.notice.Rule, r.Share}, func(ctx context.Context) (struct{}, time.Time, error) {
		ctx, _ = WithRequestID(ctx)
		share := action{name: a.notice.Action, sandbox: r.SandboxID, inputs: details{"port": r.preview.Port, "share": r.Share}}
		record := newRecord(ctx, a.who, share)
		record.Tier, record.Rule, record.Policies, record.Details = a.notice.Tier.String(), a.notice.Rule, versions(r.among.stack), p.redacted(ctx, a.who, share)
		store := &recordingStore{pool: p.pool, record: record.InsertRecordParams}
		err := store.ensureRecorded(ctx)
		if err == nil {
			p.outcomes.add(record.outcome(nil, details{}))
		}
		return struct{}{}, time.Now().Add(noticeEvery), err
	})
	return err
}

// speaksTLS reports whether a sandbox's creator has said so of a port.
func speaksTLS(row db.Sandbox, port int32) bool {
	e, _ := extrasOf(row.Extras)
	return e.Ports != nil && slices.Contains(e.Ports.TLS, port)
}
