package controlplane

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

const (
	// logEvery is how soon a line is stored, and how soon a follower looks for it.
	logEvery = 250 * time.Millisecond
	// attendEvery is how late a silent build learns that it was canceled.
	attendEvery = time.Second
)

// buildLog gathers what a build prints, until that is masked and stored.
type buildLog struct {
	mu sync.Mutex
	// fresh is not masked yet. Once limits.BuildLog of the total has gone there, the rest goes to tail.
	fresh, tail []byte
	total       int
	midLine     bool

	// These are the storer's alone: what is masked, its offset in bytes and in lines, and when the database last answered.
	unstored []byte
	offset   int64
	line     int32
	attended time.Time
}

func (l *buildLog) add(event *hutchv1.BuildEvent) {
	l.mu.Lock()
	defer l.mu.Unlock()
	text := event.GetOutput()
	if step := event.GetStep(); step != nil {
		if l.midLine {
			text = []byte("\n")
		}
		if text = fmt.Appendf(text, "[line %d] %s", step.Line, step.Instruction); step.Cached {
			text = append(text, " (cached)"...)
		}
		text = append(text, '\n')
	}
	if len(text) == 0 {
		return
	}
	room := min(len(text), max(0, limits.BuildLog-l.total))
	l.fresh, l.tail = append(l.fresh, text[:room]...), append(l.tail, text[room:]...)
	l.tail, l.total, l.midLine = l.tail[max(0, len(l.tail)-limits.BuildLogTail):], l.total+len(text), text[len(text)-1] != '\n'
}

// take returns whole lines, as a secret that was cut in two would escape the mask. At the end it returns the rest.
func (l *buildLog) take(end bool) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	whole := bytes.LastIndexAny(l.fresh, "\r\n") + 1
	text, rest := string(l.fresh[:whole]), l.fresh[whole:]
	l.fresh = rest
	switch lost := l.total - limits.BuildLog - len(l.tail); {
	case !end:
		return text
	case lost <= 0:
		return text + string(rest) + string(l.tail)
	default:
		_, tail, _ := bytes.Cut(l.tail, []byte("\n"))
		return fmt.Sprintf("%s[The log is too long to keep. %d bytes are left out here.]\n%s", text, lost+len(rest)+len(l.tail)-len(tail), tail)
	}
}

// masked returns text without the org's secrets.
func (b *build) masked(ctx context.Context, text string) string {
	if text == "" {
		return ""
	}
	org, err := b.orgPolicy(ctx, b.who.orgID, latest)
	if err == nil {
		if masker, err := b.masker(ctx, org); err == nil {
			return masker.Mask(text)
		}
	}
	return "[withheld, as the org's secrets could not be masked]\n"
}

// storeLog also says that the build goes on, and returns its state. What it fails to store goes with the next call.
func (b *build) storeLog(ctx context.Context, end bool) (state string, err error) {
	ctx, cancel := detached(ctx)
	defer cancel()
	l := &b.log
	if l.unstored = append(l.unstored, b.masked(ctx, l.take(end))...); len(l.unstored) == 0 && time.Since(l.attended) < attendEvery {
		return buildBuilding, nil
	}
	state, err = b.queries.AttendBuild(ctx, db.AttendBuildParams{OrgID: b.who.orgID, ID: b.row.ID, Start: l.offset, Line: l.line, Data: append([]byte{}, l.unstored...)})
	if err == nil {
		l.line += int32(len(linesOf(l.unstored)))
		l.unstored, l.offset, l.attended = nil, l.offset+int64(len(l.unstored)), time.Now()
	}
	return state, err
}
