package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/policy"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// cellStatuses are by the exit code of a cell's command.
var cellStatuses = map[int32]string{0: "ok", 1: "error", 124: "timed_out", 130: "interrupted", 137: "died"}

// RunCode runs a cell and passes its events to send.
func (p *Plane) RunCode(ctx context.Context, who Actor, req *hutchv1.RunCodeRequest, send func(*hutchv1.CodeEvent) error) error {
	return p.runCell(ctx, who, "run", req, func(event *hutchv1.CodeEvent, _ MoreForms) error { return send(event) })
}

// MoreForms are those of a result that the API's message has no field for.
type MoreForms struct {
	PDF        []byte
	JavaScript string
	// These are JSON, if the guest is honest: a DataFrame's values by column, what a figure plots, and the other MIME types.
	Columns, Chart, Extra string
}

// runWithMoreForms is an operation of its own, so that kernels which are too old for it say so.
const runWithMoreForms = "run with more forms"

// RunCodeWithMoreForms is RunCode for a caller who takes those, and no tables.
func (p *Plane) RunCodeWithMoreForms(ctx context.Context, who Actor, req *hutchv1.RunCodeRequest, send func(*hutchv1.CodeEvent, MoreForms) error) error {
	return p.runCell(ctx, who, runWithMoreForms, req, send)
}

func (p *Plane) runCell(ctx context.Context, who Actor, op string, req *hutchv1.RunCodeRequest, send func(*hutchv1.CodeEvent, MoreForms) error) error {
	language, badLanguage := parseLanguage(req.Language)
	asked := kernelRequest{
		Op: op, ID: cmp.Or(req.Id, ids.New()), Context: cmp.Or(req.ContextId, language, languages[0]), Language: language,
		Code: req.Code, Env: req.Env, Timeout: req.TimeoutSeconds, MaxOutput: cmp.Or(req.MaxOutputBytes, limits.DefaultOutput),
	}
	c := guestCall{request: asked.command(asked.ID), action: action{
		name: runCode, needs: ProcessExec, sandbox: req.SandboxId,
		inputs: details{"process": asked.ID, "command": req.Code, "language": cmp.Or(language, ownLanguage(asked.Context)), "context": asked.Context, "env": names(req.Env)},
		invalid: cmp.Or(
			badLanguage, checkContext("context_id", asked.Context), checkText("the cell's id", req.Id, limits.Name), checkText("code", req.Code, limits.Code),
			checkEnv(req.Env), checkRange("timeout_seconds", req.TimeoutSeconds, 0, limits.MaxTimeoutSeconds),
			checkRange("max_output_bytes", asked.MaxOutput, 1, limits.MaxOutput), checkRange("offset", req.Offset, 0, math.MaxInt64),
		),
	}}
	// Only the guest knows a context's language, and leaving that out must not get round a rule on it.
	if c.inputs["language"] == "" && req.Offset == 0 {
		for _, language := range languages {
			c.also = append(c.also, policy.Action{Name: runCode, Attributes: details{"language": language, "command": unrecorded(req.Code)}})
		}
	}
	// Its caller has seen it start, so this must start nothing, whatever the sandbox has forgotten.
	if req.Offset != 0 {
		c.name, c.inputs, c.invalid = "process.attach", details{"process": req.Id}, cmp.Or(c.invalid, checkRequired("id", req.Id, limits.Name))
		c.request = guestproto.Request{Op: guestproto.OpAttach, ProcessID: req.Id, StdoutOffset: req.Offset}
	}
	run := &cellRun{send: send, asked: asked, offset: req.Offset, started: req.Offset != 0}
	run.heard = run.hear
	c.Handlers, c.conclude = run.handlers(), run.conclude
	return p.callGuest(ctx, who, c)
}

// cellRun passes a cell's events on, in their order and within bounds.
type cellRun struct {
	kernelAnswer
	send  func(*hutchv1.CodeEvent, MoreForms) error
	asked kernelRequest

	offset  int64
	size    int
	started bool
	// end waits for the exit, which knows what the sandbox ran out of.
	end *hutchv1.CellEnd
}

func (r *cellRun) hear(kind string, value []byte, offset int64) error {
	event := &hutchv1.CodeEvent{}
	if kind != "event" {
		return nil
	} else if r.end != nil || (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(value, event) != nil {
		return errBadAnswer()
	}
	var further struct{ Result MoreForms }
	if r.asked.Op == runWithMoreForms && event.GetResult() != nil && json.Unmarshal(value, &further) != nil {
		return errBadAnswer()
	}
	more := further.Result
	r.size += cmp.Or(len(event.GetStdout())+len(event.GetStderr()), proto.Size(event))
	r.size += len(more.PDF) + len(more.JavaScript) + len(more.Columns) + len(more.Chart) + len(more.Extra)
	if r.size > limits.MaxOutput+limits.CellReserve {
		return errBadAnswer()
	}
	r.offset, event.Offset, r.end = offset, offset, event.GetEnd()
	if event.GetStarted() != nil {
		return r.start(offset)
	} else if event.Event == nil || r.end != nil {
		return nil
	} else if err := r.start(0); err != nil {
		return err
	}
	return r.send(event, more)
}

// start also stands in for a start that was missed.
func (r *cellRun) start(offset int64) error {
	if r.started {
		return nil
	}
	r.started = true
	return r.send(&hutchv1.CodeEvent{Offset: offset, Event: &hutchv1.CodeEvent_Started{Started: &hutchv1.CellStart{Id: r.asked.ID, ContextId: r.asked.Context}}}, MoreForms{})
}

func (r *cellRun) conclude(err error, results details) error {
	if err = cmp.Or(whenNoShell(err), r.refusal); err != nil {
		return err
	} else if r.exit == nil {
		return errBadAnswer()
	}
	end := r.end
	switch {
	case end != nil && !slices.Contains(slices.Collect(maps.Values(cellStatuses)), end.Status):
		return errBadAnswer()
	case end != nil:
	case r.exit.Signal != "" && (r.started || r.exit.Limit == nil): // The supervisor interrupts a cell whose client has gone.
		end = &hutchv1.CellEnd{Status: "interrupted"}
		if r.exit.Signal != "SIGINT" {
			end.Note = fmt.Sprintf("The cell's command was ended by %.20s.", readable(r.exit.Signal))
		}
	case r.started || r.missed > 0:
		end = &hutchv1.CellEnd{Status: cmp.Or(cellStatuses[r.exit.Code], "died")}
		end.StateLost = end.Status == "died"
	default:
		return r.silence()
	}
	notes := []string{end.Note}
	if limit := r.exit.Limit; limit != nil && end.Status != "ok" {
		notes = append(notes, fmt.Sprintf("A limit was reached: %s. %s", strings.TrimSuffix(readable(limit.Message), "."), readable(limit.Remediation)))
	}
	if end.DroppedBytes = max(0, end.DroppedBytes+r.missed); r.missed > 0 {
		notes = append(notes, fmt.Sprintf("About %d bytes of output were no longer kept when this call asked for them.", r.missed))
	}
	end.Note = visible(fmt.Sprintf("%.2000s", strings.TrimSpace(strings.Join(notes, " "))))
	results["exit_code"], results["status"] = r.exit.Code, end.Status
	if err := r.start(0); err != nil {
		return err
	}
	return r.send(&hutchv1.CodeEvent{Offset: r.offset, Event: &hutchv1.CodeEvent_End{End: end}}, MoreForms{})
}
