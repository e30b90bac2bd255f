package controlplane

import (
	"cmp"
	"encoding/json"
	"slices"

	"hutch.dev/hutch/internal/audit"
	"hutch.dev/hutch/internal/fault"
)

// refusals are the errors with which a command surely did not run.
var refusals = []fault.Code{
	fault.PermissionDenied, fault.InvalidArgument, fault.LimitExceeded, fault.SandboxNotFound, fault.SecretForbidden, fault.ProcessConflict,
	fault.PolicyBlocked, fault.ApprovalPending, fault.ApprovalRejected, fault.ApprovalTimedOut, fault.CommandNotFound, fault.CommandNotRun, fault.UserNotFound,
}

type commandDetails struct {
	Process, Command, User string
	Clipped                bool
	ExitCode               *int `json:"exit_code"`
}

func (l *life) addCommand(r *audit.Record) {
	var d commandDetails
	if _ = json.Unmarshal(r.Details, &d); r.Kind == audit.Intent {
		l.beginCommand(r, d)
		return
	}
	c := l.calls[r.RequestID]
	switch delete(l.calls, r.RequestID); {
	case c == nil:
	case r.Outcome == "ok" && d.ExitCode != nil:
		c.Status, c.ExitCode, c.Error = audit.Exited, d.ExitCode, ""
	// An outcome may be recorded after the intent of its repeat.
	case r.Outcome == "ok" && c.Status != audit.Exited:
		c.Status, c.Error = audit.Started, ""
	case c.Status != audit.Unknown:
	// The refusal of a repeat doesn't undo a call that broke off.
	case slices.Contains(refusals, fault.Code(r.Outcome)) && c.Error == "":
		c.Status, c.Error = audit.Refused, r.Outcome
	default:
		c.Error = r.Outcome
	}
}

func (l *life) beginCommand(r *audit.Record, d commandDetails) {
	var c *audit.Command
	if same := l.processes[d.Process]; len(same) > 0 {
		c = same[len(same)-1]
	}
	// A caller repeats a command's id once it is approved, or to take up its stream again, and it runs only once.
	repeats := c != nil && c.Command == d.Command && c.User == d.User && c.Status != audit.Exited && (c.Status != audit.Refused || c.Error == string(fault.ApprovalPending))
	if !repeats {
		if !l.room("commands", len(l.Commands), d.Command+d.User) {
			return
		}
		c = &audit.Command{Record: r.Seq, At: r.At, Action: r.Action, Actor: r.Actor.String(), Command: d.Command, Clipped: d.Clipped, User: d.User, Status: audit.Unknown}
		if l.Commands = append(l.Commands, c); d.Process != "" {
			l.processes[d.Process] = append(l.processes[d.Process], c)
		}
	}
	if d.Clipped {
		l.gap("Some commands were too long to be recorded whole. Each is marked as clipped.")
	}
	l.calls[r.RequestID], c.Rule, c.Approval = c, cmp.Or(r.Rule, c.Rule), cmp.Or(r.ApprovalID, c.Approval)
	if c.Status == audit.Refused {
		c.Status, c.Error = audit.Unknown, ""
	}
}

// attach is a call that follows a command by its id.
type attach struct {
	record   int64
	process  string
	exitCode *int
}

func (l *life) addAttach(r *audit.Record) {
	var d commandDetails
	if _ = json.Unmarshal(r.Details, &d); r.Kind == audit.Intent {
		l.attaches[r.RequestID] = attach{record: r.Seq, process: d.Process}
	} else if a, ok := l.attaches[r.RequestID]; ok && r.Outcome == "ok" && d.ExitCode != nil {
		a.exitCode = d.ExitCode
		l.exits = append(l.exits, a)
	}
}

// placeExits comes last, when it is known which of the commands that had an id were refused.
func (l *life) placeExits() {
	for _, a := range l.exits {
		for _, c := range slices.Backward(l.processes[a.process]) {
			if c.Record < a.record && c.Status != audit.Refused {
				c.Status, c.ExitCode, c.Error = audit.Exited, a.exitCode, ""
				break
			}
		}
	}
}
