package controlplane

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/audit"
	"hutch.dev/hutch/internal/limits"
)

func TestAReceiptSaysWhetherACommandRan(t *testing.T) {
	// Each word is a call about one process: its outcome or exit code, after "attach:" if it is not an exec.
	for calls, want := range map[string]string{
		"3": "exited 3", "ok": "started", "ok attach:4": "exited 4", "ok attach:permission_denied": "started", "policy_blocked": "refused",
		"approval_pending 0": "exited 0", "approval_pending approval_rejected": "refused", "canceled 0": "exited 0", "node_unavailable": "unknown",
		"canceled policy_blocked": "unknown", "ok policy_blocked": "started", "policy_blocked 0": "refused, exited 0", "0 0": "exited 0, exited 0",
	} {
		l := newLife(db.Sandbox{})
		for i, call := range strings.Fields(calls) {
			r := audit.Record{Seq: int64(i + 1), Kind: audit.Intent, Action: "process.exec", RequestID: fmt.Sprint(i), Details: []byte(`{"process": "p", "command": "c"}`)}
			outcome, attaches := strings.CutPrefix(call, "attach:")
			if attaches {
				r.Action = "process.attach"
			}
			l.add(&r)
			if r.Kind, r.Outcome, r.Details = audit.Outcome, outcome, nil; json.Valid([]byte(outcome)) {
				r.Outcome, r.Details = "ok", []byte(`{"exit_code": `+outcome+`}`)
			}
			l.add(&r)
		}
		var got []string
		for _, c := range l.finish().Commands {
			if got = append(got, c.Status); c.ExitCode != nil {
				got[len(got)-1] += fmt.Sprint(" ", *c.ExitCode)
			}
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s: got %q, want %q", calls, got, want)
		}
	}
}

func TestAReceiptSaysWhatItLacks(t *testing.T) {
	l := newLife(db.Sandbox{})
	for range limits.ReceiptItems + 1 {
		l.add(&audit.Record{Kind: audit.Intent, Action: "process.exec"})
	}
	l.add(&audit.Record{Kind: audit.Intent, Actor: audit.Actor{Kind: "sandbox"}, Details: []byte(`{"protocol": "tcp", "verdict": "held"}`)})
	r := l.finish()
	if gaps := strings.Join(r.Gaps, " "); len(r.Commands) != limits.ReceiptItems || !regexp.MustCompile("commands was cut.*pruned.*held").MatchString(gaps) {
		t.Errorf("%d commands, and the gaps %q", len(r.Commands), gaps)
	}
}
