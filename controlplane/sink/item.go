package sink

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"time"

	"hutch.dev/hutch/internal/audit"
	"hutch.dev/hutch/internal/ids"
)

// Entry is a record of the chain, and its line without the line's end.
type Entry struct {
	audit.Record
	Line []byte
}

// item is a record as one stream has it, or something that Hutch has to say about the sink.
type item struct {
	// stream may also be Notice or test.
	stream string
	id     string
	audit.Record
	// first is Seq, unless the item stands for several records.
	first int64
	// text is the record's line in the stream audit, and else a CloudEvent.
	text []byte
	// words are the whole story of a notice or a test.
	words string
	// encoded is what the kind's encode returned.
	encoded []byte
}

// cloudEvent is CloudEvents 1.0 in JSON.
type cloudEvent struct {
	SpecVersion string    `json:"specversion"`
	ID          string    `json:"id"`
	Source      string    `json:"source"`
	Type        string    `json:"type"`
	Subject     string    `json:"subject,omitempty"`
	Time        time.Time `json:"time"`
	ContentType string    `json:"datacontenttype"`
	// Sequence is the extension of that name, which is compared as text.
	Sequence   string `json:"sequence,omitempty"`
	ConsoleURL string `json:"consoleurl,omitempty"`
	Data       any    `json:"data"`
}

func (s *Sink) cloudEvent(id, name string, r audit.Record, link string, data any) []byte {
	e := cloudEvent{
		SpecVersion: "1.0", ID: id, Source: "/orgs/" + s.OrgID, Type: "dev.hutch." + name, Subject: r.SandboxID, Time: r.At.UTC(),
		ContentType: "application/json", ConsoleURL: link, Data: data,
	}
	if r.Seq > 0 {
		e.Sequence = sortable(r.Seq)
	}
	return marshal(e)
}

// sortable has as many digits as any sequence number.
func sortable(seq int64) string { return fmt.Sprintf("%019d", seq) }

// marshal leaves <, > and & as they are.
func marshal(value any) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

// notification returns the name of the one that a record is, or "".
func notification(r audit.Record) string {
	switch r.Action {
	case "approval.request", "approval.decide", "approval.expire":
		// Without an approval, it is only an attempt.
		if r.Kind == audit.Intent && r.ApprovalID != "" {
			return r.Action
		}
	case "suspension.begin", "suspension.end", "suspension.deletion_notice", "audit.retention_warning", "sandbox.deletion_notice",
		"sandbox.lost", "sandbox.checkpoint_failed", "node.lost":
		if r.Kind != audit.Outcome {
			return r.Action
		}
	}
	if r.Kind == audit.Intent && r.Tier == "notify" {
		return "policy.notify"
	}
	return ""
}

// Wants reports whether any of the sink's streams has the record.
func (s *Sink) Wants(r audit.Record) bool {
	return s.takes(Audit) || s.takes(Events) && r.Kind == audit.Event || s.takes(Notifications) && notification(r) != ""
}

// items returns a record's line, and one CloudEvent at most.
func (s *Sink) items(e Entry) (items []item) {
	base := item{id: fmt.Sprint(s.OrgID, "-", e.Seq), Record: e.Record, first: e.Seq}
	base.OrgID = s.OrgID // A damaged line has none, and is sent as it is.
	if s.takes(Audit) {
		base.stream, base.text = Audit, e.Line
		items = append(items, base)
	}
	name := e.Action
	if base.stream = Events; e.Kind != audit.Event || !s.takes(Events) {
		if base.stream, name = Notifications, notification(e.Record); name == "" || !s.takes(Notifications) {
			return items
		}
	}
	if !kinds[s.Kind].forPeople {
		base.text = s.cloudEvent(base.id, name, e.Record, s.link(e.Record), json.RawMessage(e.Line))
	}
	return append(items, base)
}

// link returns the console's page about a record.
func (s *Sink) link(r audit.Record) string {
	switch {
	case r.ApprovalID != "":
		return s.ConsoleURL + "/approvals/" + r.ApprovalID
	case r.SandboxID != "":
		return s.ConsoleURL + "/sandboxes/" + r.SandboxID
	}
	return s.ConsoleURL + "/audit"
}

// say returns an item of Hutch's own, about the records from first to last.
func (s *Sink) say(stream, name, id string, first, last int64, words string, data map[string]any) item {
	it := item{stream: stream, id: id, Record: audit.Record{Seq: last, At: time.Now(), Action: name}, first: first, words: words}
	data["sink"], data["message"] = s.Name, words
	it.text = s.cloudEvent(id, name, it.Record, s.ConsoleURL+"/sinks", data)
	return s.encoded(it)
}

func (s *Sink) encoded(it item) item {
	if encode := kinds[s.Kind].encode; encode != nil {
		it.encoded = encode(s, it)
	}
	return it
}

func (s *Sink) tooBig(e Entry) item {
	digest := sha256.Sum256(e.Line)
	return s.say(Notice, "sink.omitted", fmt.Sprint(s.OrgID, "-", e.Seq, "-omitted"), e.Seq, e.Seq,
		fmt.Sprintf("Record %d has %d bytes, too many for this sink. It is in the audit trail.", e.Seq, len(e.Line)),
		map[string]any{"seq": e.Seq, "action": e.Action, "bytes": len(e.Line), "sha256": hex.EncodeToString(digest[:])})
}

// Gap returns the batch that tells of records that were pruned before the sink got them.
func (s *Sink) Gap(first, last int64) Batch {
	it := s.say(Notice, "sink.gap", fmt.Sprint(s.OrgID, "-", first, "-", last, "-gap"), first, last,
		fmt.Sprintf("Records %d to %d had left the audit trail before they could be sent.", first, last), map[string]any{"first_seq": first, "last_seq": last})
	return Batch{Through: last, Messages: []Message{{[]item{it}}}}
}

// Test returns a message that is part of no stream.
func (s *Sink) Test() Message {
	return Message{[]item{s.say(test, "sink.test", "test-"+ids.New(), 0, 0, "This is a test of the sink "+s.Name+".", map[string]any{})}}
}
