package e2b

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// Programs take each event of output for whole prints, as Jupyter gathers them. A kernel's pipes give a print in pieces.
const (
	tick           = 50 * time.Millisecond
	gatherLines    = 100 * time.Millisecond
	gatherFragment = 500 * time.Millisecond
	gatherBytes    = 64 * limits.KiB
	keepaliveAfter = 5 * time.Second
)

// execution is the answer to a cell: a line of JSON for each event.
type execution struct {
	*call
	mu            sync.Mutex
	begun, failed bool
	gathered      []*printed
	sentAt        time.Time
	broken        error
}

// event's keys are the clients'.
type event map[string]any

// printed is what has come on one stream, and is not sent yet.
type printed struct {
	stream string
	text   []byte
	since  time.Time
}

func (x *execution) relay(e *hutchv1.CodeEvent, more controlplane.MoreForms) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	switch e := e.Event.(type) {
	case *hutchv1.CodeEvent_Started:
		x.begun = true
		x.w.Header().Set("Content-Type", "application/x-ndjson")
		x.write(event{"type": "keepalive"})
	case *hutchv1.CodeEvent_Stdout:
		x.gather("stdout", e.Stdout)
	case *hutchv1.CodeEvent_Stderr:
		x.gather("stderr", e.Stderr)
	case *hutchv1.CodeEvent_Result:
		x.send(resultEvent(e.Result, more))
	case *hutchv1.CodeEvent_Error:
		x.sendError(e.Error.Name, e.Error.Message, e.Error.Traceback)
	case *hutchv1.CodeEvent_End:
		x.end(e.End)
	}
	return x.broken
}

// end puts the note where a program will see it, as clients have no place for a status.
func (x *execution) end(end *hutchv1.CellEnd) {
	switch {
	case end.Status == "died" && !x.failed:
		x.sendError("UnexpectedEndOfExecution", cmp.Or(end.Note, "The kernel died."), "")
	case end.Status != "ok" && !x.failed:
		x.sendError("ExecutionAborted", cmp.Or(end.Note, "The cell was interrupted."), "")
	case end.Note != "":
		x.flush()
		x.gather("stderr", "hutch: "+end.Note+"\n")
	}
	if end.ExecutionCount > 0 {
		x.send(event{"type": "number_of_executions", "execution_count": end.ExecutionCount})
	}
	x.send(event{"type": "end_of_execution"})
}

// fail ends an answer that has begun. Only a cut connection makes a client ask whether the sandbox is gone.
func (x *execution) fail(r refusal) {
	if x.flush(); r.SandboxID != "" {
		panic(http.ErrAbortHandler)
	}
	x.sendError("UnexpectedEndOfExecution", r.Message, "")
}

func (x *execution) sendError(name, value, traceback string) {
	x.failed = true
	x.send(event{"type": "error", "name": name, "value": value, "traceback": traceback})
}

func (x *execution) gather(stream, text string) {
	i := slices.IndexFunc(x.gathered, func(p *printed) bool { return p.stream == stream })
	if i < 0 {
		i, x.gathered = len(x.gathered), append(x.gathered, &printed{stream: stream})
	}
	p := x.gathered[i]
	if len(p.text) == 0 {
		p.since = time.Now()
	}
	if p.text = append(p.text, text...); len(p.text) >= gatherBytes {
		x.release(p, cmp.Or(p.lines(), len(p.text)))
	}
}

// lines returns the length of its whole lines.
func (p *printed) lines() int { return bytes.LastIndexByte(p.text, '\n') + 1 }

func (x *execution) release(p *printed, length int) {
	if length > 0 {
		x.write(event{"type": p.stream, "text": string(p.text[:length]), "timestamp": p.since.UnixNano()})
		p.text, p.since = p.text[length:], time.Now()
	}
}

func (x *execution) flush() {
	for _, p := range x.gathered {
		x.release(p, len(p.text))
	}
	x.gathered = nil
}

func (x *execution) tick() {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, p := range x.gathered {
		if age := time.Since(p.since); age >= gatherFragment {
			x.release(p, len(p.text))
		} else if age >= gatherLines {
			x.release(p, p.lines())
		}
	}
	x.gathered = slices.DeleteFunc(x.gathered, func(p *printed) bool { return len(p.text) == 0 })
	if x.begun && time.Since(x.sentAt) >= keepaliveAfter {
		x.write(event{"type": "keepalive"})
	}
}

// send keeps an event in its place among the output.
func (x *execution) send(e event) {
	x.flush()
	x.write(e)
}

func (x *execution) write(e event) {
	line, err := json.Marshal(e)
	if err == nil {
		_, err = x.w.Write(append(asASCII(line), '\n'))
	}
	x.sentAt, x.broken = time.Now(), cmp.Or(x.broken, err, http.NewResponseController(x.w).Flush())
}

// asASCII escapes the rest of Unicode in JSON. Some clients break a character that two reads share, or take one for the end of a line.
func asASCII(document []byte) []byte {
	out := make([]byte, 0, len(document)+1)
	for _, r := range string(document) {
		if r < utf8.RuneSelf {
			out = append(out, byte(r))
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}

func resultEvent(r *hutchv1.CodeResult, more controlplane.MoreForms) event {
	e := event{}
	// JavaScript's client finds the other types beside the known ones, and Python's under "extra".
	var extra map[string]json.RawMessage
	_ = json.Unmarshal([]byte(more.Extra), &extra)
	for kind, value := range extra {
		if strings.Contains(kind, "/") {
			e[kind] = value
		}
	}
	for key, text := range map[string]string{"html": r.Html, "markdown": r.Markdown, "latex": r.Latex, "svg": r.Svg, "javascript": more.JavaScript} {
		if text != "" {
			e[key] = text
		}
	}
	for key, data := range map[string][]byte{"png": r.Png, "jpeg": r.Jpeg, "pdf": more.PDF} {
		if len(data) > 0 {
			e[key] = data
		}
	}
	for key, document := range map[string]string{"json": r.Json, "data": more.Columns, "chart": more.Chart, "extra": more.Extra} {
		if raw := json.RawMessage(document); json.Valid(raw) {
			e[key] = raw
		}
	}
	if r.Text != "" {
		e["text"] = unquoted(r.Text)
	}
	e["type"], e["is_main_result"] = "result", r.Main
	return e
}

// unquoted is a value's text as E2B gives it: a string has no quotes around it, and keeps its escapes.
func unquoted(text string) string {
	if last := len(text) - 1; last > 0 && text[0] == text[last] && (text[0] == '\'' || text[0] == '"') {
		return text[1:last]
	}
	return text
}
