package controlplane

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/policy"
)

// EveryPort stands for all of a sandbox's ports: in its list of previews, to Unexpose, and to a policy.
const EveryPort = 0

// PortVariable stands for the port in AllPorts.Host.
const PortVariable = "${PORT}"

// AllPorts are the terms on which every port of a sandbox is a preview, at its default label. They make no row of a preview.
type AllPorts struct {
	// Public ones are so as far as the rules allow at each visit. The others are private.
	Public bool `json:"public,omitempty"`
	// Insist has the create judged as a public share of EveryPort, and so refused if that is.
	Insist bool `json:"insist,omitempty"`
	// Host is what the app sees instead of the preview's name.
	Host string `json:"host,omitempty"`
	// TLS are the ports whose servers speak it.
	TLS []int32 `json:"tls,omitempty"`
	// Passed are the rules that have approved, counted or notified of the create. A fork has passed none.
	Passed []string `json:"passed,omitempty"`
	// Closed have been unexposed.
	Closed []int32 `json:"closed,omitempty"`
}

// CheckHostMask checks a value for AllPorts.Host.
func CheckHostMask(field, mask string) error {
	host := strings.ReplaceAll(mask, PortVariable, "65535")
	if len(mask) > limits.HostMask {
		return fault.New(fault.LimitExceeded, "%s is %d bytes; the limit is %d", field, len(mask), limits.HostMask)
	} else if !httpguts.ValidHostHeader(host) || strings.ContainsAny(host, "$%") {
		return invalid("%s is %q, which is no host", field, mask).Remedy("Write a name in ASCII, perhaps with a port, as in localhost:%s.", PortVariable)
	}
	return nil
}

func (all *AllPorts) share() string {
	if all.Public {
		return SharePublic
	}
	return SharePrivate
}

func (all *AllPorts) opens(port int32) bool {
	return all != nil && !slices.Contains(all.Closed, EveryPort) && !slices.Contains(all.Closed, port)
}

func sharingOf(port int32, share string) policy.Action {
	return policy.Action{Name: "preview.share", Attributes: details{"port": port, "share": share}}
}

// planPorts settles a create's terms. Unless it insists, that needs no query and refuses nothing.
func (c *creation) planPorts(ctx context.Context, who Actor, metadata map[string]string) error {
	if c.origin.extras == nil || c.origin.extras.Ports == nil {
		return nil
	}
	extras, all := *c.origin.extras, *c.origin.extras.Ports
	if all.Insist {
		var err error
		if all.Passed, err = c.planPublic(ctx, who, metadata); err != nil {
			return err
		}
	} else if all.Public && !who.Can(ProcessExec) { // Which exposing needs.
		all.Public = false
	} else {
		return nil
	}
	extras.Ports = &all
	c.origin.extras, c.params.Extras = &extras, extras.encode()
	return nil
}

// planPublic returns the rules that the create will have passed, if it goes ahead.
func (c *creation) planPublic(ctx context.Context, who Actor, metadata map[string]string) (passed []string, _ error) {
	if !who.Can(ProcessExec) {
		return nil, who.lacks("making ports public", ProcessExec)
	}
	settings, err := previewSettings(ctx, c.queries, who.orgID)
	if err = cmp.Or(err, c.previews.domain.check(), forbids(settings.ForbiddenShares, EveryPort, SharePublic, nil)); err != nil {
		return nil, err
	}
	org, err := c.orgPolicy(ctx, who.orgID, latest)
	if err != nil {
		return nil, err
	}
	stack, err := c.stack(ctx, org, placesOver(who.project, c.params.Lineage))
	kind, id := who.principal()
	d := stack.Decide(circumstances(kind, id, who.project, &sandboxFacts{template: c.params.Template, metadata: metadata}), sharingOf(EveryPort, SharePublic))
	if d.Tier == policy.Notify {
		passed = append(passed, d.Rule)
	}
	for _, rate := range d.Rates {
		passed = append(passed, rate.Counter)
	}
	return append(passed, d.Asking...), err
}

// describePorts puts the terms in a create's record.
func (c *creation) describePorts(a *action) {
	if c.origin.extras == nil || c.origin.extras.Ports == nil {
		return
	}
	all := c.origin.extras.Ports
	if a.inputs["all_ports"] = all.share(); all.Insist {
		a.also = append(a.also, sharingOf(EveryPort, SharePublic))
	}
}

// extrasForForks closes the ports that the parent has put under stricter terms, as a fork has none of its previews.
func extrasForForks(ctx context.Context, q *db.Queries, parent db.Sandbox) ([]byte, error) {
	column := forkExtras(parent.Extras)
	e, err := extrasOf(column)
	if err != nil || !e.Ports.opens(EveryPort) {
		return column, err
	}
	previews, err := q.ListPreviews(ctx, db.ListPreviewsParams{OrgID: parent.OrgID, SandboxID: parent.ID})
	for _, own := range previews {
		stricter := len(own.Networks)+len(own.Audience) > 0 || e.Ports.Public && own.Share != SharePublic
		if stricter && e.Ports.opens(own.Port) {
			e.Ports.Closed = append(e.Ports.Closed, own.Port)
		}
	}
	if len(e.Ports.Closed) > limits.ClosedPorts {
		e.Ports.Closed = []int32{EveryPort}
	}
	return e.encode(), err
}

// preview is the row that a port would have.
func (all *AllPorts) preview(sandbox db.Sandbox, port int32, label string) db.Preview {
	return db.Preview{OrgID: sandbox.OrgID, SandboxID: sandbox.ID, Port: port, Label: label, Share: all.share(), KeepHost: all.Host == "", CreatedAt: sandbox.CreatedAt}
}

// allPorts returns the entry for EveryPort in a sandbox's list, if it has one.
func (s *sharing) allPorts() ([]db.Preview, error) {
	e, err := extrasOf(s.sandbox.Extras)
	if err != nil || !e.Ports.opens(EveryPort) {
		return nil, err
	}
	return []db.Preview{e.Ports.preview(s.sandbox, EveryPort, "PORT-"+s.sandbox.ID)}, nil
}

// closePort takes a port, or EveryPort, out of those that are open without an Expose. It reports whether it was one.
func (s *sharing) closePort(ctx context.Context, port int32) (bool, error) {
	e, err := extrasOf(s.sandbox.Extras)
	if err != nil || !e.Ports.opens(port) {
		return false, err
	} else if port != EveryPort && len(e.Ports.Closed) >= limits.ClosedPorts {
		return false, fault.New(fault.LimitExceeded, "the sandbox has %d ports closed, which is the limit", limits.ClosedPorts).
			Remedy("Unexpose port %d, which closes all, and expose those that you need.", EveryPort)
	}
	return true, changeExtras(ctx, s.Queries, &s.sandbox, func(e *Extras) { e.Ports.Closed = append(e.Ports.Closed, port) })
}
