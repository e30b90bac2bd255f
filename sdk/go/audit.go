package hutch

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"iter"
	"net/url"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/internal/audit"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// AuditFilter chooses the records that match all of its fields that are set.
type AuditFilter struct {
	// Until is not included.
	Since, Until time.Time
	// Actor is a credential's or a sandbox's id, or "system". An email address also finds what that person's agents did.
	Actor string
	// Action is a name, or "category.*".
	Action                                   string
	Sandbox, Outcome, Kind, Request, Project string
	// After leaves out the records up to this one. A tail without it begins now.
	After *int64
}

func (f AuditFilter) message() *hutchv1.AuditFilter {
	m := &hutchv1.AuditFilter{
		Actor: f.Actor, Action: f.Action, Sandbox: f.Sandbox, Outcome: f.Outcome, Kind: f.Kind, Request: f.Request, Project: f.Project, After: f.After,
	}
	if !f.Since.IsZero() {
		m.Since = timestamppb.New(f.Since)
	}
	if !f.Until.IsZero() {
		m.Until = timestamppb.New(f.Until)
	}
	return m
}

// AuditRecord is a record of the org's chain.
type AuditRecord struct {
	audit.Record
	// Line is its exact encoding. If that is damaged, the rest is empty.
	Line string
}

func parseRecord(line string) *AuditRecord {
	if line == "" {
		return nil
	}
	r := &AuditRecord{Line: line}
	_ = json.Unmarshal([]byte(line), &r.Record)
	return r
}

// AuditEntry is an intent or an event.
type AuditEntry struct {
	*AuditRecord
	// Result is an intent's outcome, once it has one.
	Result *AuditRecord
}

// AuditStatus is the trail's extent and retention.
type AuditStatus = hutchv1.AuditStatus

// SearchAudit yields what matches, newest first. Like the other calls on the trail, it needs a personal token with audit.read.
func (c *Client) SearchAudit(ctx context.Context, f AuditFilter) iter.Seq2[*AuditEntry, error] {
	return pages(func(token string) (entries []*AuditEntry, _ string, _ error) {
		res, err := call(ctx, c.audit.SearchAudit, &hutchv1.SearchAuditRequest{Filter: f.message(), PageToken: token})
		for _, e := range res.GetEntries() {
			entries = append(entries, &AuditEntry{parseRecord(e.Record), parseRecord(e.Outcome)})
		}
		return entries, res.GetNextPageToken(), err
	})
}

// TailAudit yields records as they are sealed, until ctx ends or the stream breaks. The last one's Seq, as After, goes on from there.
func (c *Client) TailAudit(ctx context.Context, f AuditFilter) iter.Seq2[*AuditRecord, error] {
	return func(yield func(*AuditRecord, error) bool) {
		streaming, cancel := context.WithCancel(ctx)
		defer cancel()
		batches, err := call(streaming, c.audit.TailAudit, &hutchv1.TailAuditRequest{Filter: f.message()})
		if err != nil {
			yield(nil, err)
			return
		}
		defer batches.Close()
		defer cancel() // Or Close would read the stream to its end.
		for batches.Receive() {
			for _, line := range batches.Msg().Records {
				if !yield(parseRecord(line), nil) {
					return
				}
			}
		}
		if err := batches.Err(); err != nil {
			yield(nil, explain(ctx, err))
		}
	}
}

// ExportAudit streams records, oldest first, as "jsonl" or "csv". Without a filter, that is the whole chain up to a new checkpoint.
func (c *Client) ExportAudit(ctx context.Context, f AuditFilter, format string, to io.Writer) error {
	query := url.Values{
		"format": {format}, "actor": {f.Actor}, "action": {f.Action}, "sandbox": {f.Sandbox}, "outcome": {f.Outcome},
		"kind": {f.Kind}, "request": {f.Request}, "project": {f.Project},
	}
	for name, t := range map[string]time.Time{"since": f.Since, "until": f.Until} {
		if !t.IsZero() {
			query.Set(name, t.Format(time.RFC3339Nano))
		}
	}
	if f.After != nil {
		query.Set("after", strconv.FormatInt(*f.After, 10))
	}
	return c.receiveBody(ctx, "/v1/audit/export?"+query.Encode(), to)
}

// AuditStatus returns the trail's extent and retention, and any warning that records are about to go.
func (c *Client) AuditStatus(ctx context.Context) (*AuditStatus, error) {
	return call(ctx, c.audit.GetAuditStatus, &hutchv1.GetAuditStatusRequest{})
}

// SetAuditRetention says for how many days records are kept. It needs audit.manage.
func (c *Client) SetAuditRetention(ctx context.Context, days int32) (*AuditStatus, error) {
	return call(ctx, c.audit.SetAuditRetention, &hutchv1.SetAuditRetentionRequest{Days: days})
}

// AuditCheckpoint signs the chain as it is now. Kept elsewhere, its Line later shows whether the chain was truncated or rewritten.
func (c *Client) AuditCheckpoint(ctx context.Context) (*AuditRecord, error) {
	res, err := call(ctx, c.audit.GetAuditCheckpoint, &hutchv1.GetAuditCheckpointRequest{})
	return parseRecord(res.GetCheckpoint()), err
}

// AuditKey returns the installation's Ed25519 public key, in hex. Any credential may ask.
func (c *Client) AuditKey(ctx context.Context) (string, error) {
	res, err := call(ctx, c.audit.GetAuditKey, &hutchv1.GetAuditKeyRequest{})
	return res.GetKey(), err
}

// AuditKeys returns that key and the former ones, as one text for VerifyReceipt. With it, what was signed before a rotation verifies too.
func (c *Client) AuditKeys(ctx context.Context) (string, error) {
	res, err := call(ctx, c.audit.GetAuditKey, &hutchv1.GetAuditKeyRequest{})
	return cmp.Or(res.GetKeys(), res.GetKey()), err
}

// VerifyAudit has the server check its own chain, also against a checkpoint's line if that is not empty. It fails with audit_broken.
func (c *Client) VerifyAudit(ctx context.Context, checkpoint string) (*hutchv1.VerifyAuditResponse, error) {
	return call(ctx, c.audit.VerifyAudit, &hutchv1.VerifyAuditRequest{Checkpoint: checkpoint})
}

// Receipt is a signed statement of a sandbox's life.
type Receipt struct {
	*audit.Receipt
	// Text is what to keep, and what VerifyReceipt and `hutch audit verify` take.
	Text string
}

// Receipt returns the sandbox's, whether it has ended or not. It needs sandbox.read and process.read.
func (s *Sandbox) Receipt(ctx context.Context) (*Receipt, error) {
	res, err := call(ctx, s.client.audit.GetReceipt, &hutchv1.GetReceiptRequest{SandboxId: s.ID})
	if err != nil {
		return nil, err
	}
	return VerifyReceipt(res.Receipt, "")
}

// VerifyReceipt checks a receipt's signature, without any call. Only with a key, from AuditKey or AuditKeys, does that show who signed it.
func VerifyReceipt(text, key string) (*Receipt, error) {
	receipt, err := audit.VerifyReceipt([]byte(text), key)
	if err != nil {
		return nil, err
	}
	return &Receipt{receipt, text}, nil
}
