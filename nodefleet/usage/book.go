// Package usage keeps what a node's sandboxes have used, until the control plane has it.
//
// A window is a stretch in which one sandbox ran without a break, within one hour of the clock. It only grows, and is
// always reported whole, so a report can be lost, repeated or overtaken: the greatest is the truth.
package usage

import (
	"container/list"
	"sync"
	"time"

	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/money"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// Reading is one look at a sandbox that runs.
type Reading struct {
	At time.Time
	// Box names the counter that CPU is of.
	Box string
	CPU time.Duration
	// Sent is the bytes since the last reading.
	Sent int64
}

// window is also a line of the log. Times are Unix milliseconds.
type window struct {
	Sandbox string        `json:"sandbox"`
	Start   int64         `json:"start"`
	End     int64         `json:"end"`
	CPU     time.Duration `json:"cpu_ns"`
	Sent    int64         `json:"sent"`
	// Box and BoxCPU are the last reading's. Box is empty once the window is closed.
	Box    string        `json:"box,omitempty"`
	BoxCPU time.Duration `json:"box_cpu_ns,omitempty"`

	// last has the monotonic clock's reading at End, unless an earlier process took that.
	last time.Time
	// change counts the book's, and queued is its place among the unreported.
	change int64
	queued *list.Element
}

// Book is one node's windows.
type Book struct {
	// id tells this process's changes from an earlier one's.
	id string

	mu sync.Mutex
	// open has each running sandbox's window.
	open map[string]*window
	// unreported are in the order of their last changes.
	unreported list.List
	changes    int64
	log        log
}

// Open takes over the book in a file. Windows that were open go on if their boxes do; Stop the others.
func Open(path string) (*Book, error) {
	b := &Book{id: ids.New(), open: map[string]*window{}, log: log{path: path}}
	windows, err := b.log.read()
	if err != nil {
		return nil, err
	}
	for _, w := range windows {
		if b.queue(w); w.Box != "" {
			b.open[w.Sandbox] = w
		}
	}
	return b, b.log.rewrite(b.all())
}

const (
	hour = int64(time.Hour / time.Millisecond)
	// drift is how far the clock may be set before a new window begins, at the new time.
	drift = 2000
)

// Note adds what a sandbox has used since its last reading. The first only begins a window.
func (b *Book) Note(sandbox string, r Reading) {
	b.mu.Lock()
	defer b.mu.Unlock()
	start := r.At.UnixMilli()
	if w := b.open[sandbox]; w != nil {
		if w.Box == r.Box {
			w = b.extend(w, r)
			if max(w.End-start, start-w.End) <= drift {
				return
			}
		}
		b.close(w)
	}
	b.open[sandbox] = &window{Sandbox: sandbox, Start: start, End: start, Box: r.Box, BoxCPU: r.CPU, last: r.At}
	b.log.append(b.open[sandbox])
}

// extend returns the window that r ends in. What was used across the turn of an hour is shared out by time.
func (b *Book) extend(w *window, r Reading) *window {
	if w.last.IsZero() {
		w.last = r.At.Add(-time.Duration(max(0, r.At.UnixMilli()-w.End)) * time.Millisecond)
	}
	passed, cpu, sent := max(0, r.At.Sub(w.last).Milliseconds()), max(0, r.CPU-w.BoxCPU), r.Sent
	last := w.last.Add(time.Duration(passed) * time.Millisecond)
	for {
		room := (w.Start/hour+1)*hour - w.End
		if passed <= room {
			w.End, w.CPU, w.Sent, w.BoxCPU, w.last = w.End+passed, w.CPU+cpu, w.Sent+sent, r.CPU, last
			b.changed(w)
			return w
		}
		ownCPU, ownSent := time.Duration(money.Share(int64(cpu), room, passed)), money.Share(sent, room, passed)
		w.End, w.CPU, w.Sent = w.End+room, w.CPU+ownCPU, w.Sent+ownSent
		passed, cpu, sent = passed-room, cpu-ownCPU, sent-ownSent
		next := &window{Sandbox: w.Sandbox, Start: w.End, End: w.End, Box: w.Box}
		b.close(w)
		w, b.open[w.Sandbox] = next, next
	}
}

// Stop ends a sandbox's window at its last reading.
func (b *Book) Stop(sandbox string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if w := b.open[sandbox]; w != nil {
		b.close(w)
	}
}

// StopAllBut is Stop for each sandbox that is not known to run.
func (b *Book) StopAllBut(runs func(sandbox string) bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for sandbox, w := range b.open {
		if !runs(sandbox) {
			b.close(w)
		}
	}
}

func (b *Book) close(w *window) {
	delete(b.open, w.Sandbox)
	w.Box, w.BoxCPU = "", 0
	b.changed(w)
}

// changed logs before anything is reported, or a restart would count bytes on from fewer than the control plane has.
func (b *Book) changed(w *window) {
	b.log.append(w)
	b.queue(w)
}

func (b *Book) queue(w *window) {
	b.changes++
	if w.change = b.changes; w.queued == nil {
		w.queued = b.unreported.PushBack(w)
	} else {
		b.unreported.MoveToBack(w.queued)
	}
}

// Report forgets what an earlier report had, now that it is stored, and returns the oldest changes that are left.
func (b *Book) Report(stored *nodev1.UsageMark) *nodev1.UsageReport {
	b.mu.Lock()
	defer b.mu.Unlock()
	report := &nodev1.UsageReport{Mark: &nodev1.UsageMark{Book: b.id}}
	for e := b.unreported.Front(); e != nil && len(report.Windows) < limits.UsageReport; {
		w := e.Value.(*window)
		if e = e.Next(); stored.GetBook() == b.id && w.change <= stored.Change {
			b.unreported.Remove(w.queued)
			w.queued = nil
			continue
		}
		report.Mark.Change = w.change
		report.Windows = append(report.Windows, &nodev1.UsageWindow{
			SandboxId: w.Sandbox, StartUnixMs: w.Start, RunningMs: w.End - w.Start, CpuMs: w.CPU.Milliseconds(), EgressBytes: w.Sent,
		})
	}
	return report
}

// Full reports whether the control plane has taken no report for so long that no more sandboxes should start.
func (b *Book) Full() bool { return b.Unreported() >= limits.UsageWindows }

// Unreported returns how many windows have changes that it has not taken.
func (b *Book) Unreported() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.unreported.Len()
}

// all returns the windows that a restart needs, with the open ones last.
func (b *Book) all() (windows []*window) {
	for e := b.unreported.Front(); e != nil; e = e.Next() {
		if w := e.Value.(*window); w.Box == "" {
			windows = append(windows, w)
		}
	}
	for _, w := range b.open {
		windows = append(windows, w)
	}
	return windows
}

// Sync makes what has been noted outlast the host's crash, as it already does the process's, and keeps the file small.
func (b *Book) Sync() error {
	b.mu.Lock()
	if b.log.broken || b.log.lines > 8*(b.unreported.Len()+len(b.open))+1024 {
		defer b.mu.Unlock()
		return b.log.rewrite(b.all())
	}
	sync := b.log.syncer()
	b.mu.Unlock()
	return sync()
}

// Close leaves windows open for the next process.
func (b *Book) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer func() { b.log.file.Close() }()
	return b.log.rewrite(b.all())
}
