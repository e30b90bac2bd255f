// Package cell is what a box has on its host, whatever its runtime: a cgroup, a range of uids, a network namespace
// with no link to anywhere, and one process whose end is the box's.
//
// All of it outlives the node, and is found again from the box's directory.
package cell

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/kernel/cgroup"
)

// Cell is one box's place on the host. With a Dial, it is a box.Box.
type Cell struct {
	Dir   string
	Group cgroup.Group
	parks bool

	mu sync.Mutex
	// leader is a pidfd, which unlike a pid can never come to mean another process. Nil if there is none.
	leader *os.File
	pid    int
}

// state is the file RUNTIME.json. It is written before anything is made.
type state struct {
	Version int          `json:"version"`
	Cgroup  cgroup.Group `json:"cgroup"`
}

const (
	stateVersion = 1
	// pidFile names the leader of a box that has finished starting.
	pidFile = "leader.v1.pid"
	// parksFile names it again if its agent has OpPark. An older Hutch that restarts the box leaves it stale.
	parksFile = "parks.v1.pid"
)

func statePath(dir, runtime string) string { return filepath.Join(dir, runtime+".json") }

// New journals a cell, and makes its cgroup. Whether or not that fails, the caller must stop the cell.
func New(cgroups cgroup.Driver, runtime string, spec box.Spec, limits cgroup.Limits) (*Cell, error) {
	c := &Cell{Dir: spec.Dir, Group: cgroups.Plan("hutch-" + spec.ID)}
	if spec.Confine != nil {
		if err := cgroups.PlanCpuset(c.Group); err != nil {
			return c, fmt.Errorf("cpuset: %w", err)
		}
	}
	journal, _ := json.Marshal(state{stateVersion, c.Group})
	if err := errors.Join(os.RemoveAll(filepath.Join(c.Dir, pidFile)), os.WriteFile(statePath(c.Dir, runtime), journal, 0o600)); err != nil {
		return c, err
	}
	if err := cgroups.Create(c.Group, limits); err != nil {
		return c, fmt.Errorf("cgroups: %w", err)
	} else if spec.Confine != nil {
		return c, spec.Confine(c.Group)
	}
	return c, nil
}

// Cpuset implements box.Confined.
func (c *Cell) Cpuset() box.Cpuset {
	if !c.Group.HasCpuset() {
		return nil
	}
	return c.Group
}

// Lead makes a process the leader. The cell takes pidfd over.
func (c *Cell) Lead(pid, pidfd int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leader, c.pid = Pollable(pidfd), pid
}

// Find makes the first living member that is the leader, if any.
func (c *Cell) Find(is func(pid int) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for pid, pidfd := range members(c.Group, is) {
		c.leader, c.pid = pidfd, pid
		return
	}
}

// PID returns the leader's pid, which means nothing unless the cell is alive afterwards.
func (c *Cell) PID() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pid
}

// Started records that the box is whole. Until then, Recorded takes it for dead.
func (c *Cell) Started() error {
	pid := []byte(strconv.Itoa(c.PID()))
	c.parks = true
	return errors.Join(os.WriteFile(filepath.Join(c.Dir, parksFile), pid, 0o600), os.WriteFile(filepath.Join(c.Dir, pidFile), pid, 0o600))
}

// CanSave is part of box.Saver.
func (c *Cell) CanSave() bool { return c.parks }

// Recorded recognises the leader that Started recorded in dir.
func Recorded(dir string) func(pid int) bool {
	recorded, _ := os.ReadFile(filepath.Join(dir, pidFile))
	return func(pid int) bool { return strconv.Itoa(pid) == string(recorded) }
}

// Adopt returns the cell that runtime has in dir, if its leader lives. Whatever else is there, it stops.
func Adopt(dir, runtime string, isLeader func(pid int) bool) (*Cell, error) {
	for _, owner := range box.Runtimes {
		c, err := read(dir, owner)
		if err != nil {
			return nil, err
		} else if c == nil {
			continue
		}
		if owner == runtime {
			if c.Find(isLeader); c.Alive() {
				parks, _ := os.ReadFile(filepath.Join(dir, parksFile))
				c.parks = string(parks) == strconv.Itoa(c.pid)
				return c, nil
			}
		}
		if err := c.Stop(); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func read(dir, runtime string) (*Cell, error) {
	data, err := os.ReadFile(statePath(dir, runtime))
	var s state
	if errors.Is(err, fs.ErrNotExist) || err == nil && json.Unmarshal(data, &s) != nil {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if s.Version != stateVersion {
		return nil, fmt.Errorf("%s has version %d, and this Hutch reads %d", statePath(dir, runtime), s.Version, stateVersion)
	}
	return &Cell{Dir: dir, Group: s.Cgroup}, nil
}

// Alive implements box.Box.
func (c *Cell) Alive() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.leader != nil && !exited(c.leader)
}

// Freeze implements box.Box.
func (c *Cell) Freeze(frozen bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	// On v1, one that was killed while frozen looks alive until some time after it has thawed.
	if !frozen && killPending(c.pid) {
		return errors.New("the box was killed while it was frozen")
	}
	return c.Group.Freeze(frozen)
}

// AwaitFrozen implements box.Box.
func (c *Cell) AwaitFrozen() error { return c.Group.AwaitFrozen() }

// CPUTime implements box.Box.
func (c *Cell) CPUTime() (time.Duration, error) { return c.Group.CPUTime() }

// Memory implements box.Box.
func (c *Cell) Memory() (int64, error) { return c.Group.Memory() }

func killPending(pid int) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "ShdPnd:")
	var pending uint64
	_, _ = fmt.Sscanf(rest, "%x", &pending)
	return pending&(1<<(unix.SIGKILL-1)) != 0
}

// Stop implements box.Box.
func (c *Cell) Stop() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	// On v1, a frozen process doesn't die. The group may be gone already.
	_ = c.Group.Freeze(false)
	if c.leader != nil {
		if err := kill(c.leader); err != nil {
			return err
		}
		c.leader.Close()
		c.leader = nil
	}
	if err := killAll(c.Group); err != nil {
		return err
	}
	return c.Group.Remove()
}

// Release implements box.Box.
func (c *Cell) Release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leader.Close()
	c.leader = nil
}
