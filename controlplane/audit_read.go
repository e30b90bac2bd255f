package controlplane

import (
	"bufio"
	"cmp"
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"hutch.dev/hutch/controlplane/trail"
	"hutch.dev/hutch/internal/audit"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

const auditPageToken = "1-%d-%d"

// SearchAudit returns a page of the org's records.
func (p *Plane) SearchAudit(ctx context.Context, who Actor, req *hutchv1.SearchAuditRequest) (*hutchv1.SearchAuditResponse, error) {
	var f trail.Filter
	var before *trail.Place
	a, size := p.readingTrail(who, "audit.search", req.Filter, &f), cmp.Or(req.PageSize, limits.DefaultPageSize)
	a.invalid = cmp.Or(a.invalid, checkRange("page_size", size, 1, limits.MaxPageSize))
	if req.PageToken != "" {
		var micros, seq int64
		if _, err := fmt.Sscanf(req.PageToken, auditPageToken, &micros, &seq); err != nil || micros < 0 || micros > endOfTime.UnixMicro() {
			a.invalid = cmp.Or(a.invalid, badPageToken())
		}
		before = &trail.Place{At: time.UnixMicro(micros), Seq: seq}
	}
	res := &hutchv1.SearchAuditResponse{}
	a.act = func(ctx context.Context, results details) error {
		ctx, cancel := context.WithTimeout(ctx, storePatience)
		defer cancel()
		if before == nil {
			p.catchUp(ctx, who.orgID)
		}
		page, next, err := p.trail.Search(ctx, who.orgID, f, RequestID(ctx), before, int(size))
		if err != nil {
			return err
		}
		for _, pair := range page {
			res.Entries = append(res.Entries, &hutchv1.AuditEntry{Record: string(pair.Record), Outcome: string(pair.Outcome)})
		}
		if results["found"] = len(page); next != nil {
			res.NextPageToken = fmt.Sprintf(auditPageToken, next.At.UnixMicro(), next.Seq)
		}
		res.Status, err = p.auditStatus(ctx, who.orgID)
		return err
	}
	return answer(res, p.perform(ctx, who, a))
}

// tailQuiet is how long a tail may send nothing, as proxies end streams that are silent.
const tailQuiet = 20 * time.Second

// TailAudit sends the org's records as they are sealed. However long it lasts it is one action, so it doesn't feed on itself.
func (p *Plane) TailAudit(ctx context.Context, who Actor, req *hutchv1.TailAuditRequest, send func(*hutchv1.TailAuditResponse) error) error {
	var f trail.Filter
	a := p.readingTrail(who, "audit.tail", req.Filter, &f)
	a.act = func(ctx context.Context, _ details) (err error) {
		if req.Filter == nil || req.Filter.After == nil {
			p.catchUp(ctx, who.orgID)
			if f.After, err = p.trail.Head(ctx, who.orgID); err != nil {
				return err
			}
		}
		for sent, records := (time.Time{}), []string(nil); ; {
			if len(records) > 0 || time.Since(sent) > tailQuiet {
				if err := send(&hutchv1.TailAuditResponse{Records: records, After: f.After}); err != nil {
					return err
				}
				sent = time.Now()
			}
			var more bool
			if records, f.After, more, err = p.trail.Next(ctx, who.orgID, f); err != nil {
				return err
			} else if more || len(records) > 0 {
				continue
			}
			select {
			case <-time.After(sealEvery):
			case <-ctx.Done():
				return ctx.Err()
			case <-p.running.Done():
				return fault.New(fault.Canceled, "the server is stopping").Remedy("Tail again, after record %d.", f.After)
			}
		}
	}
	return p.perform(ctx, who, a)
}

// AuditFormats are an export's, with their media types.
var AuditFormats = map[string]string{"jsonl": "application/jsonl", "csv": "text/csv; charset=utf-8"}

// ExportAudit writes the org's records, oldest first. Without a filter, that is the whole chain up to a new checkpoint.
func (p *Plane) ExportAudit(ctx context.Context, who Actor, filter *hutchv1.AuditFilter, format string, to io.Writer) error {
	var f trail.Filter
	a := p.readingTrail(who, "audit.export", filter, &f)
	if a.inputs["format"] = format; AuditFormats[format] == "" {
		a.invalid = cmp.Or[error](a.invalid, invalid("there is no format %.30q", format).Remedy("Use jsonl or csv."))
	}
	a.act = func(ctx context.Context, results details) error {
		out, count := bufio.NewWriterSize(to, 64*limits.KiB), 0
		table := csv.NewWriter(out) // It shares the buffer.
		if format == "csv" {
			_ = table.Write(audit.Columns)
		}
		p.outcomes.flush(ctx)
		err := p.trail.Export(ctx, who.orgID, f, func(line []byte) error {
			if count++; format == "csv" {
				var r audit.Record
				if json.Unmarshal(line, &r) != nil {
					r = audit.Record{Details: line}
				}
				return table.Write(r.Cells())
			}
			_, _ = out.Write(line)
			return out.WriteByte('\n')
		})
		if results["records"] = count; err != nil {
			return explainTrail(err)
		}
		return out.Flush()
	}
	return p.perform(ctx, who, a)
}
