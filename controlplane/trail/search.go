package trail

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"
	"slices"

	"hutch.dev/hutch/internal/audit"
)

// Pair is a record's line and, if that is an intent that has ended, its outcome's.
type Pair struct {
	Record, Outcome []byte
	// Place is that of the line which matched.
	Place
}

// Search returns a page of what matches, newest first from before, and the place where the next page begins, if there may be one.
// Unless the filter names a kind, it finds intents and events. The records of the request that asks are left out.
func (t *Trail) Search(ctx context.Context, orgID string, f Filter, asking string, before *Place, size int) (page []Pair, next *Place, err error) {
	q := f.query(orgID)
	if f.Kind == "" && f.Outcome == "" && f.Action != audit.CheckpointAction {
		q.and("kind IN ('intent', 'event')")
	}
	if asking != "" {
		q.and("request_id <> ?", asking)
	}
	if before != nil {
		q.and("(at, seq) < (?, ?)", before.At, before.Seq)
	}
	rows, more, err := t.fetch(ctx, q, "at DESC, seq DESC", size+1)
	if err != nil {
		return nil, nil, err
	} else if rows = rows[:min(len(rows), size)]; more {
		next = &rows[len(rows)-1].Place
	}
	calls, err := t.calls(ctx, orgID, rows)
	for _, r := range rows {
		pair := Pair{Record: r.line, Place: r.Place}
		if mate := mateOf(r, calls[r.call]); mate != nil && r.kind == audit.Intent {
			pair.Outcome = mate
		} else if mate != nil && f.Kind == "" {
			pair = Pair{mate, r.line, r.Place}
		}
		page = append(page, pair)
	}
	return page, next, err
}

// calls returns the intents and outcomes of the rows' requests, in the chain's order.
func (t *Trail) calls(ctx context.Context, orgID string, rows []row) (map[call][]row, error) {
	var requests []string
	for _, r := range rows {
		requests = append(requests, r.request)
	}
	calls := map[call][]row{}
	// The expressions keep the planner to the index of requests.
	for after, more, turns := int64(0), len(rows) > 0, 0; more && turns < 4; turns++ {
		q := (&query{sorts: true}).and("request_id = ANY (?) AND request_id <> '' AND org_id || '' = ? AND seq + 0 > ?", requests, orgID, after)
		var err error
		if rows, more, err = t.fetch(ctx, q, "seq + 0", 4*batchRecords); err != nil {
			return nil, err
		}
		for _, r := range rows {
			calls[r.call], after = append(calls[r.call], r), r.Seq
		}
	}
	return calls, nil
}

// mateOf pairs a call's intents with its outcomes in order. The last intent has the last outcome, as a verdict may be amended.
func mateOf(r row, call []row) []byte {
	var alike, others []row
	for _, c := range call {
		if c.kind == r.kind {
			alike = append(alike, c)
		} else {
			others = append(others, c)
		}
	}
	i := slices.IndexFunc(alike, func(c row) bool { return c.Seq == r.Seq })
	switch {
	case i < 0 || len(others) == 0 || r.kind == audit.Intent && i >= len(others):
		return nil
	case i >= len(others) || r.kind == audit.Intent && i == len(alike)-1:
		return others[len(others)-1].line
	}
	return others[i].line
}

// ErrPruned means that records were pruned while they were being exported.
var ErrPruned = errors.New("records were pruned meanwhile")

// Export passes on the lines that match, from the oldest that is kept up to a new checkpoint.
// A chain whose head was tampered with is passed on as it is.
func (t *Trail) Export(ctx context.Context, orgID string, f Filter, each func(line []byte) error) error {
	end, err := t.Checkpoint(ctx, orgID)
	var signed audit.Signed
	if errors.Is(err, ErrTampered) {
		end.Seq = math.MaxInt64
	} else if err != nil {
		return err
	} else if err := json.Unmarshal(end.Details, &signed); err != nil {
		return err
	}
	// What is being swept is left out, or the sweep could overtake the export and leave a gap that looks like tampering.
	f.After = max(f.After, signed.First-1)
	var failure error
	err = t.walk(ctx, orgID, f, end.Seq, func(r row) bool {
		failure = each(r.line)
		return failure == nil
	})
	if err = cmp.Or(failure, err); err != nil {
		return err
	}
	now, err := t.Status(ctx, orgID)
	if err == nil && !now.Tampered && signed.First > 0 && now.First > f.After+1 {
		return ErrPruned
	}
	return err
}
