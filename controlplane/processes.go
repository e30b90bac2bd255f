package controlplane

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/policy"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// commandCall starts a call that runs a command.
func commandCall(op guestproto.Op, sandboxID string, command *hutchv1.Command) guestCall {
	if command == nil {
		command = &hutchv1.Command{}
	}
	c := guestCall{
		action: action{name: "process.exec", needs: ProcessExec, sandbox: sandboxID, invalid: checkCommand(command)},
		request: guestproto.Request{
			Op: op, ProcessID: cmp.Or(command.Id, ids.New()), Shell: command.Shell, Argv: command.Argv,
			User: command.User, Cwd: command.Cwd, Env: command.Env, Stdin: command.Stdin, StdinOpen: command.StdinOpen,
			Terminal: terminal(command.Pty), TimeoutMS: int64(math.Ceil(command.TimeoutSeconds * 1000)),
		},
		continues: command.Session == "",
	}
	c.inputs = details{
		"process": c.request.ProcessID, "mode": op, "command": command.Shell + strings.Join(command.Argv, " "),
		"user": command.User, "cwd": command.Cwd, "env": names(command.Env), "pty": command.Pty != nil,
	}
	if command.Session != "" {
		c.inputs["session"], c.inputs["session_cwd"] = command.Session, command.SessionCwd
		c.inputs["env"] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(names(command.Env), names(command.SessionEnv)))))
		c.request.Shell, c.request.Cwd, c.request.Env = sessionPrefix+command.Shell, "", sessionEnv(command)
	}
	if command.Pty != nil {
		c.also = append(c.also, policy.Action{Name: "terminal.open", Attributes: c.inputs})
	}
	if len(command.Stdin) > 0 {
		c.also = append(c.also, typing(command.Stdin))
	}
	return c
}

func checkCommand(c *hutchv1.Command) error {
	if (c.Shell == "") == (len(c.Argv) == 0) {
		return invalid("a command needs either shell or argv, and not both")
	}
	if len(c.Argv) > 0 && c.Argv[0] == "" {
		return invalid("argv[0], the program, is empty")
	}
	total := 0
	for _, arg := range c.Argv {
		if err := checkText("an argument", arg, limits.Argument); err != nil {
			return err
		}
		total += len(arg) + 8 // The kernel counts a pointer too.
	}
	var size error
	if c.Pty != nil {
		size = checkTerminal(c.Pty)
	}
	return cmp.Or(
		checkText("the command's id", c.Id, limits.Name), checkText("the shell string", c.Shell, limits.Argument),
		checkRange("the size of argv in bytes", total, 0, limits.ArgvTotal),
		checkText("user", c.User, limits.Name), checkText("cwd", c.Cwd, limits.Path), checkEnv(c.Env),
		checkRange("the size of stdin in bytes", len(c.Stdin), 0, limits.Stdin),
		checkRange("timeout_seconds", c.TimeoutSeconds, 0, limits.MaxTimeoutSeconds), size, checkSession(c),
	)
}

func checkTerminal(size *hutchv1.TerminalSize) error {
	return cmp.Or(checkRange("cols", size.GetCols(), 1, math.MaxUint16), checkRange("rows", size.GetRows(), 1, math.MaxUint16))
}

func terminal(size *hutchv1.TerminalSize) *guestproto.Terminal {
	if size == nil {
		return nil
	}
	return &guestproto.Terminal{Cols: uint16(size.Cols), Rows: uint16(size.Rows)}
}

// Exec runs a command and returns its buffered output.
func (p *Plane) Exec(ctx context.Context, who Actor, req *hutchv1.ExecRequest) (*hutchv1.ExecResponse, error) {
	c := commandCall(guestproto.OpExec, req.SandboxId, req.Command)
	most := int(cmp.Or(req.MaxOutputBytes, limits.DefaultOutput))
	c.request.MaxOutput = most
	c.invalid = cmp.Or(c.invalid, checkRange("max_output_bytes", most, 1, limits.MaxOutput))

	res := &hutchv1.ExecResponse{ProcessId: c.request.ProcessID}
	c.Output = func(kind guestproto.Kind, at guestproto.OutputHeader, data []byte) error {
		kept, dropped := &res.Stdout, &res.StdoutDropped
		if kind == guestproto.KindStderr {
			kept, dropped = &res.Stderr, &res.StderrDropped
		}
		// A repeat of a request gets what the first one asked to keep, which may be more.
		if len(*kept)+len(data) > limits.MaxOutput {
			return errBadAnswer()
		}
		*kept, *dropped = append(*kept, data...), *dropped+at.Missed
		return nil
	}
	c.exits = &exits{}
	c.Reply = func(reply *guestproto.Reply) error {
		res.Exit = cmp.Or(c.exits.message(ctx, reply), res.Exit)
		return nil
	}
	c.complete = func(results details) bool { return noteExit(res.Exit, results) }
	return answer(res, p.callGuest(ctx, who, c))
}

func noteExit(exit *hutchv1.Exit, results details) bool {
	results["exit_code"] = exit.GetCode()
	return exit != nil
}

// StreamExec runs a command and passes its events to send, which must not keep an event's data.
func (p *Plane) StreamExec(ctx context.Context, who Actor, req *hutchv1.StreamExecRequest, send func(*hutchv1.ProcessEvent) error) error {
	return p.follow(ctx, who, commandCall(guestproto.OpStream, req.SandboxId, req.Command), req.StdoutOffset, req.StderrOffset, send)
}

// AttachProcess is StreamExec for a command that has been started.
func (p *Plane) AttachProcess(ctx context.Context, who Actor, req *hutchv1.AttachProcessRequest, send func(*hutchv1.ProcessEvent) error) error {
	c := processCall(guestproto.OpAttach, "process.attach", ProcessRead, req.SandboxId, req.ProcessId)
	return p.follow(ctx, who, c, req.StdoutOffset, req.StderrOffset, send)
}

func (p *Plane) follow(ctx context.Context, who Actor, c guestCall, stdout, stderr int64, send func(*hutchv1.ProcessEvent) error) error {
	c.request.StdoutOffset, c.request.StderrOffset = stdout, stderr
	c.invalid = cmp.Or(c.invalid, checkRange("stdout_offset", stdout, 0, math.MaxInt64), checkRange("stderr_offset", stderr, 0, math.MaxInt64))
	var exit *hutchv1.Exit
	c.exits = &exits{}
	c.Reply = func(reply *guestproto.Reply) error {
		if exit = c.exits.message(ctx, reply); reply.Process != nil {
			return send(&hutchv1.ProcessEvent{Event: &hutchv1.ProcessEvent_Started{Started: processMessage(reply.Process)}})
		}
		if exit != nil {
			return send(&hutchv1.ProcessEvent{Event: &hutchv1.ProcessEvent_Exit{Exit: exit}})
		}
		return nil
	}
	c.Output = func(kind guestproto.Kind, at guestproto.OutputHeader, data []byte) error {
		output := &hutchv1.Output{Offset: at.Offset, Missed: at.Missed, Data: data}
		if kind == guestproto.KindStderr {
			return send(&hutchv1.ProcessEvent{Event: &hutchv1.ProcessEvent_Stderr{Stderr: output}})
		}
		return send(&hutchv1.ProcessEvent{Event: &hutchv1.ProcessEvent_Stdout{Stdout: output}})
	}
	c.complete = func(results details) bool { return noteExit(exit, results) }
	return p.callGuest(ctx, who, c)
}

// StartProcess starts a command in the background.
func (p *Plane) StartProcess(ctx context.Context, who Actor, req *hutchv1.StartProcessRequest) (*hutchv1.Process, error) {
	var started *hutchv1.Process
	c := commandCall(guestproto.OpStart, req.SandboxId, req.Command)
	c.Reply = func(reply *guestproto.Reply) error {
		started = processMessage(reply.Process)
		return nil
	}
	c.complete = func(details) bool { return started != nil }
	err := p.callGuest(ctx, who, c)
	return answer(started, err)
}

// ListProcesses lists the commands that are running or ended lately.
func (p *Plane) ListProcesses(ctx context.Context, who Actor, req *hutchv1.ListProcessesRequest) (*hutchv1.ListProcessesResponse, error) {
	res := &hutchv1.ListProcessesResponse{}
	c := guestCall{
		action:  action{name: "process.list", needs: ProcessRead, sandbox: req.SandboxId, polls: refreshing(ctx)},
		request: guestproto.Request{Op: guestproto.OpProcesses},
	}
	size := 0
	c.Reply = func(reply *guestproto.Reply) error {
		process := processMessage(reply.Process)
		if size += proto.Size(process) + 1; process == nil || size > limits.Request {
			return errBadAnswer()
		}
		res.Processes = append(res.Processes, process)
		return nil
	}
	return answer(res, p.callGuest(ctx, who, c))
}

// processCall starts a call about a command that has been started.
func processCall(op guestproto.Op, name string, needs Permission, sandboxID, processID string) guestCall {
	return guestCall{
		action: action{
			name: name, needs: needs, sandbox: sandboxID,
			inputs: details{"process": processID}, invalid: checkRequired("process_id", processID, limits.Name),
		},
		request: guestproto.Request{Op: op, ProcessID: processID},
	}
}

// SignalProcess signals a command. "TERM", "term" and "SIGTERM" are one signal.
func (p *Plane) SignalProcess(ctx context.Context, who Actor, req *hutchv1.SignalProcessRequest) (*hutchv1.SignalProcessResponse, error) {
	c := processCall(guestproto.OpSignal, "process.signal", ProcessExec, req.SandboxId, req.ProcessId)
	c.invalid = cmp.Or(c.invalid, checkRequired("signal", req.Signal, limits.Name))
	c.request.Signal = "SIG" + strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(req.Signal)), "SIG")
	c.inputs["signal"] = c.request.Signal
	return answer(&hutchv1.SignalProcessResponse{}, p.callGuest(ctx, who, c))
}

// WriteStdin writes to a command's input, and waits while the command doesn't read.
func (p *Plane) WriteStdin(ctx context.Context, who Actor, req *hutchv1.WriteStdinRequest) (*hutchv1.WriteStdinResponse, error) {
	c := processCall(guestproto.OpStdin, "process.stdin", ProcessExec, req.SandboxId, req.ProcessId)
	c.invalid = cmp.Or(c.invalid,
		checkRange("the size of data in bytes", len(req.Data), 0, limits.Stdin), checkRange("offset", req.GetOffset(), 0, math.MaxInt64),
		checkText("id", req.Id, limits.Name))
	c.request.Stdin, c.request.StdinOpen, c.request.Offset, c.request.WriteID = req.Data, !req.Close, req.Offset, req.Id
	c.inputs["bytes"], c.inputs["command"] = len(req.Data), unrecorded(req.Data)
	if len(req.Data) == 0 { // Which can be no command, so no policy governs it.
		c.name = "process.close_stdin"
	}
	res := &hutchv1.WriteStdinResponse{}
	c.Reply = func(reply *guestproto.Reply) error {
		res.Offset = reply.Offset
		return nil
	}
	return answer(res, p.callGuest(ctx, who, c))
}

// ResizeTerminal resizes a command's terminal.
func (p *Plane) ResizeTerminal(ctx context.Context, who Actor, req *hutchv1.ResizeTerminalRequest) (*hutchv1.ResizeTerminalResponse, error) {
	c := processCall(guestproto.OpResize, "process.resize", ProcessExec, req.SandboxId, req.ProcessId)
	c.invalid, c.request.Terminal = cmp.Or(c.invalid, checkTerminal(req.Size)), terminal(req.Size)
	return answer(&hutchv1.ResizeTerminalResponse{}, p.callGuest(ctx, who, c))
}

func processMessage(p *guestproto.Process) *hutchv1.Process {
	if p == nil {
		return nil
	}
	return &hutchv1.Process{
		Id: p.ID, Pid: p.PID, Command: strings.TrimPrefix(p.Command, sessionPrefix), User: p.User, Pty: p.Terminal,
		StartedAt: timestamppb.New(time.Unix(0, p.StartedAt)), Exit: exitMessage(p.Exit), StdoutBytes: p.StdoutBytes, StderrBytes: p.StderrBytes,
	}
}

func exitMessage(e *guestproto.Exit) *hutchv1.Exit {
	if e == nil {
		return nil
	}
	exit := &hutchv1.Exit{Code: e.Code, Signal: e.Signal, TimedOut: e.TimedOut}
	if l := e.Limit; l != nil {
		exit.Limit = &hutchv1.LimitReached{Resource: l.Resource, Limit: l.Limit, Message: l.Message, Remediation: l.Remediation}
	}
	return exit
}
