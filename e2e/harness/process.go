// Package harness runs real Hutch processes for whole-product tests and benchmarks.
package harness

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// Process is a running hutch command.
type Process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
	err    error
}

// Start runs the hutch in bin, with its output in the file log.
func Start(bin, log string, env []string, args ...string) (*Process, error) {
	out, err := os.Create(log)
	if err != nil {
		return nil, err
	}
	defer out.Close()
	p := &Process{cmd: exec.CommandContext(context.Background(), filepath.Join(bin, "hutch"), args...), log: log, exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.Env = out, out, append(os.Environ(), env...)
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		p.err = p.cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Output returns all that it has printed.
func (p *Process) Output() string {
	data, _ := os.ReadFile(p.log)
	return string(data)
}

// Await waits until ready is true, unless the process exits first.
func (p *Process) Await(ready func() bool) error {
	for deadline := time.After(10 * time.Minute); !ready(); {
		select {
		case <-p.exited:
			return fmt.Errorf("hutch exited (%w):\n%s", p.err, p.Output())
		case <-deadline:
			return errors.Join(fmt.Errorf("hutch did not get ready:\n%s", p.Output()), p.Stop())
		case <-time.After(5 * time.Millisecond):
		}
	}
	return nil
}

// AwaitOutput waits until the process has printed text.
func (p *Process) AwaitOutput(text string) error {
	return p.Await(func() bool { return strings.Contains(p.Output(), text) })
}

// Stop sends SIGTERM, and returns an error unless the process then exits cleanly.
func (p *Process) Stop() error {
	select {
	case <-p.exited:
		return nil
	default:
	}
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	if <-p.exited; p.err != nil {
		return fmt.Errorf("hutch exited (%w):\n%s", p.err, p.Output())
	}
	return nil
}

// Kill is kill -9.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// ports are below those that outgoing connections get, so that none is taken while a server restarts.
var ports atomic.Int32

// FreeAddress returns a loopback address that nothing listens on, and that this process has not been given before.
func FreeAddress() string {
	for {
		address := fmt.Sprint("127.0.0.1:", 20000+(os.Getpid()+int(ports.Add(1)))%10000)
		if listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address); err == nil {
			listener.Close()
			return address
		} else if !errors.Is(err, syscall.EADDRINUSE) {
			panic(err)
		}
	}
}
