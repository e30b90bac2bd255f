package sentry

import (
	"bytes"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/nodefleet/guest/gauge"
)

const (
	// fillRate is more bytes than one CPU can touch under gVisor in a second.
	fillRate                = 4096 * limits.MiB
	shortestNap, longestNap = 10 * time.Millisecond, 500 * time.Millisecond
	// nearlyFull allows for the processes that exit because a fork was refused.
	nearlyFull = limits.Processes - 4
)

// warden does two things that gVisor doesn't: it kills the largest process when memory runs out, and it notices
// when processes do. Without it the host would pick a victim, which could be the whole sandbox.
type warden struct {
	gauge *gauge.Gauge
	wake  chan struct{}

	mu           sync.Mutex
	kills, fills int64
	full         bool
}

func newWarden(g *gauge.Gauge) *warden {
	w := &warden{gauge: g, wake: make(chan struct{}, 1)}
	go func() {
		for range w.wake {
			w.watch()
		}
	}()
	return w
}

// events is called before each command starts, and so also wakes the warden.
func (w *warden) events() (oomKills, refusedForks int64) {
	select {
	case w.wake <- struct{}{}:
	default:
	}
	w.countProcesses()
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.kills, w.fills
}

func (w *warden) countProcesses() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	n := w.gauge.Processes()
	if n >= nearlyFull && !w.full {
		w.fills++
	}
	w.full = n >= nearlyFull
	return n
}

// watch looks again before the memory that is left could be filled. As each look costs the host CPU, it looks less
// often the longer nothing has changed, and returns once there have been no commands for a while.
func (w *warden) watch() {
	changed, due, last := time.Now(), time.Now().Add(shortestNap), int64(0)
	// Not at once, which would hold up the command that is starting.
	nap := time.NewTimer(shortestNap)
	defer nap.Stop()
	for {
		select {
		case <-nap.C:
		case <-w.wake:
			if changed = time.Now(); time.Until(due) > shortestNap {
				due = changed.Add(shortestNap)
				nap.Reset(shortestNap)
			}
			continue
		}
		if w.countProcesses() == 0 && time.Since(changed) > time.Second {
			return
		}
		used := allMemory()
		// Its own looks move that a little.
		if max(used-last, last-used) > limits.MiB {
			changed, last = time.Now(), used
		}
		if used > w.limit() {
			if used = commandMemory(); used > w.limit() {
				w.killLargest()
			}
		}
		untilFull := time.Duration((w.limit()-used)/(fillRate/1000)) * time.Millisecond
		pause := min(max(untilFull, time.Since(changed)/8, shortestNap), longestNap)
		due = time.Now().Add(pause)
		nap.Reset(pause)
	}
}

func (w *warden) limit() int64 { return int64(w.gauge.MemoryMiB) * limits.MiB }

// allMemory returns the bytes that gVisor holds. Unlike MemFree in /proc/meminfo, this is cheap and never stale.
func allMemory() int64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info)
	return int64(info.Totalram-info.Freeram) * int64(info.Unit)
}

// commandMemory is allMemory without the agent's, and what only maps the host's files.
func commandMemory() int64 {
	meminfo, _ := os.ReadFile("/proc/meminfo")
	_, mapped, _ := bytes.Cut(meminfo, []byte("\nMapped:"))
	return allMemory() - field(mapped, 0)*limits.KiB - resident("1")
}

func resident(pid string) int64 {
	statm, _ := os.ReadFile("/proc/" + pid + "/statm")
	return field(statm, 1) * int64(os.Getpagesize())
}

func field(text []byte, i int) int64 {
	fields := bytes.Fields(text)
	if i >= len(fields) {
		return 0
	}
	n, _ := strconv.ParseInt(string(fields[i]), 10, 64)
	return n
}

func (w *warden) killLargest() {
	victim, most := 0, int64(0)
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, _ := strconv.Atoi(entry.Name()); pid > 1 {
			if size := resident(entry.Name()); size > most {
				victim, most = pid, size
			}
		}
	}
	if victim == 0 {
		return
	}
	// First, so that the command that this ends is told why.
	w.mu.Lock()
	w.kills++
	w.mu.Unlock()
	before := commandMemory()
	_ = unix.Kill(victim, unix.SIGKILL)
	// gVisor frees memory in the background, and a second victim may not be needed.
	for deadline := time.Now().Add(100 * time.Millisecond); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if now := commandMemory(); now < w.limit() || now > before+32*limits.MiB {
			return
		}
	}
}
