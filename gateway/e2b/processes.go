package e2b

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"
	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func (d *door) mountProcesses(r chi.Router) {
	r.Post("/process.Process/Start", serverStream(d, startProcess))
	r.Post("/process.Process/Connect", serverStream(d, connectProcess))
	r.Post("/process.Process/List", unary(d, listProcesses))
	r.Post("/process.Process/SendSignal", unary(d, sendSignal))
	r.Post("/process.Process/Update", unary(d, resizeTerminal))
	r.Post("/process.Process/SendInput", unary(d, sendInput))
	r.Post("/process.Process/StreamInput", streaming(d, streamInput))
	r.Post("/process.Process/CloseStdin", unary(d, closeStdin))
}

type processConfig struct {
	Cmd  string            `json:"cmd"`
	Args []string          `json:"args,omitempty"`
	Envs map[string]string `json:"envs,omitempty"`
	Cwd  string            `json:"cwd,omitempty"`
}

type terminal struct{ Size struct{ Cols, Rows int32 } }

func (t *terminal) size() *hutchv1.TerminalSize {
	if t == nil {
		return nil
	}
	return &hutchv1.TerminalSize{Cols: t.Size.Cols, Rows: t.Size.Rows}
}

// loginShell is how clients run a command's text. Policies and approvers see that text alone, as they do a native command's.
var loginShell = []string{"/bin/bash", "-l", "-c"}

// markers are the variables by which a program knows where it runs.
func markers(sandboxID string) map[string]string {
	return map[string]string{"E2B_SANDBOX": "true", "E2B_SANDBOX_ID": sandboxID}
}

type startRequest struct {
	Process processConfig
	Pty     *terminal
	Stdin   *bool
}

func startProcess(s *stream, asked *startRequest) error {
	p, env := asked.Process, markers(s.sandbox)
	maps.Copy(env, p.Envs)
	command := &hutchv1.Command{
		Argv: append([]string{p.Cmd}, p.Args...), Env: env, Cwd: p.Cwd, User: s.user(),
		Pty: asked.Pty.size(), StdinOpen: valueOr(asked.Stdin, true), TimeoutSeconds: s.timeout().Seconds(),
	}
	if last := len(p.Args); slices.Equal(command.Argv[:last], loginShell) && command.Argv[last] != "" {
		command.Shell, command.Argv = command.Argv[last], nil
	}
	defer s.keepAlive(processEvent{Keepalive: &empty{}}.message())()
	req := &hutchv1.StreamExecRequest{SandboxId: s.sandbox, Command: command}
	err := s.plane.StreamExec(s.step(req), s.who, req, s.relay(command.Pty != nil))
	if fault.Is(err, fault.FileNotFound) || fault.Is(err, fault.CommandNotFound) {
		return withStatus(http.StatusBadRequest, err)
	}
	return err
}

type processSelector struct{ Process struct{ PID int32 } }

// connectProcess follows a command from now on. Its timeout ends the stream alone.
func connectProcess(s *stream, asked *processSelector) error {
	p, err := s.running(asked)
	if err != nil {
		return err
	}
	defer s.keepAlive(processEvent{Keepalive: &empty{}}.message())()
	req := &hutchv1.AttachProcessRequest{SandboxId: s.sandbox, ProcessId: p.Id, StdoutOffset: p.GetStdoutBytes(), StderrOffset: p.GetStderrBytes()}
	return s.withinTimeout("following the command", func() error { return s.plane.AttachProcess(s.step(req), s.who, req, s.relay(p.Pty)) })
}

// running returns the command that has a pid.
func (c *call) running(selector *processSelector) (*hutchv1.Process, error) {
	req := &hutchv1.ListProcessesRequest{SandboxId: c.sandbox}
	list, err := glance(c, c.plane.ListProcesses, req)
	if fault.Is(err, fault.SandboxPaused) || err != nil && fault.From(err).Code.Describe().Retryable() { // This wakes or restarts it, if it may.
		list, err = do(c, c.plane.ListProcesses, req)
	}
	if err != nil {
		return nil, err
	}
	for _, p := range list.Processes {
		if p.Pid == selector.Process.PID && p.Exit == nil {
			return p, nil
		}
	}
	return nil, fault.New(fault.ProcessNotFound, "process with pid %d not found", selector.Process.PID).
		Because("It has ended, or was not started as a command.").Remedy("List the commands that are running.")
}

type processEvent struct {
	Start     *processStart     `json:"start,omitempty"`
	Data      map[string][]byte `json:"data,omitempty"`
	End       *processEnd       `json:"end,omitempty"`
	Keepalive *empty            `json:"keepalive,omitempty"`
}

func (e processEvent) message() any { return map[string]processEvent{"event": e} }

type processStart struct {
	PID int32 `json:"pid"`
}

type processEnd struct {
	ExitCode int32  `json:"exitCode"`
	Exited   bool   `json:"exited"`
	Status   string `json:"status"`
	Error    string `json:"error,omitempty"`
}

func (s *stream) relay(onTerminal bool) func(*hutchv1.ProcessEvent) error {
	stdout := "stdout"
	if onTerminal {
		stdout = "pty"
	}
	return func(event *hutchv1.ProcessEvent) error {
		var out processEvent
		switch e := event.Event.(type) {
		case *hutchv1.ProcessEvent_Started:
			out.Start = &processStart{e.Started.Pid}
		case *hutchv1.ProcessEvent_Stdout:
			out.Data = map[string][]byte{stdout: e.Stdout.Data}
		case *hutchv1.ProcessEvent_Stderr:
			out.Data = map[string][]byte{"stderr": e.Stderr.Data}
		case *hutchv1.ProcessEvent_Exit:
			if e.Exit.TimedOut {
				return timedOut("the command")
			}
			out.End = endOf(e.Exit)
		}
		return s.send(out.message())
	}
}

// endOf says in a failure's error what the sandbox was denied or ran out of, as clients have no other place for that.
func endOf(exit *hutchv1.Exit) *processEnd {
	end := &processEnd{ExitCode: exit.Code, Exited: true, Status: fmt.Sprintf("exit status %d", exit.Code)}
	if exit.Signal != "" {
		end = &processEnd{ExitCode: -1, Status: "signal: " + unix.SignalNum(exit.Signal).String()}
	}
	if end.ExitCode == 0 {
		return end
	}
	reasons := []string{end.Status}
	if exit.Limit != nil {
		reasons = append(reasons, exit.Limit.Message)
	}
	for _, d := range exit.Denials {
		reasons = append(reasons, fmt.Sprintf("denied: %s %s, by %s", cmp.Or(d.Request, d.Protocol), d.Host, d.Rule))
	}
	end.Error = strings.Join(reasons, "; ")
	return end
}

type processInfo struct {
	PID    int32         `json:"pid"`
	Config processConfig `json:"config"`
}

func listProcesses(c *call, _ *empty) (map[string][]processInfo, error) {
	launches, err := do(c, c.plane.ListLaunches, &hutchv1.ListProcessesRequest{SandboxId: c.sandbox})
	all, own := []processInfo{}, markers(c.sandbox)
	for _, l := range launches {
		maps.DeleteFunc(l.Given.Env, func(name, value string) bool { return value != "" && own[name] == value })
		argv := l.Given.Argv
		if len(argv) == 0 {
			argv = append(slices.Clone(loginShell), l.Given.Shell)
		}
		all = append(all, processInfo{l.Pid, processConfig{argv[0], argv[1:], l.Given.Env, l.Given.Cwd}})
	}
	return map[string][]processInfo{"processes": all}, err
}

type signalRequest struct {
	processSelector
	Signal string
}

func sendSignal(c *call, asked *signalRequest) (empty, error) {
	p, err := c.running(&asked.processSelector)
	if err == nil {
		_, err = do(c, c.plane.SignalProcess, &hutchv1.SignalProcessRequest{SandboxId: c.sandbox, ProcessId: p.Id, Signal: strings.TrimPrefix(asked.Signal, "SIGNAL_")})
	}
	return empty{}, err
}

type updateRequest struct {
	processSelector
	Pty *terminal
}

func resizeTerminal(c *call, asked *updateRequest) (empty, error) {
	p, err := c.running(&asked.processSelector)
	if err == nil {
		_, err = do(c, c.plane.ResizeTerminal, &hutchv1.ResizeTerminalRequest{SandboxId: c.sandbox, ProcessId: p.Id, Size: asked.Pty.size()})
	}
	return empty{}, err
}
