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
	fillRate = 4096 * limits.MiB
	// The warden looks again before the memory that is left could be filled, within these bounds.
	shortestNap, longestNap = 10 * time.Millisecond, 250 * time.Millisecond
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

// watch returns once the sandbox has had no commands for a while, so that an idle one costs nothing.
func (w *warden) watch() {
	for busy := time.Now(); time.Since(busy) < time.Second; {
		if w.countProcesses() > 0 {
			busy = time.Now()
		}
		left := int64(w.gauge.MemoryMiB)*limits.MiB - commandMemory()
		if left < 0 {
			w.killLargest()
		}
		time.Sleep(min(max(time.Duration(left/(fillRate/1000))*time.Millisecond, shortestNap), longestNap))
	}
}

// commandMemory returns the bytes that gVisor holds, without the agent's and those that map the host's files.
func commandMemory() int64 {
	// Unlike MemFree in /proc/meminfo, this is never stale.
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info)
	meminfo, _ := os.ReadFile("/proc/meminfo")
	_, mapped, _ := bytes.Cut(meminfo, []byte("\nMapped:"))
	return int64(info.Totalram-info.Freeram)*int64(info.Unit) - field(mapped, 0)*limits.KiB - resident("1")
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
	for deadline := time.Now().Add(longestNap); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if now := commandMemory(); now < int64(w.gauge.MemoryMiB)*limits.MiB || now > before+32*limits.MiB {
			return
		}
	}
}
