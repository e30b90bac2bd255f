package audit

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
)

// The ways in which a chain can be broken.
const (
	Modified  = "modified"
	Missing   = "missing"
	Reordered = "reordered"
	Repeated  = "repeated"
	Truncated = "truncated"
	Rewritten = "rewritten"
	// Unproven means that it can't be held against the key or the checkpoint that was given.
	Unproven = "unproven"
)

// Break is the first thing that is wrong with a chain.
type Break struct {
	How string
	Seq int64
	// Text names both.
	Text string
}

func (b *Break) Error() string { return b.Text }

func broken(how string, seq int64, format string, args ...any) *Break {
	return &Break{how, seq, fmt.Sprintf(format, args...)}
}

// Report is what a chain that holds has proved.
type Report struct {
	OrgID       string
	First, Last int64
	Checkpoints int64
	// Signed is the last checkpoint. Anyone could have written the records after it.
	Signed int64
	Key    string
}

// Verifier checks one chain, a line at a time and in constant memory.
type Verifier struct {
	// Key has the public keys that are trusted, as ParseKey takes them. The last checkpoint must be by one of them, or by a successor.
	// Without it, checkpoints must only agree.
	Key string
	// Kept is a checkpoint that the chain must have. Its key counts as Key.
	Kept *Record
	// Partial accepts a chain that begins anywhere.
	Partial bool

	report Report
	lines  int64
	hash   string
	// oldest is where the newest checkpoint says that the chain begins.
	oldest int64
	broke  *Break
	// trusted grows with each handover. unvouched is about the first checkpoint since the last that is trusted.
	trusted   pins
	unvouched *Break
	// newest is the latest time that a record has.
	newest time.Time
}

// link is as much of a record as the chain needs.
type link struct {
	Version          int    `json:"v"`
	OrgID            string `json:"org"`
	Seq              int64
	Kind, Prev, Hash string
	At               time.Time
}

// Add takes the next line. It goes on after a break, as only the rest tells a missing record from one that has moved.
func (v *Verifier) Add(line []byte) {
	v.lines++
	if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF"))); len(line) == 0 {
		return
	}
	var l link
	intact := json.Unmarshal(line, &l) == nil && l.Seq > 0 && Intact(line)
	switch {
	case v.broke == nil:
		v.broke = v.follow(l, intact)
	case intact && l.Seq < v.report.First:
		v.broke, v.report.First = v.reordered(l.Seq), l.Seq
	case intact && v.broke.How == Missing && l.Seq == v.broke.Seq:
		v.broke = v.reordered(l.Seq)
	}
	if l.At.After(v.newest) {
		v.newest = l.At
	}
	if intact && l.Kind == Checkpoint {
		if b := v.checkpoint(line, l.Seq); v.broke == nil {
			v.broke = b
		}
	}
}

func (v *Verifier) reordered(seq int64) *Break {
	return broken(Reordered, seq, "record %d was reordered: it is on line %d, after later ones", seq, v.lines)
}

func (v *Verifier) follow(l link, intact bool) *Break {
	r := &v.report
	next := r.Last + 1
	if r.Last == 0 {
		if l.Seq <= 0 {
			return broken(Modified, 0, "line %d is not an audit record: it was modified, or this is not what `hutch audit export` wrote as JSONL", v.lines)
		}
		next, r.First, r.OrgID, v.hash = l.Seq, l.Seq, l.OrgID, l.Prev
		// A damaged line's own number may be what was changed.
		if l.Prev == Origin {
			next, r.First = 1, 1
		}
	}
	switch {
	case !intact:
		return broken(Modified, next, "record %d was modified: line %d does not have the hash that it states", next, v.lines)
	case l.Version != Version:
		return broken(Unproven, next, "record %d has version %d, and this Hutch reads %d", next, l.Version, Version)
	case l.OrgID != r.OrgID:
		return broken(Modified, next, "record %d was modified: line %d is of another org", next, v.lines)
	case l.Seq != next && l.Prev == v.hash:
		return broken(Modified, next, "record %d was modified: line %d gives it the number %d", next, v.lines, l.Seq)
	case l.Seq > next:
		return broken(Missing, next, "record %d is missing: line %d has record %d", next, v.lines, l.Seq)
	case l.Seq < r.First:
		r.First = l.Seq
		return v.reordered(l.Seq)
	case l.Seq < next:
		return broken(Repeated, l.Seq, "record %d is repeated on line %d", l.Seq, v.lines)
	case l.Seq == 1 && l.Prev != Origin:
		return broken(Modified, 1, "record 1 was modified: it does not begin a chain")
	case l.Prev != v.hash:
		return broken(Modified, r.Last, "record %d was modified and hashed anew: it is not the one that record %d follows", r.Last, l.Seq)
	case v.Kept != nil && l.Seq == v.Kept.Seq && l.Hash != v.Kept.Hash && l.OrgID == v.Kept.OrgID:
		return broken(Rewritten, l.Seq, "the chain was rewritten at or before record %d, which is not the checkpoint that was kept", l.Seq)
	}
	r.Last, v.hash = l.Seq, l.Hash
	return nil
}

func (v *Verifier) checkpoint(line []byte, seq int64) *Break {
	var record Record
	_ = json.Unmarshal(line, &record)
	s, ok := record.signed()
	r := &v.report
	if !ok {
		return broken(Rewritten, r.Signed+1, "the chain was modified and hashed anew between record %d and record %d, whose signature does not hold", r.Signed+1, seq)
	} else if r.Key != "" && s.Key != r.Key && !leadFrom(s.Handovers, r.Key) {
		return v.signedByAnother(seq, "signed by the key "+s.Key+", not "+r.Key)
	} else if b := v.vouch(s, seq); b != nil {
		return b
	}
	r.Key, r.Signed, v.oldest = s.Key, seq, max(v.oldest, s.First)
	r.Checkpoints++
	return nil
}

func (v *Verifier) signedByAnother(seq int64, objection string) *Break {
	return broken(Rewritten, v.report.Signed+1, "the chain was rewritten, or is another installation's: record %d is %s", seq, objection)
}

// vouch holds a checkpoint against the trusted keys. One by an earlier key has to wait for a trusted one, which signs all before it.
func (v *Verifier) vouch(s Signed, seq int64) *Break {
	if v.trusted == nil {
		var err error
		if v.Pinned() == "" {
			return nil
		} else if v.trusted, err = parsePins(v.Pinned()); err != nil {
			return broken(Unproven, seq, "%v", err)
		}
	}
	if objection := v.trusted.object(s.Key, s.Handovers, v.newest); objection == "" {
		v.unvouched, v.trusted = nil, v.trusted.with(s.Key)
	} else if v.unvouched == nil {
		v.unvouched = v.signedByAnother(seq, objection)
	}
	return nil
}

// Pinned returns the key that the caller vouches for, or "".
func (v *Verifier) Pinned() string {
	if v.Key == "" && v.Kept != nil {
		s, _ := v.Kept.signed()
		return s.Key
	}
	return v.Key
}

// Finish returns what the lines have proved, or a *Break.
func (v *Verifier) Finish() (Report, error) {
	if b := v.conclude(); b != nil {
		return Report{}, b
	}
	return v.report, nil
}

func (v *Verifier) conclude() *Break {
	r, oldest := v.report, max(v.oldest, 1)
	// Without a checkpoint that holds, a break is surer than a late beginning, which retention may explain.
	if !v.Partial && r.Last > 0 && r.First > oldest && (v.broke == nil || v.oldest > 0 && v.broke.How == Missing) {
		return broken(Missing, oldest, "record %d is missing: the first is record %d, and no checkpoint says that those before it were pruned", oldest, r.First)
	}
	switch kept := v.Kept; {
	case v.unvouched != nil && (v.broke == nil || v.unvouched.Seq <= v.broke.Seq):
		return v.unvouched
	case v.broke != nil:
		return v.broke
	case r.Last == 0:
		return broken(Missing, 1, "there are no records")
	case kept != nil && kept.OrgID != r.OrgID:
		return broken(Unproven, 0, "the checkpoint is of org %.40q, and the records are of org %.40q", kept.OrgID, r.OrgID)
	case kept != nil && kept.Seq > r.Last:
		return broken(Truncated, r.Last+1, "the chain was truncated: record %d is missing, and all up to the kept checkpoint, record %d", r.Last+1, kept.Seq)
	case kept != nil && kept.Seq < r.First:
		return broken(Unproven, kept.Seq, "the kept checkpoint, record %d, is older than the first record, %d, so they can't be compared: use a later one", kept.Seq, r.First)
	case v.Key != "" && r.Checkpoints == 0:
		return broken(Unproven, r.First, "no record is signed, so the key proves nothing")
	}
	return nil
}

// Read verifies an export.
func (v *Verifier) Read(export io.Reader) (Report, error) {
	lines := bufio.NewScanner(export)
	lines.Buffer(make([]byte, 64<<10), MaxLine)
	for lines.Scan() {
		v.Add(lines.Bytes())
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		v.Add([]byte("too long to be a record"))
	} else if err != nil {
		return Report{}, err
	}
	return v.Finish()
}
