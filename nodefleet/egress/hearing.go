package egress

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/internal/netrecord"
	"hutch.dev/hutch/internal/policy"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

const (
	// answerPatience is how long a flow waits to hear from any replica.
	answerPatience = 10 * time.Second
	// lookForClient is how often a flow that waits for a person checks that its client does too.
	lookForClient = 100 * time.Millisecond
)

var (
	unanswered  = netpolicy.Denied("a policy needs the control plane to decide, and it did not answer", "Try again shortly. If it persists, tell the operator.")
	abandoned   = netpolicy.Denied("it ended while it was held", "Do the same again.")
	tooManyHeld = netpolicy.Denied(fmt.Sprintf("%d connections and requests wait for approvals already", limits.HeldFlows), "Have those decided first.")
)

func blockedBy(r policy.Ruling) netpolicy.Verdict {
	return netpolicy.Denied("policy "+r.Rule+": "+r.Reason, "Do without it, or ask an owner or an admin to change the rule.")
}

func awaiting(approvalID string) netpolicy.Verdict {
	return netpolicy.Denied("it was still waiting for the approval "+approvalID, "Have a person decide, and wait longer or do the same again.")
}

// hearing takes one flow through its sandbox's policies.
type hearing struct {
	*flow
	actions func() []policy.Action
	// show returns what an approver sees, or nil once it has refused the flow. With costly, that reads a body.
	show   func() *exhibit
	costly bool
	// gone reports whether the client has stopped waiting.
	gone func() bool
	// excused returns the approval, if there is one, of something that needs none of its own.
	excused func(policy.Decision) (approvalID string, ok bool)

	decision policy.Decision
	exhibit  *exhibit
	// seated means that it counts toward the sandbox's held flows.
	seated bool
	// changed is told of each new bundle.
	changed chan struct{}
	passed  atomic.Pointer[pass]
}

// pass is what let a flow go on.
type pass struct {
	versions   []string
	approvalID string
	excused    bool
}

// hold returns when the flow may go on, or has been refused. It has the flow judged again under each new bundle.
func (h *hearing) hold() bool {
	h.changed = make(chan struct{}, 1)
	defer func() {
		if h.seated {
			h.door.held.Add(-1)
		}
	}()
	for read := !h.costly; ; {
		b := h.door.await(h.ctx, 0)
		if b == nil {
			h.deny(noBundle)
			return false
		}
		h.decision = h.decideUnder(b)
		h.noteDecision(b, h.decision.Tier.String(), h.decision.Rule, "")
		if h.decision.Tier == policy.Blocked {
			h.deny(blockedBy(h.decision.Ruling))
			return false
		} else if h.decision.Tier < policy.ApprovalRequired && len(h.decision.Rates) == 0 {
			return h.letPass(b, pass{})
		}
		var approvalID string
		var excused bool
		if h.excused != nil {
			approvalID, excused = h.excused(h.decision)
		}
		if excused && (approvalID != "" || len(h.decision.Rates) == 0) {
			return h.letPass(b, pass{approvalID: approvalID, excused: true})
		}
		if !h.beginHeld() {
			return false
		}
		if read = read || h.decision.Tier == policy.ApprovalRequired && !excused; read && h.exhibit == nil {
			if h.costly && !h.seat() {
				return false
			} else if h.exhibit = h.show(); h.exhibit == nil {
				return false
			}
		}
		switch a := h.ask(b); a.GetVerdict() {
		case nodev1.AnswerPetitionRequest_VERDICT_ALLOWED:
			h.noteDecision(b, a.Tier, a.Rule, a.ApprovalId)
			return h.letPass(b, pass{approvalID: a.ApprovalId})
		case nodev1.AnswerPetitionRequest_VERDICT_AGAIN:
			if excused {
				return h.letPass(b, pass{excused: true})
			}
			read = true
			_ = h.door.newConnections.Wait(h.ctx)
		case nodev1.AnswerPetitionRequest_VERDICT_DENIED:
			h.noteDecision(b, a.Tier, a.Rule, a.ApprovalId)
			h.deny(netpolicy.Denied(a.Reason, a.Remedy))
			return false
		default:
			h.deny(unanswered)
			return false
		}
	}
}

func (h *hearing) decideUnder(b *bundle) policy.Decision {
	if len(b.stack) == 0 {
		return policy.Decision{}
	}
	return b.decide(h.actions()...)
}

func (h *hearing) seat() bool {
	if !h.seated {
		if h.seated = true; h.door.held.Add(1) > limits.HeldFlows {
			h.deny(tooManyHeld)
			return false
		}
	}
	return true
}

// beginHeld records that the flow waits, once.
func (h *hearing) beginHeld() bool {
	h.door.mu.Lock()
	first := h.record.Verdict != netrecord.Held && h.refusal == nil
	if first {
		h.record.Verdict = netrecord.Held
	}
	h.door.mu.Unlock()
	if first {
		return h.require(h.stands) && h.begin()
	}
	return h.why() == nil
}

func (h *hearing) letPass(b *bundle, p pass) bool {
	p.versions = b.versions
	h.passed.Store(&p)
	h.door.mu.Lock()
	if h.refusal == nil && h.record.Verdict == netrecord.Held {
		h.record.Verdict = ""
	}
	if p.excused && p.approvalID == "" && h.decision.Tier == policy.ApprovalRequired {
		h.record.Tier, h.record.PolicyRule = policy.Autonomous.String(), ""
	}
	h.record.ApprovalID, h.awaited = p.approvalID, ""
	h.door.mu.Unlock()
	// The condition outlives the hearing, which may have a body's start.
	if h.exhibit != nil {
		h.exhibit.details = nil
	}
	return h.require(h.stands)
}

// stands is the condition that cuts what a new policy blocks, or would have asked about.
func (h *hearing) stands(b *bundle) netpolicy.Verdict {
	p := h.passed.Load()
	if p != nil && slices.Equal(p.versions, b.versions) {
		return allowed
	}
	switch d := h.decideUnder(b); {
	case d.Tier == policy.Blocked:
		h.noteDecision(b, d.Tier.String(), d.Rule, "")
		return blockedBy(d.Ruling)
	case p == nil:
		select {
		case h.changed <- struct{}{}:
		default:
		}
	case d.Tier == policy.ApprovalRequired && p.approvalID == "" && !p.excused:
		h.noteDecision(b, d.Tier.String(), d.Rule, "")
		return netpolicy.Denied("policy "+d.Rule+" now asks for an approval", "Do the same again, and it will wait for one.")
	}
	return allowed
}

// ask returns a replica's final answer, or nil if there is none.
func (h *hearing) ask(b *bundle) *answer {
	if h.ctx.Err() != nil {
		h.deny(abandoned)
		return nil
	}
	message := &nodev1.Petition{Id: ids.New(), Unread: h.exhibit == nil}
	message.Actions, _ = json.Marshal(h.actions())
	if e := h.exhibit; e != nil {
		message.Digest, message.Summary, message.Details = e.digest, e.summary, e.details
	}
	h.door.mu.Lock()
	message.SandboxId = h.record.SandboxID
	h.door.mu.Unlock()
	answers := h.door.service.Petitions.file(message)
	defer h.door.service.Petitions.withdraw(message.Id)
	select {
	case a := <-answers:
		if a.Verdict == nodev1.AnswerPetitionRequest_VERDICT_PENDING {
			return h.awaitPerson(b, a, answers)
		}
		return a
	case <-time.After(answerPatience):
	case <-h.ctx.Done():
		h.deny(abandoned)
	}
	return nil
}

// awaitPerson waits for as long as the client does. An approval is taken by asking again, so one that comes after
// the client has left is there for its retry.
func (h *hearing) awaitPerson(b *bundle, pending *answer, answers <-chan *answer) *answer {
	h.noteDecision(b, pending.Tier, pending.Rule, pending.ApprovalId)
	if !h.seat() {
		return nil
	}
	h.door.mu.Lock()
	h.awaited = pending.ApprovalId
	h.door.mu.Unlock()
	look := time.NewTicker(lookForClient)
	defer look.Stop()
	for {
		var a *answer
		select {
		case a = <-answers:
		case <-h.changed:
			if now := h.door.await(h.ctx, 0); now != nil && !slices.Equal(now.versions, b.versions) {
				a = &answer{Verdict: nodev1.AnswerPetitionRequest_VERDICT_AGAIN}
			}
		case <-look.C:
		case <-h.ctx.Done():
		}
		if h.ctx.Err() != nil || h.gone() {
			h.deny(awaiting(pending.ApprovalId))
			return nil
		} else if a != nil {
			return a
		}
	}
}

func (f *flow) noteDecision(b *bundle, tier, rule, approvalID string) {
	if len(b.versions) == 0 {
		return
	}
	f.door.mu.Lock()
	defer f.door.mu.Unlock()
	if f.record.Policies, f.record.Tier, f.record.PolicyRule = b.versions, tier, rule; approvalID != "" {
		f.record.ApprovalID = approvalID
	}
}

// recordedRefs bounds those of a push in its record.
const recordedRefs = 128

// describe says what a policy sees of the flow. That is worked out only if it has a record.
func (f *flow) describe(actions func() []policy.Action) {
	f.door.mu.Lock()
	defer f.door.mu.Unlock()
	f.actions = actions
}

// recordable returns actions without a query or a secret.
func (b *bundle) recordable(actions []policy.Action) []policy.Action {
	clean := func(text string) string { return clip(b.redact(text)) }
	kept := make([]policy.Action, len(actions))
	for i, a := range actions {
		kept[i] = policy.Action{Name: a.Name, Attributes: make(map[string]any, len(a.Attributes))}
		for name, value := range a.Attributes {
			switch v := value.(type) {
			case string:
				value = clean(v)
			case []policy.Ref:
				refs := slices.Clone(v[:min(len(v), recordedRefs)])
				for i, ref := range refs {
					refs[i].Name, refs[i].Old, refs[i].New = clean(ref.Name), clean(ref.Old), clean(ref.New)
				}
				value = refs
			}
			if name != "query" {
				kept[i].Attributes[name] = value
			}
		}
	}
	return kept
}

func connecting(t netpolicy.Target) policy.Action {
	protocol := netrecord.TCP
	if t.UDP {
		protocol = netrecord.UDP
	}
	return policy.Action{Name: policy.EgressConnect, Attributes: map[string]any{"host": t.Host(), "port": t.Port, "protocol": protocol}}
}

func (f *flow) asConnection() []policy.Action { return []policy.Action{connecting(f.target)} }

// admit takes a connection through the policies.
func (f *flow) admit(gone func() bool) bool {
	h := &hearing{flow: f, actions: f.asConnection, gone: gone, show: func() *exhibit {
		protocol, port := fmt.Sprint(connecting(f.target).Attributes["protocol"]), fmt.Sprint(f.target.Port)
		e := newExhibit(f.bundle, policy.EgressConnect, fmt.Sprintf("%s to %s port %s", strings.ToUpper(protocol), f.bundle.redact(f.target.Host()), port))
		e.add("Protocol", protocol)
		e.add("Host", f.target.Host())
		e.add("Port", port)
		return e.seal()
	}}
	return h.hold()
}

// mayLookUp reports whether a name is one that the sandbox could send to without a person: its lookup tells a server as much.
// To say no costs only the early news that there is no such name.
func (b *bundle) mayLookUp(name string) bool {
	return len(b.stack) == 0 || slices.ContainsFunc([]uint16{443, 80}, func(port uint16) bool {
		return b.decide(connecting(netpolicy.Target{Name: name, Port: port})).Tier < policy.ApprovalRequired
	})
}
