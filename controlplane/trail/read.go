package trail

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// Filter chooses records. Its zero value chooses all.
type Filter struct {
	Project, SandboxID, RequestID string
	// ActorID is a credential's, a sandbox's or "system". AccountID is that of the person behind the actor.
	ActorID, AccountID string
	// Action is a name, or "category.*".
	Action        string
	Kind, Outcome string
	// Since is inclusive, and Until is not.
	Since, Until time.Time
	// After leaves out the records up to this one.
	After int64
}

// query builds a statement that has only the conditions in use, so that the planner can choose the best index.
type query struct {
	where []string
	args  []any
	// sorts means that its index has no order.
	sorts bool
}

func (q *query) and(condition string, args ...any) *query {
	for _, arg := range args {
		q.args = append(q.args, arg)
		condition = strings.Replace(condition, "?", fmt.Sprint("$", len(q.args)), 1)
	}
	q.where = append(q.where, condition)
	return q
}

func (f Filter) query(orgID string) *query {
	q := (&query{sorts: f.RequestID != ""}).and("org_id = ?", orgID)
	action := [2]string{"action", f.Action}
	if category, ok := strings.CutSuffix(f.Action, ".*"); ok {
		action = [2]string{"split_part(action, '.', 1)", category}
	}
	// The expression keeps the planner to a narrower index.
	project := "project"
	if f.SandboxID != "" || f.RequestID != "" {
		project += " || ''"
	}
	for _, c := range [][2]string{
		{project, f.Project}, {"sandbox_id", f.SandboxID}, {"request_id", f.RequestID}, {"actor_id", f.ActorID}, {"account_id", f.AccountID},
		{"kind", f.Kind}, {"outcome", f.Outcome}, action,
	} {
		if c[1] != "" {
			q.and(c[0]+" = ?", c[1])
		}
	}
	if !f.Since.IsZero() {
		q.and("at >= ?", f.Since)
	}
	if !f.Until.IsZero() {
		q.and("at < ?", f.Until)
	}
	if f.After > 0 {
		q.and("seq > ?", f.After)
	}
	return q
}

// row is a record as it is stored, with its place in the indexes.
type row struct {
	Place
	call
	kind string
	line []byte
}

// call is what an intent and its outcome share.
type call struct{ request, action, sandbox string }

// Place is where a record is in the order of time, which is not quite that of the chain: a node's records arrive late.
type Place struct {
	At  time.Time
	Seq int64
}

// newEntry leaves the record empty but for its number if the line is damaged, which is for a verifier to report.
func newEntry(seq int64, line []byte) Entry {
	e := Entry{Line: line}
	_ = json.Unmarshal(line, &e.Record)
	e.Seq = seq
	return e
}

func entries(rows []row) []Entry {
	all := make([]Entry, len(rows))
	for i, r := range rows {
		all[i] = newEntry(r.Seq, r.line)
	}
	return all
}

// byIndex holds the planner to the indexes for one batch. Statistics lag behind a busy org, and would have it read or sort the whole chain.
const byIndex = `SELECT set_config('enable_sort', $1, true), set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true),
	set_config('max_parallel_workers_per_gather', '0', true), set_config('plan_cache_mode', 'force_custom_plan', true)`

// fetch returns up to limit rows, but fewer if they are large, and whether there may be more.
func (t *Trail) fetch(ctx context.Context, q *query, order string, limit int) (found []row, more bool, err error) {
	batch := &pgx.Batch{}
	batch.Queue(byIndex, strconv.FormatBool(q.sorts))
	batch.Queue(fmt.Sprintf("SELECT at, seq, request_id, action, sandbox_id, kind, line FROM audit_chain WHERE %s ORDER BY %s LIMIT %d",
		strings.Join(q.where, " AND "), order, limit), q.args...)
	results := t.pool.SendBatch(ctx, batch)
	defer results.Close()
	if _, err := results.Exec(); err != nil {
		return nil, false, err
	}
	rows, _ := results.Query()
	defer rows.Close()
	size := 0
	for size < batchBytes && rows.Next() {
		var r row
		if err := rows.Scan(&r.At, &r.Seq, &r.request, &r.action, &r.sandbox, &r.kind, &r.line); err != nil {
			return nil, false, err
		}
		found, size = append(found, r), size+len(r.line)
	}
	rows.Close()
	return found, len(found) == limit || size >= batchBytes, rows.Err()
}

// Read returns the records that follow after, in order, from the oldest that is kept if that one is pruned.
// It returns fewer than limit if they are large: only none means that there are no more.
func (t *Trail) Read(ctx context.Context, orgID string, after int64, limit int) ([]Entry, error) {
	rows, _, err := t.fetch(ctx, Filter{After: after}.query(orgID), "seq", limit)
	return entries(rows), err
}

// Next returns the lines that match among the next few records after f.After, the last record that it looked at, and whether there are more.
func (t *Trail) Next(ctx context.Context, orgID string, f Filter) (lines []string, through int64, more bool, err error) {
	var first, last int64
	err = t.pool.QueryRow(ctx, `SELECT coalesce(max(first_seq), 1), coalesce(max(seq), 0) FROM audit_heads WHERE org_id = $1`, orgID).Scan(&first, &last)
	if err != nil || last <= f.After {
		return nil, f.After, false, err
	}
	through = min(last, max(f.After, first-1)+batchRecords)
	rows, cut, err := t.fetch(ctx, f.query(orgID).and("seq <= ?", through), "seq", batchRecords)
	for _, r := range rows {
		if lines = append(lines, string(r.line)); cut {
			through = r.Seq
		}
	}
	return lines, through, through < last, err
}

// Scan yields the records that match and were sealed when it began, oldest first. It holds no connection while the caller works.
func (t *Trail) Scan(ctx context.Context, orgID string, f Filter) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		through, err := t.Head(ctx, orgID)
		if err == nil {
			err = t.walk(ctx, orgID, f, through, func(r row) bool { return yield(newEntry(r.Seq, r.line), nil) })
		}
		if err != nil {
			yield(Entry{}, err)
		}
	}
}

// walk goes in the chain's order, unless the filter has an index, which is in the order of time.
func (t *Trail) walk(ctx context.Context, orgID string, f Filter, through int64, each func(row) bool) error {
	byChain := f == Filter{Project: f.Project, Kind: f.Kind, After: f.After}
	var last Place
	for {
		q, order := f.query(orgID).and("seq <= ?", through), "at, seq"
		if byChain {
			q, order = q.and("seq > ?", last.Seq), "seq"
		} else if last.Seq > 0 {
			q.and("(at, seq) > (?, ?)", last.At, last.Seq)
		}
		rows, more, err := t.fetch(ctx, q, order, batchRecords)
		for _, r := range rows {
			if last = r.Place; !each(r) {
				return nil
			}
		}
		if err != nil || !more {
			return err
		}
	}
}
