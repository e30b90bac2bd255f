package faults

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/audit"
	hutch "hutch.dev/hutch/sdk/go"
)

// promises are what the chains must have, all together.
type promises struct {
	// requests has the path of each that was acknowledged, by its id.
	requests map[string]string
	// connections is how many have reached the witness.
	connections int
	// ended are sandboxes.
	ended []string
}

func (l *workload) promises() promises {
	p := promises{
		requests: map[string]string{}, connections: l.witness.connections(),
		ended: l.database.query("SELECT id FROM sandboxes WHERE ended_at IS NOT NULL AND end_reason <> 'start_failed'"),
	}
	for _, o := range l.orgs {
		for id, path := range o.acknowledged.Range {
			p.requests[id.(string)] = path.(string)
		}
	}
	return p
}

// exportChains also returns the key that signs them. These calls are on a healthy cluster, and have all the time they need.
func (l *workload) exportChains() (chains [][]byte, key string) {
	for _, o := range l.orgs {
		chains = append(chains, insist(l.extra, nil, "export a chain", func(context.Context) ([]byte, error) {
			var chain bytes.Buffer
			err := o.owner.ExportAudit(l.t.Context(), hutch.AuditFilter{}, "jsonl", &chain)
			return chain.Bytes(), err
		}))
	}
	return chains, insist(l.extra, nil, "get the audit key", func(context.Context) (string, error) { return l.orgs[0].owner.AuditKey(l.t.Context()) })
}

func (l *workload) reviewChains() {
	p := l.promises()
	// Nodes' records come in their own time.
	l.settle("records that are not in a chain", func() []string {
		recorded := Must(strconv.Atoi(l.database.query(`SELECT count(*)::text FROM audit_chain WHERE action = 'egress.connect' AND kind = 'intent'`)[0]))
		return p.lacksConnections(recorded)
	})
	chains, key := l.exportChains()
	for i, o := range l.orgs {
		l.report("the chain of "+o.id, verifyChain(chains[i], key, o.checkpoint))
		o.checkpoint = string(chains[i][bytes.LastIndexByte(bytes.TrimSpace(chains[i]), '\n')+1:])
	}
	l.report("the chains", p.broken(slices.Concat(chains...)))
}

// verifyChain holds it against an earlier checkpoint too, unless that is empty.
func verifyChain(chain []byte, key, checkpoint string) []string {
	verifier := audit.Verifier{Key: key}
	if checkpoint != "" {
		verifier.Kept = Must(audit.ParseCheckpoint([]byte(checkpoint)))
	}
	if report, err := verifier.Read(bytes.NewReader(chain)); err != nil {
		return []string{err.Error()}
	} else if report.Signed != report.Last {
		return []string{"its end is not signed"}
	}
	return nil
}

func (p promises) lacksConnections(recorded int) []string {
	if recorded < p.connections {
		return []string{fmt.Sprintf("%d connections have reached the outside, and %d are recorded", p.connections, recorded)}
	}
	return nil
}

// broken finds what is not recorded, or twice.
func (p promises) broken(lines []byte) (problems []string) {
	missing, counts, connections := maps.Clone(p.requests), map[string]int{}, 0
	for line := range bytes.Lines(lines) {
		var r audit.Record
		check(json.Unmarshal(line, &r))
		name := fmt.Sprintf("%s %s of request %s at %s, in %q of %s", r.Kind, r.Action, r.RequestID, r.At, r.SandboxID, r.OrgID)
		switch {
		case r.Kind == "checkpoint":
			continue
		case r.Action == "sandbox.created" || r.Action == "sandbox.terminated":
			name = r.Action + " " + r.SandboxID
		case r.Kind == "event":
			name += string(r.Details)
		case r.Kind == "intent":
			if delete(missing, r.RequestID); r.Action == "egress.connect" {
				connections++
			}
		}
		if counts[name]++; counts[name] == 2 {
			problems = append(problems, "recorded twice: "+name)
		}
	}
	for id, path := range missing {
		problems = append(problems, fmt.Sprintf("not recorded: request %s to %s", id, path))
	}
	for _, id := range p.ended {
		for _, event := range []string{"sandbox.created ", "sandbox.terminated "} {
			if counts[event+id] == 0 {
				problems = append(problems, "not recorded: "+event+id)
			}
		}
	}
	return append(problems, p.lacksConnections(connections)...)
}
