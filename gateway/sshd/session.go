package sshd

import (
	"cmp"
	"context"
	"io"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/crypto/ssh"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// exitFailed is what ssh itself exits with when it fails.
const exitFailed = 255

// session is a channel that runs one command, or SFTP. RFC 4254 has its requests, in section 6.
type session struct {
	*connection
	channel ssh.Channel
	command *hutchv1.Command
	envSize int
	// Requests are never waited on, as that would hold up the whole connection.
	sizes   chan *hutchv1.TerminalSize
	signals chan string
	// unread means that the client throws output away.
	unread atomic.Bool

	stderr sync.Mutex
}

func (c *connection) serveSession(ctx context.Context, asked ssh.NewChannel) {
	channel, requests, err := asked.Accept()
	if err != nil {
		return
	}
	s := &session{
		connection: c, channel: channel, sizes: make(chan *hutchv1.TerminalSize, 1), signals: make(chan string, 8),
		command: &hutchv1.Command{Id: "ssh-" + ids.New(), User: c.user, Env: map[string]string{}, StdinOpen: true},
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var run job
	for req := range requests {
		if run != nil {
			_ = req.Reply(s.steer(req), nil)
			continue
		}
		run = s.jobOf(req)
		if _ = req.Reply(run != nil || s.prepare(req), nil); run != nil {
			running.Go(func() { s.finish(ctx, run) })
		}
	}
}

// job is what a session is for. It returns an exit status.
type job func(context.Context) (uint32, error)

// jobOf returns nil for a request that starts nothing.
func (s *session) jobOf(req *ssh.Request) job {
	var named struct{ Text string }
	err := ssh.Unmarshal(req.Payload, &named)
	switch {
	case req.Type == "shell":
		s.command.Argv = controlplane.LoginShell()
		return s.runCommand
	case req.Type == "exec" && err == nil:
		s.command.Shell = named.Text
		return s.runCommand
	case req.Type == "subsystem" && named.Text == "sftp":
		return s.serveSFTP
	}
	return nil
}

// prepare takes a request that comes before the start.
func (s *session) prepare(req *ssh.Request) bool {
	var variable struct{ Name, Value string }
	var pty struct {
		Term                      string
		Cols, Rows, Width, Height uint32
		Modes                     string
	}
	switch {
	case req.Type == "pty-req" && ssh.Unmarshal(req.Payload, &pty) == nil:
		s.command.Pty = terminalSize(pty.Cols, pty.Rows)
		return pty.Term == "" || s.setenv("TERM", pty.Term)
	case req.Type == "env" && ssh.Unmarshal(req.Payload, &variable) == nil:
		// Clients send their locale unasked, and few images have it.
		return variable.Name != "LANG" && !strings.HasPrefix(variable.Name, "LC_") && s.setenv(variable.Name, variable.Value)
	}
	return s.steer(req)
}

func (s *session) setenv(name, value string) bool {
	if s.envSize += len(name) + len(value); s.envSize > limits.SSHVariables {
		return false
	}
	s.command.Env[name] = value
	return true
}

// terminalSize allows for a client that has no terminal of its own, and sends zeros.
func terminalSize(cols, rows uint32) *hutchv1.TerminalSize {
	return &hutchv1.TerminalSize{Cols: int32(cmp.Or(cols, 80)), Rows: int32(cmp.Or(rows, 24))}
}

// steer takes a request about the running command.
func (s *session) steer(req *ssh.Request) bool {
	var size struct{ Cols, Rows, Width, Height uint32 }
	var signal struct{ Name string }
	switch {
	case req.Type == "window-change" && s.command.Pty != nil && ssh.Unmarshal(req.Payload, &size) == nil:
		select {
		case <-s.sizes:
		default:
		}
		s.sizes <- terminalSize(size.Cols, size.Rows)
		return true
	case req.Type == "eow@openssh.com":
		s.unread.Store(true)
		return true
	case req.Type == "signal" && ssh.Unmarshal(req.Payload, &signal) == nil:
		select {
		case s.signals <- signal.Name:
			return true
		default:
		}
	}
	return false
}

// finish runs the job, and ends the channel with its outcome.
func (s *session) finish(ctx context.Context, run job) {
	status, err := run(ctx)
	if ctx.Err() != nil { // The client has closed the channel, or is about to be told why the connection ends.
		return
	} else if err != nil {
		status = exitFailed
		s.tell(explain(err))
	}
	defer s.channel.Close()
	_ = s.channel.CloseWrite()
	_, _ = s.channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{status}))
}

// tell writes a line of Hutch's own to the client's stderr.
func (s *session) tell(text string) {
	if text = "hutch: " + oneLine(text); s.command.Pty != nil {
		text = "\r\n" + text + "\r"
	}
	_ = s.writeStderr([]byte(text + "\n"))
}

func (s *session) writeStderr(data []byte) error {
	s.stderr.Lock()
	defer s.stderr.Unlock()
	return write(s.channel.Stderr(), data)
}

func write(to io.Writer, data []byte) error {
	if _, err := to.Write(data); err != nil {
		return errGone()
	}
	return nil
}
