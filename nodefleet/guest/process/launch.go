package process

import (
	"encoding/json"
	"errors"
	"hash/maphash"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/nodefleet/guest/spawn"
)

// firstMark, in microseconds, is a limit that no task will reach.
const firstMark = 1 << 60

// launch starts the command that req asks for, or joins it if req is a repeat.
// A reader r is attached before any output exists.
func (t *Table) launch(req *guestproto.Request, r *reader) (*command, error) {
	hash := t.hash(req)
	t.mu.Lock()
	c, start, err := t.findOrAdd(req, hash)
	if err == nil && r != nil {
		c.attach(r)
	}
	t.mu.Unlock()
	if err != nil {
		return nil, err
	}
	if start != nil {
		start()
	}
	<-c.launched
	if c.launchErr != nil {
		c.detach(r)
		return nil, c.launchErr
	}
	return c, nil
}

// hash covers what is run, not how its output is read.
func (t *Table) hash(req *guestproto.Request) uint64 {
	var h maphash.Hash
	h.SetSeed(t.seed)
	_, _ = h.Write(req.Stdin)
	_ = json.NewEncoder(&h).Encode(&guestproto.Request{Shell: req.Shell, Argv: req.Argv, Env: req.Env, User: req.User, Cwd: req.Cwd})
	return h.Sum64()
}

// findOrAdd returns req's command and, if it is new, the function that starts it. The caller holds mu.
func (t *Table) findOrAdd(req *guestproto.Request, hash uint64) (c *command, start func(), err error) {
	if c := t.byID[req.ProcessID]; c != nil {
		if c.request != hash {
			return nil, nil, fault.New(fault.ProcessConflict, "process id %q is in use by another command", req.ProcessID)
		}
		return c, nil, nil
	}
	if req.FirstTry != 0 && req.FirstTry <= t.forgotten || req.StdoutOffset > 0 || req.StderrOffset > 0 {
		return nil, nil, fault.New(fault.ProcessLost, "process %q may have run already, so it is not started again", req.ProcessID)
	}
	if len(t.running) >= limits.RunningCommands {
		return nil, nil, fault.New(fault.LimitExceeded, "the sandbox already runs %d commands", limits.RunningCommands).
			Remedy("Wait for one to end, or kill one.")
	}
	user, err := t.Users.Find(req.User)
	if err != nil {
		return nil, nil, err
	}
	spec, err := t.spec(req, user)
	if err != nil {
		return nil, nil, err
	}
	t.started++
	spec.Mark = firstMark + t.started

	c = t.newCommand(req, user.Name)
	c.request, c.mark = hash, spec.Mark
	ends, err := c.connect(req, spec)
	if err != nil {
		closeAll(ends)
		c.disconnect()
		return nil, nil, t.explain(err, spec)
	}
	t.byID[c.info.ID], t.running = c, append(t.running, c)
	if req.TimeoutMS > 0 {
		c.timeout = time.AfterFunc(time.Duration(req.TimeoutMS)*time.Millisecond, func() { c.kill(true) })
	}
	c.input.start(req.Stdin, !req.StdinOpen && req.Terminal == nil)
	return c, func() { c.start(spec, ends) }, nil
}

// start runs without the table's mutex, as the workload can stop the child before its exec.
func (c *command) start(spec *spawn.Spec, ends []int) {
	defer close(c.launched)
	err := spawn.Run(spec, &c.pid)
	closeAll(ends)
	if err != nil {
		c.launchErr = c.table.explain(err, spec)
		c.disconnect()
		c.table.forget(c)
		return
	}
	for stream, source := range c.sources {
		if source != nil {
			go c.pump(stream)
		}
	}
	if !c.table.OwnOOMKiller && !c.volunteer() {
		go func() {
			for pause := time.Millisecond; pause < 2*time.Second && !c.volunteer(); pause *= 2 {
				time.Sleep(pause)
			}
		}()
	}
}

// volunteer makes the command go before any agent, should the host run out of memory. Until its exec, it shared that
// setting. It reports false if that is refused, as it is until the exec is through, which may be after spawn returns.
func (c *command) volunteer() bool {
	c.table.mu.Lock()
	reaped := c.status != nil
	c.table.mu.Unlock()
	return reaped || !errors.Is(os.WriteFile("/proc/"+strconv.Itoa(int(c.pid.Load()))+"/oom_score_adj", []byte("1000"), 0), os.ErrPermission)
}

func (t *Table) newCommand(req *guestproto.Request, user string) *command {
	text := req.Shell + strings.Join(req.Argv, " ")
	c := &command{
		table: t, background: req.Op == guestproto.OpStart, before: t.Gauge.Read(),
		launched: make(chan struct{}), readers: map[*reader]struct{}{},
		info: guestproto.Process{
			ID: req.ProcessID, User: strings.Clone(user), Terminal: req.Terminal != nil, StartedAt: time.Now().UnixNano(), Foreground: req.Op != guestproto.OpStart,
			Command: strings.Clone(strings.ToValidUTF8(text[:min(len(text), limits.KiB)], "")),
		},
	}
	c.changed.L = &t.mu
	if given := (&guestproto.Launch{Shell: req.Shell, Argv: req.Argv, Env: req.Env, Cwd: req.Cwd}); given.Size() <= limits.ListedLaunch {
		c.given = given
	}
	kept := output{tailMax: limits.Replay, grant: t.grant}
	if req.Op == guestproto.OpExec {
		kept.headMax = req.MaxOutput / 2
		kept.tailMax = req.MaxOutput - kept.headMax
	}
	c.outputs = [2]output{kept, kept}
	return c
}

// explain says whose fault it is that a command didn't start.
func (t *Table) explain(err error, spec *spawn.Spec) error {
	if _, ok := errors.AsType[*fault.Error](err); ok {
		return err
	}
	if limit := t.Gauge.Explain(err); limit != nil {
		return limit
	}
	failure, ok := errors.AsType[*spawn.Error](err)
	switch {
	case !ok:
		return err
	case failure.Step == spawn.StepDir && failure.Errno == unix.EACCES:
		return fault.New(fault.FileDenied, "can't enter the working directory %s: %v", spec.Dir, failure.Errno)
	case failure.Step == spawn.StepDir:
		return fault.New(fault.FileNotFound, "can't enter the working directory %s: %v", spec.Dir, failure.Errno)
	case failure.Step == spawn.StepExec && failure.Errno == unix.ENOENT:
		return fault.New(fault.CommandNotFound, "%s, or the interpreter that it names, does not exist", spec.Path)
	case failure.Step == spawn.StepExec:
		return fault.New(fault.CommandNotRun, "can't run %s: %v", spec.Path, failure.Errno)
	}
	return err
}
