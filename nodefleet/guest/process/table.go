// Package process runs a sandbox's commands, and keeps their output until it has been read.
//
// One mutex, Table.mu, guards the table and every command in it. Nothing waits for the workload or
// for a caller under it.
package process

import (
	"hash/maphash"
	"maps"
	"os"
	"os/signal"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/nodefleet/guest/account"
	"hutch.dev/hutch/nodefleet/guest/gauge"
	"hutch.dev/hutch/nodefleet/guest/spawn"
)

// Config says where and how commands run.
type Config struct {
	Image guestproto.Image
	Users *account.Book
	Gauge *gauge.Gauge
	CPUs  unix.CPUSet
	// Volumes are mounted by the time the agent is made.
	Volumes []guestproto.Mount
	// Commands start in Work, or in Rescue while Work has no processes left.
	Work, Rescue spawn.Cgroup
	// OwnOOMKiller means that the agent chooses what dies when memory runs out, and not the kernel.
	OwnOOMKiller bool
}

// Table holds the commands that are running or ended lately.
type Table struct {
	Config
	seed maphash.Seed
	// null is kept open, as root can remove /dev/null on some runtimes. Without it, commands fail to start.
	null int

	mu      sync.Mutex
	env     map[string]string
	byID    map[string]*command
	running []*command // Not yet reaped.
	started uint64
	// ended has the oldest first. Background commands are apart, so that a run of others doesn't push them out.
	ended map[bool][]*command
	// forgotten is the time, in Unix nanoseconds, after which every command that has been started is still known.
	forgotten int64
}

// NewTable returns an empty table, and reaps this process's children from now on.
func NewTable(config Config) *Table {
	t := &Table{
		Config: config, seed: maphash.MakeSeed(), forgotten: time.Now().UnixNano(),
		byID: map[string]*command{}, ended: map[bool][]*command{},
	}
	t.null, _ = unix.Open("/dev/null", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, unix.SIGCHLD)
	go func() {
		for range exits {
			for t.reapOne() {
			}
		}
	}()
	return t
}

// reapOne collects a command, or an orphan that has fallen to PID 1.
func (t *Table) reapOne() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	var status unix.WaitStatus
	pid, _ := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, nil)
	if pid <= 0 {
		return false
	}
	if i := slices.IndexFunc(t.running, func(c *command) bool { return int(c.pid.Load()) == pid }); i >= 0 {
		c := t.running[i]
		t.running = slices.Delete(t.running, i, i+1)
		c.reaped(status)
	}
	return true
}

// forget removes a command that is not running, so that its id can be used again.
func (t *Table) forget(c *command) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byID, c.info.ID)
	t.running = slices.DeleteFunc(t.running, func(other *command) bool { return other == c })
	c.status = new(unix.WaitStatus) // Its pid is no longer its own.
	if c.timeout != nil {
		c.timeout.Stop()
	}
}

// Restored notes that the table is a snapshot's, which lacks the commands since.
func (t *Table) Restored() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.forgotten = time.Now().UnixNano()
}

// SetEnv sets the variables that the sandbox was created with.
func (t *Table) SetEnv(env map[string]string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.env = env
}

func (t *Table) find(id string) (*command, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c := t.byID[id]; c != nil {
		return c, nil
	}
	return nil, fault.New(fault.ProcessNotFound, "the sandbox has no process %q", id)
}

func (t *Table) list(whole bool) []*guestproto.Process {
	t.mu.Lock()
	defer t.mu.Unlock()
	var all []*guestproto.Process
	for _, c := range slices.SortedFunc(maps.Values(t.byID), func(a, b *command) int { return int(a.mark - b.mark) }) {
		p := c.snapshot()
		if whole {
			p.Launch = c.given
		}
		all = append(all, p)
	}
	return all
}

// replayTime is how long a caller has to come back for the output of a foreground command.
const replayTime = time.Minute

// retire files a command that has ended, and forgets the oldest. The caller holds mu.
func (t *Table) retire(c *command) {
	ended := append(t.ended[c.background], c)
	if len(ended) > limits.EndedCommands {
		delete(t.byID, ended[0].info.ID)
		t.forgotten = max(t.forgotten, ended[0].info.StartedAt)
		ended = slices.Delete(ended, 0, 1)
	}
	t.ended[c.background] = ended
	if !c.background && c.size() > limits.KiB {
		time.AfterFunc(replayTime, func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			c.dropOutput()
		})
	}
}

// grant reports whether n more bytes of output may be kept, dropping that of ended commands to make room.
// The caller holds mu.
func (t *Table) grant(n int) bool {
	for _, c := range t.byID {
		n += c.size()
	}
	for _, c := range slices.Concat(t.ended[false], t.ended[true]) {
		if n <= limits.KeptOutput {
			break
		}
		n -= c.dropOutput()
	}
	return n <= limits.KeptOutput
}
