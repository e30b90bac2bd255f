package process

import (
	"bytes"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/nodefleet/guest/spawn"
)

// killPatience bounds a kill whose victims are stuck in the kernel. They die when they come out.
const killPatience = 10 * time.Second

// signal sends sig to the command's process group.
func (c *command) signal(sig unix.Signal) {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	// Once the command is reaped, its pid may be another's.
	if pid := int(c.pid.Load()); pid > 0 && c.status == nil {
		_ = unix.Kill(-pid, sig)
	}
}

// kill ends the command and every process that descends from it, and waits for that.
func (c *command) kill(timeout bool) {
	c.awaitFork()
	c.table.mu.Lock()
	if timeout && c.status != nil {
		c.table.mu.Unlock()
		return
	}
	c.timedOut = c.timedOut || timeout
	c.killers++
	leader := 0
	if c.status == nil {
		leader = int(c.pid.Load())
	}
	c.table.mu.Unlock()

	killTree(c.mark, leader)

	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	c.killers--
	c.settle()
}

// awaitFork doesn't wait for the exec, which a stopped child may never reach.
func (c *command) awaitFork() {
	for c.pid.Load() == 0 {
		select {
		case <-c.launched:
			return
		case <-time.After(time.Millisecond):
		}
	}
}

// killTree stops the whole tree before it kills any of it: a fork bomb would fill each place that a death freed,
// and a child whose parent has died can no longer be traced to it.
func killTree(mark uint64, leader int) {
	// Before the search, which a fork bomb makes slow.
	if leader > 0 {
		_ = unix.Kill(-leader, unix.SIGSTOP)
	}
	seen := map[task]bool{}
	for deadline := time.Now().Add(killPatience); time.Now().Before(deadline); {
		tree := findTree(mark, leader, seen)
		if len(tree) == 0 {
			return
		}
		sig := unix.SIGKILL
		for _, p := range tree {
			// A tree that keeps waking itself is killed as it is.
			if !seen[p.task] && time.Until(deadline) > killPatience/2 {
				sig = unix.SIGSTOP
			}
			seen[p.task] = true
		}
		// A signal to a group also reaches a child that is being forked. Groups don't span sessions,
		// and each command has its own.
		groups := map[int]bool{}
		for _, p := range tree {
			if p.group > 1 && !groups[p.group] {
				groups[p.group] = true
				_ = unix.Kill(-p.group, sig)
			}
			_ = unix.Kill(p.pid, sig)
		}
		if sig == unix.SIGKILL {
			leader = 0
			time.Sleep(time.Millisecond)
		}
	}
}

// task tells a process from a later one with its pid.
type task struct {
	pid     int
	started string
}

type procStat struct {
	task
	parent, group, session int
}

// findTree returns the living processes that carry the mark, are in the leader's session or are known,
// and their descendants.
func findTree(mark uint64, leader int, known map[task]bool) []procStat {
	var tree []procStat
	children := map[int][]procStat{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		p, alive := readStat(entry.Name())
		if !alive || p.pid == 1 {
			continue
		}
		var limit unix.Rlimit
		marked := unix.Prlimit(p.pid, spawn.MarkLimit, nil, &limit) == nil && limit.Max == mark
		if marked || known[p.task] || leader > 0 && (p.session == leader || p.pid == leader) {
			tree = append(tree, p)
		} else {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[tree[i].pid]...)
	}
	return tree
}

// readStat reads /proc/PID/stat, as proc_pid_stat(5) describes it.
func readStat(name string) (p procStat, alive bool) {
	pid, err := strconv.Atoi(name)
	if err != nil {
		return p, false
	}
	data, _ := os.ReadFile("/proc/" + name + "/stat")
	// The fields after the command's name, which may hold anything.
	fields := bytes.Fields(data[bytes.LastIndexByte(data, ')')+1:])
	if len(fields) < 20 {
		return p, false
	}
	number := func(i int) int {
		n, _ := strconv.Atoi(string(fields[i]))
		return n
	}
	// A process whose first thread has exited looks like a zombie, though the others run.
	zombie := fields[0][0] == 'Z' && number(17) <= 1
	return procStat{task{pid, string(fields[19])}, number(1), number(2), number(3)}, !zombie
}
