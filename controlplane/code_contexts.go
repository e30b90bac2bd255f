package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"path"
	"slices"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/policy"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// listedContext is a context as the supervisor describes it.
type listedContext struct {
	ID, Language, Cwd string
	Busy              bool
	// Cell is the one whose turn it is.
	Cell string
}

func (c listedContext) message() *hutchv1.CodeContext {
	return &hutchv1.CodeContext{Id: c.ID, Language: c.Language, Cwd: c.Cwd, Busy: c.Busy}
}

// changeContext is code.run too for a policy, as it runs a shell's profile and a kernel's start-up files.
func (p *Plane) changeContext(ctx context.Context, who Actor, sandboxID, cwd string, asked kernelRequest, invalid error) (res *hutchv1.CodeContext, err error) {
	language := cmp.Or(asked.Language, ownLanguage(asked.Context))
	c := guestCall{request: asked.command(ids.New()), action: action{
		name: "code.context", needs: ProcessExec, sandbox: sandboxID, invalid: invalid,
		inputs: details{"operation": asked.Op, "id": asked.Context, "language": language, "cwd": cwd},
		also:   []policy.Action{{Name: runCode, Attributes: details{"language": language}}},
	}}
	if asked.first == "" {
		c.request.Cwd = cwd
	}
	said := &kernelAnswer{heard: func(kind string, value []byte, _ int64) error {
		var listed listedContext
		if kind != "context" {
			return nil
		} else if len(value) > limits.ContextList || json.Unmarshal(value, &listed) != nil {
			return errBadAnswer()
		}
		res = listed.message()
		return nil
	}}
	c.Handlers, c.conclude = said.handlers(), func(err error, _ details) error {
		if err = cmp.Or(whenNoShell(err), said.refusal); err == nil && res == nil {
			return said.silence()
		}
		return err
	}
	// Each try is a command of its own, and does no harm after an earlier one.
	err = p.callGuest(context.WithValue(ctx, firstTryKey{}, int64(0)), who, c)
	return answer(res, err)
}

// CreateContext starts a kernel with a state of its own.
func (p *Plane) CreateContext(ctx context.Context, who Actor, req *hutchv1.CreateContextRequest) (*hutchv1.CodeContext, error) {
	return p.createContext(ctx, who, req, "")
}

// CreateContextAnywhere is CreateContext for a caller who takes kernels for root's. If it names /root, the sandbox's user opens that to itself with sudo.
func (p *Plane) CreateContextAnywhere(ctx context.Context, who Actor, req *hutchv1.CreateContextRequest) (*hutchv1.CodeContext, error) {
	if path.Clean(req.Cwd) != "/root" {
		return p.CreateContext(ctx, who, req)
	}
	return p.createContext(ctx, who, req, `sudo -n sh -c 'chgrp "$SUDO_GID" /root && chmod g+rwx /root' </dev/null && cd /root && `)
}

func (p *Plane) createContext(ctx context.Context, who Actor, req *hutchv1.CreateContextRequest, first string) (*hutchv1.CodeContext, error) {
	language, badLanguage := parseLanguage(req.Language)
	own := ownLanguage(req.Id)
	asked := kernelRequest{Op: "create", Context: cmp.Or(req.Id, ids.New()), Language: cmp.Or(language, own, languages[0]), first: first}
	bad := cmp.Or(badLanguage, checkContext("id", asked.Context), checkText("cwd", req.Cwd, limits.Path))
	if bad == nil && own != "" && own != asked.Language {
		bad = invalid("the id %s is that language's own context", own).Remedy("Choose another id.")
	}
	return p.changeContext(ctx, who, req.SandboxId, req.Cwd, asked, bad)
}

// RestartContext replaces a context's kernel.
func (p *Plane) RestartContext(ctx context.Context, who Actor, req *hutchv1.RestartContextRequest) (*hutchv1.CodeContext, error) {
	return p.changeContext(ctx, who, req.SandboxId, "", kernelRequest{Op: "restart", Context: req.ContextId}, checkContext("context_id", req.ContextId))
}

// DeleteContext ends a context's kernel.
func (p *Plane) DeleteContext(ctx context.Context, who Actor, req *hutchv1.DeleteContextRequest) (*hutchv1.DeleteContextResponse, error) {
	_, err := p.changeContext(ctx, who, req.SandboxId, "", kernelRequest{Op: "delete", Context: req.ContextId}, checkContext("context_id", req.ContextId))
	return answer(&hutchv1.DeleteContextResponse{}, err)
}

// withContexts reads a file and runs nothing, so that it is safe for those who may not run commands.
func (p *Plane) withContexts(ctx context.Context, who Actor, a action, use func(context.Context, *db.Sandbox, []listedContext) error) error {
	var row db.Sandbox
	a.act = func(ctx context.Context, _ details) error {
		if err := p.checkEntry(ctx, who, row); err != nil {
			return err
		}
		var content []byte
		err := p.callAwake(ctx, who, a.name, &row, &guestproto.Request{Op: guestproto.OpRead, Path: guestproto.CodeContexts}, nil, guestproto.Handlers{
			Data: func(data []byte) error {
				if content = append(content, data...); len(content) > limits.ContextList {
					return errBadAnswer()
				}
				return nil
			},
		})
		var list struct{ Contexts []listedContext }
		switch {
		case fault.Is(err, fault.FileNotFound):
			return noKernels()
		case err != nil:
			return err
		case json.Unmarshal(content, &list) != nil:
			return errBadAnswer()
		}
		return use(ctx, &row, list.Contexts)
	}
	return p.perform(ctx, who, onSandbox(a, &row, getSandbox(who, a.sandbox)))
}

// ListContexts lists a sandbox's contexts, oldest first.
func (p *Plane) ListContexts(ctx context.Context, who Actor, req *hutchv1.ListContextsRequest) (*hutchv1.ListContextsResponse, error) {
	res := &hutchv1.ListContextsResponse{}
	a := action{name: "process.list", needs: ProcessRead, sandbox: req.SandboxId, inputs: details{"of": "contexts"}}
	return answer(res, p.withContexts(ctx, who, a, func(_ context.Context, _ *db.Sandbox, all []listedContext) error {
		for _, listed := range all {
			res.Contexts = append(res.Contexts, listed.message())
		}
		return nil
	}))
}

// InterruptContext signals a cell's command, which passes that on. A context that runs none is left as it is.
func (p *Plane) InterruptContext(ctx context.Context, who Actor, req *hutchv1.InterruptContextRequest) (*hutchv1.InterruptContextResponse, error) {
	res := &hutchv1.InterruptContextResponse{}
	if req.CellId != "" {
		_, err := p.SignalProcess(ctx, who, &hutchv1.SignalProcessRequest{SandboxId: req.SandboxId, ProcessId: req.CellId, Signal: "SIGINT"})
		return answer(res, err)
	}
	a := action{
		name: "process.signal", needs: ProcessExec, sandbox: req.SandboxId,
		inputs: details{"context": req.ContextId, "signal": "SIGINT"}, invalid: checkContext("context_id", req.ContextId),
	}
	return answer(res, p.withContexts(ctx, who, a, func(ctx context.Context, row *db.Sandbox, all []listedContext) error {
		i := slices.IndexFunc(all, func(c listedContext) bool { return c.ID == req.ContextId })
		if i < 0 && ownLanguage(req.ContextId) == "" {
			return fault.New(fault.ContextNotFound, "the sandbox has no context %q", req.ContextId)
		} else if i < 0 || all[i].Cell == "" {
			return nil
		}
		signal := &guestproto.Request{Op: guestproto.OpSignal, ProcessID: all[i].Cell, Signal: "SIGINT"}
		if err := p.callAwake(ctx, who, a.name, row, signal, nil, guestproto.Handlers{}); !fault.Is(err, fault.ProcessNotFound) {
			return err
		}
		return nil
	}))
}
