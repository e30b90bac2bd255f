package e2b

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-chi/chi/v5"
	"google.golang.org/protobuf/proto"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func (d *door) mountInterpreter(r chi.Router) {
	r.Post("/execute", d.inSandbox(execute))
	r.Post("/contexts", d.handle(admitToContexts, createContext))
	r.Get("/contexts", d.handle(admitToContexts, listContexts))
	r.Post("/contexts/{id}/restart", d.handle(admitToContexts, restartContext))
	r.Delete("/contexts/{id}", d.handle(admitToContexts, removeContext))
}

// admitToContexts takes the traffic token too, as that is all that clients send there.
func admitToContexts(c *call) error {
	if c.r.Header.Get(accessHeader) != "" {
		return admitAccess(c)
	}
	return c.admitPass(trafficHeader, controlplane.PassTraffic)
}

func execute(c *call) error {
	var asked struct {
		Code, Language string
		ContextID      string            `json:"context_id"`
		EnvVars        map[string]string `json:"env_vars"`
	}
	if err := c.read(&asked); err != nil {
		return err
	}
	req := &hutchv1.RunCodeRequest{
		SandboxId: c.sandbox, Code: asked.Code, Language: asked.Language, ContextId: asked.ContextID, Env: markers(c.sandbox), MaxOutputBytes: limits.MaxOutput,
	}
	maps.Copy(req.Env, asked.EnvVars)
	// An approval is for the code, whatever id the cell gets.
	var held atomic.Bool
	ctx := controlplane.WithWaitingCall(c.step(req), proto.CloneOf(req), func(*fault.Error) { held.Store(true) })
	req.Id = ids.New()
	out := &execution{call: c}
	stop := every(tick, out.tick)
	err := c.plane.RunCodeWithMoreForms(ctx, c.who, req, out.relay)
	stop()
	if err != nil && c.r.Context().Err() != nil && (out.begun || !held.Load()) {
		c.interrupt(req.Id)
	}
	if err == nil || !out.begun {
		return err
	}
	out.fail(c.explain(err))
	return nil
}

// interruptPatience bounds what is done for a caller who has gone.
const interruptPatience = 30 * time.Second

// interrupt stops a cell whose caller has hung up, which is how these clients time one out.
func (c *call) interrupt(cell string) {
	var cancel func()
	c.ctx, cancel = context.WithTimeout(controlplane.WithoutWaking(context.WithoutCancel(c.ctx)), interruptPatience)
	defer cancel()
	_, _ = do(c, c.plane.InterruptContext, &hutchv1.InterruptContextRequest{SandboxId: c.sandbox, CellId: cell})
}

type codeContext struct {
	ID       string `json:"id"`
	Language string `json:"language"`
	Cwd      string `json:"cwd"`
}

func createContext(c *call) error {
	var asked struct{ Language, Cwd string }
	if err := c.read(&asked); err != nil {
		return err
	}
	create := c.plane.CreateContext
	if c.defaultUser != "" { // A tenant's template keeps the permissions that it was given.
		create = c.plane.CreateContextAnywhere
	}
	made, err := do(c, create, &hutchv1.CreateContextRequest{SandboxId: c.sandbox, Language: asked.Language, Cwd: asked.Cwd})
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, codeContext{made.Id, made.Language, made.Cwd})
}

// listContexts begins, on the built-in template, with the two that E2B's starts with. Here, a language's own is made when it is first named.
func listContexts(c *call) error {
	list, err := do(c, c.plane.ListContexts, &hutchv1.ListContextsRequest{SandboxId: c.sandbox})
	if err != nil {
		return err
	}
	all := []codeContext{}
	if home := "/home/" + builtinUser; c.defaultUser != "" {
		all = append(all, codeContext{"python", "python", home}, codeContext{"javascript", "javascript", home})
	}
	for _, listed := range list.Contexts {
		if i := slices.IndexFunc(all, func(own codeContext) bool { return own.ID == listed.Id }); i >= 0 {
			all[i].Cwd = listed.Cwd
		} else {
			all = append(all, codeContext{listed.Id, listed.Language, listed.Cwd})
		}
	}
	return c.reply(http.StatusOK, all)
}

func restartContext(c *call) error {
	if _, err := do(c, c.plane.RestartContext, &hutchv1.RestartContextRequest{SandboxId: c.sandbox, ContextId: c.param("id")}); err != nil {
		return err
	}
	return c.reply(http.StatusOK, empty{})
}

func removeContext(c *call) error {
	if _, err := do(c, c.plane.DeleteContext, &hutchv1.DeleteContextRequest{SandboxId: c.sandbox, ContextId: c.param("id")}); err != nil {
		return err
	}
	return c.reply(http.StatusOK, empty{})
}
