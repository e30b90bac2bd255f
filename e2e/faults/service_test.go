package faults

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
)

// service is a process on a host and a filesystem of its own, which is started again when it exits, as systemd would.
type service struct {
	*trial
	*host
	name string
	// command is called on the thread that starts it.
	command func() (*exec.Cmd, error)
	// banner is what a Hutch prints once it serves. From then on, it must not exit by itself. Other services have answers.
	banner  string
	answers func() bool
	// forks means that its children are a part of it.
	forks bool
	// turn is held by the fault that has it down.
	turn sync.Mutex

	mu      sync.Mutex
	process *os.Process
	wanted  bool
	// logged is where its present run's output begins.
	logged int64
	exited chan error
}

func (s *service) dataDir() string { return s.path(s.name) }

func (s *service) openLog() *os.File {
	return Must(os.OpenFile(s.path("logs", s.name+".log"), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600))
}

func (s *service) output() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	log := s.openLog()
	defer log.Close()
	return string(Must(io.ReadAll(io.NewSectionReader(log, s.logged, 1<<40))))
}

// launch returns nil if it is no longer wanted.
func (s *service) launch() (cmd *exec.Cmd) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.wanted {
		return nil
	}
	log := s.openLog()
	defer log.Close()
	s.logged = Must(log.Stat()).Size()
	check(s.inside(func() (err error) {
		if cmd, err = s.command(); err != nil {
			return err
		}
		cmd.Stdout, cmd.Stderr = log, log
		return cmd.Start()
	}))
	s.process = cmd.Process
	return cmd
}

// start doesn't wait for it to serve.
func (s *service) start() {
	exited := make(chan error, 1)
	s.mu.Lock()
	s.wanted, s.exited = true, exited
	s.mu.Unlock()
	cmd := s.launch()
	go func() {
		defer close(exited)
		defer s.rescue()
		for ; cmd != nil; cmd = s.launch() {
			err := cmd.Wait()
			s.mu.Lock()
			wanted := s.wanted
			if s.mu.Unlock(); !wanted {
				exited <- err
				return
			}
			s.journal.Printf("%s has exited: %v", s.name, err)
			if out := s.output(); s.banner != "" && (strings.Contains(out, s.banner) || strings.Contains(out, "\ngoroutine ")) {
				s.errorf("%s has exited by itself (%v):\n%s", s.name, err, out[max(0, len(out)-3000):])
			}
			time.Sleep(300 * time.Millisecond)
		}
	}()
}

// stop returns how it exited.
func (s *service) stop(signal syscall.Signal) error {
	s.mu.Lock()
	process, exited, was := s.process, s.exited, s.wanted
	s.wanted = false
	if s.mu.Unlock(); !was {
		return nil
	}
	var children []testhost.Process
	if s.forks && signal == syscall.SIGKILL && process.Signal(syscall.SIGSTOP) == nil { // So that it reaps none, whose id could be reused.
		children = testhost.Descendants(process.Pid)
	}
	for _, child := range children {
		_ = syscall.Kill(child.PID, signal)
	}
	_ = process.Signal(signal)
	select {
	case err := <-exited:
		return err
	case <-time.After(patience):
		_ = process.Signal(syscall.SIGQUIT)
		s.errorf("%s ignores the signal %v", s.name, signal)
		return <-exited
	}
}

func (s *service) awaitReady() {
	s.await(s.name+" serves", func() bool {
		if s.answers != nil {
			return s.answers()
		}
		return strings.Contains(s.output(), s.banner)
	})
}
