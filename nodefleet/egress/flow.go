package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/internal/netrecord"
	"hutch.dev/hutch/internal/outbound"
	"hutch.dev/hutch/internal/policy"
)

// condition is something that must hold for as long as a flow goes on.
type condition func(*bundle) netpolicy.Verdict

var (
	allowed     = netpolicy.Verdict{Allowed: true}
	noBundle    = netpolicy.Denied("the node has no rules from the control plane", "Try again shortly. If it persists, tell the operator.")
	unrecorded  = netpolicy.Denied("the node can't record connections", "Try again shortly. If it persists, tell the operator.")
	isSuspended = netpolicy.Denied("the sandbox is suspended", "Try again once that is lifted.")
	tooMany     = netpolicy.Denied(fmt.Sprintf("too many connections are open: the limit is %d, and lower on a crowded node", limits.Connections), "Open fewer at once.")
)

// flow is a connection, a DNS query or an HTTP request, from its judgement to its last record.
type flow struct {
	door   *Door
	target netpolicy.Target
	// ctx ends when the flow is cut, or is over.
	ctx            context.Context
	cancel         context.CancelFunc
	sent, received atomic.Int64
	// bundle is what the last require went by. Only the flow's own goroutine uses it.
	bundle *bundle

	// These are guarded by the door's mutex.
	conditions []condition
	record     netrecord.Record
	refusal    *netpolicy.Verdict
	// quiet keeps a refusal out of a command's result.
	quiet bool
	// awaited is the approval that it waits for.
	awaited string
	// actions, if set, has newer ones than the record.
	actions func() []policy.Action
}

// newFlow returns a flow that its caller must end.
func (d *Door) newFlow(ctx context.Context, protocol string, target netpolicy.Target, request string) *flow {
	f := &flow{door: d, target: target}
	d.stirred.Store(true)
	f.ctx, f.cancel = context.WithCancel(ctx)
	host := target.Host()
	if b := d.heldBundle(ctx, bundlePatience); b != nil {
		host, request = b.redact(host), b.redact(request)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	f.record = netrecord.Record{
		ID: ids.New(), SandboxID: d.sandboxID, StartedAt: time.Now(), Protocol: protocol, Host: host, Port: target.Port, Request: clip(request),
	}
	if protocol == netrecord.TCP || protocol == netrecord.UDP {
		f.actions = f.asConnection
	}
	d.flows[f] = struct{}{}
	return f
}

// clip makes text that a sandbox chose fit for a record.
func clip(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text[:min(len(text), limits.KiB)], "\x00", ""), "")
}

// require refuses the flow unless c holds now, and cuts it when it no longer does.
// Conditions are judged outside the door's mutex, as a sandbox can make one slow.
func (f *flow) require(c condition) bool {
	f.door.mu.Lock()
	f.conditions, f.bundle = append(f.conditions, c), f.door.bundle
	f.door.mu.Unlock()
	verdict := c.under(f.bundle)
	f.door.mu.Lock()
	defer f.door.mu.Unlock()
	if f.door.suspended {
		f.stop(netrecord.Denied, isSuspended)
	} else if !verdict.Allowed {
		f.stop(netrecord.Denied, verdict)
	} else if f.record.Rule == "" {
		f.record.Rule = verdict.Rule
	}
	return f.refusal == nil
}

func (c condition) under(b *bundle) netpolicy.Verdict {
	if b == nil {
		return noBundle
	}
	return c(b)
}

// review is for a new bundle.
func (f *flow) review(b *bundle) {
	f.door.mu.Lock()
	conditions := f.conditions
	f.door.mu.Unlock()
	for _, c := range conditions {
		if f.ctx.Err() != nil {
			return
		} else if verdict := c.under(b); !verdict.Allowed {
			f.door.mu.Lock()
			f.stop(netrecord.Cut, verdict)
			f.door.mu.Unlock()
		}
	}
}

// deny refuses the flow.
func (f *flow) deny(verdict netpolicy.Verdict) {
	f.door.mu.Lock()
	defer f.door.mu.Unlock()
	f.stop(netrecord.Denied, verdict)
}

// fail ends a flow whose other end couldn't be reached.
func (f *flow) fail(why string) {
	f.door.mu.Lock()
	defer f.door.mu.Unlock()
	if f.ctx.Err() == nil {
		f.stop(netrecord.Failed, netpolicy.Denied(why, ""))
	}
}

// stop records why before the sandbox can notice. The first reason stands. The caller holds the door's mutex.
func (f *flow) stop(how string, verdict netpolicy.Verdict) {
	if f.refusal != nil || !f.record.EndedAt.IsZero() && how == netrecord.Cut {
		return
	}
	f.record.Blameless = slices.Contains([]string{noBundle.Rule, unrecorded.Rule, unanswered.Rule, isSuspended.Rule}, verdict.Rule)
	if b := f.door.bundle; b != nil {
		verdict.Rule, verdict.Remedy, verdict.WouldAllow = b.redact(verdict.Rule), b.redact(verdict.Remedy), b.redact(verdict.WouldAllow)
	}
	f.refusal, f.record.Verdict, f.record.Rule, f.record.EndedAt = &verdict, how, clip(verdict.Rule), time.Now()
	if how != netrecord.Failed && !f.quiet {
		f.door.denials.add(f.record, verdict)
	}
	_ = f.write()
	countDecision(&f.record)
	f.cancel()
}

// why returns what stopped the flow, if anything has.
func (f *flow) why() *netpolicy.Verdict {
	f.door.mu.Lock()
	defer f.door.mu.Unlock()
	return f.refusal
}

// begin records that the flow goes ahead, and reports whether it may.
func (f *flow) begin() bool {
	f.door.mu.Lock()
	defer f.door.mu.Unlock()
	if f.refusal == nil {
		if f.record.Verdict = cmp.Or(f.record.Verdict, netrecord.Allowed); f.record.Protocol == netrecord.DNS {
			f.record.EndedAt = time.Now()
		}
		if f.write() != nil {
			f.stop(netrecord.Denied, unrecorded)
		} else {
			countDecision(&f.record)
		}
	}
	return f.refusal == nil
}

// end writes the last record of a flow that has begun.
func (f *flow) end() {
	f.cancel()
	f.door.mu.Lock()
	defer f.door.mu.Unlock()
	delete(f.door.flows, f)
	if f.record.Revision > 0 && f.record.EndedAt.IsZero() {
		f.record.EndedAt = time.Now()
		_ = f.write()
	}
}

// write spools the flow's state. The caller holds the door's mutex.
func (f *flow) write() error {
	if b := f.door.bundle; b != nil && f.actions != nil {
		f.record.Actions, f.actions = b.recordable(f.actions()), nil
	}
	f.record.Revision++
	f.record.BytesSent, f.record.BytesReceived = f.sent.Load(), f.received.Load()
	return f.door.spool(f.record.Line())
}

// findRoute judges a connection, records it, and finds the addresses that it may be made to.
// If a policy holds it, gone says when to stop waiting.
func (f *flow) findRoute(gone func() bool) (route outbound.Route, ok bool) {
	network := f.door.service.Network
	if !f.require(func(b *bundle) netpolicy.Verdict {
		// An address that can't be allowed says so, instead of naming the rule that it lacks.
		if f.target.Name == "" {
			if verdict := judgeAddress(network, b, f.target, f.target.Addr); !verdict.Allowed {
				return verdict
			}
		}
		verdict := b.policy.Judge(f.target)
		if verdict.Allowed && f.target.UDP && b.stack.Opens(f.target.Name) {
			return onlyHTTP
		}
		return verdict
	}) || !f.admit(gone) || !f.begin() {
		return route, false
	}
	var refusal netpolicy.Verdict
	route, err := network.Resolve(f.ctx, f.target.Host(), f.target.Port, func(addr netip.Addr) error {
		if verdict := judgeAddress(network, f.bundle, f.target, addr); !verdict.Allowed {
			refusal = verdict
			return errRefused
		}
		return nil
	})
	switch {
	case errors.Is(err, errRefused):
		f.deny(refusal)
	case err != nil:
		f.fail(outbound.Explain(err))
	}
	route.Dialling = f.dialling
	return route, err == nil && f.require(func(b *bundle) netpolicy.Verdict {
		for _, addr := range route.Addresses {
			if verdict := judgeAddress(network, b, f.target, addr); !verdict.Allowed {
				return verdict
			}
		}
		return allowed
	})
}

// dialling records an address before anything is sent to it, so that a report of abuse can be traced.
func (f *flow) dialling(address string) {
	f.door.mu.Lock()
	defer f.door.mu.Unlock()
	if !slices.Contains(f.record.Dialled, address) {
		f.record.Dialled = append(f.record.Dialled, address)
		_ = f.write()
	}
}

var errRefused = errors.New("refused")

// judgeAddress decides on an address that would really be dialled.
func judgeAddress(network *outbound.Network, b *bundle, t netpolicy.Target, addr netip.Addr) netpolicy.Verdict {
	if forbidden, ok := errors.AsType[*outbound.Forbidden](network.Check(addr, b.grants)); ok {
		remedy := "No rule can allow that."
		if forbidden.Class.Grantable() {
			remedy = "Only the operator can open such an address to a project."
		}
		return netpolicy.Denied(forbidden.Error(), remedy)
	}
	if verdict := b.policy.JudgeAddress(t, outbound.Unwrap(addr)); !verdict.Allowed {
		return verdict
	}
	return b.policy.JudgeAddress(t, addr)
}
