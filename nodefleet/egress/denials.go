package egress

import (
	"slices"
	"sync"
	"time"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/internal/netrecord"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// denials are a sandbox's latest, without repeats, for the results of its commands.
type denials struct {
	mu     sync.Mutex
	recent []denial
}

type denial struct {
	*hutchv1.Denial
	first, last time.Time
}

func denialOf(r netrecord.Record, verdict netpolicy.Verdict) *hutchv1.Denial {
	return &hutchv1.Denial{
		Protocol: r.Protocol, Host: r.Host, Port: int32(r.Port), Request: r.Request,
		Rule: clip(verdict.Rule), WouldAllow: clip(verdict.WouldAllow), Remediation: clip(verdict.Remedy),
	}
}

func (d *denials) add(r netrecord.Record, verdict netpolicy.Verdict) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	entry := denial{denialOf(r, verdict), now, now}
	d.recent = slices.DeleteFunc(d.recent, func(old denial) bool {
		same := old.Protocol == entry.Protocol && old.Host == entry.Host && old.Port == entry.Port && old.Request == entry.Request && old.Rule == entry.Rule
		if same {
			entry.first = old.first
		}
		return same
	})
	d.recent = append(d.recent[max(0, len(d.recent)-2*limits.Denials):], entry)
}

// Denials returns what the sandbox was last denied between two times.
func (d *Door) Denials(since, until time.Time) (found []*hutchv1.Denial) {
	d.mu.Lock()
	defer d.mu.Unlock()
	// A command that gives up may end before its flow has noticed.
	for f := range d.flows {
		if f.awaited != "" && f.refusal == nil && !f.record.StartedAt.Before(since) && !f.record.StartedAt.After(until) {
			found = append(found, denialOf(f.record, awaiting(f.awaited)))
		}
	}
	d.denials.mu.Lock()
	defer d.denials.mu.Unlock()
	for _, entry := range d.denials.recent {
		if !entry.last.Before(since) && !entry.first.After(until) {
			found = append(found, entry.Denial)
		}
	}
	return found[max(0, len(found)-limits.Denials):]
}
