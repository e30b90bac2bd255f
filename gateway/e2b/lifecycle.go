package e2b

import (
	"net/http"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func (d *door) mountSandboxes(r chi.Router) {
	for _, version := range []string{"", "/v2"} {
		r.Post(version+"/sandboxes", d.withKey(createSandbox))
		r.Post(version+"/sandboxes/{id}/connect", d.withKey(connectSandbox))
	}
	r.Get("/v2/sandboxes", d.withKey(listSandboxes))
	r.Get("/sandboxes/{id}", d.withKey(getSandbox))
	r.Get("/sandboxes/{id}/metrics", d.withKey(getMetrics))
	r.Delete("/sandboxes/{id}", d.withKey(killSandbox))
	r.Post("/sandboxes/{id}/timeout", d.withKey(setTimeout))
	r.Post("/sandboxes/{id}/pause", d.withKey(pauseSandbox))
	r.Post("/sandboxes/{id}/fork", d.withKey(forkSandbox))
	r.Put("/sandboxes/{id}/paused-retention", d.withKey(setRetention))
}

// find glances at a sandbox. To these clients, one that has ended is absent.
func (c *call) find(id string) (*controlplane.Inspection, error) {
	return unlessEnded(glance(c, c.plane.InspectSandbox, &hutchv1.GetSandboxRequest{SandboxId: id}))
}

func unlessEnded(s *controlplane.Inspection, err error) (*controlplane.Inspection, error) {
	if err == nil && !s.Live {
		return nil, ended(s.Sandbox)
	}
	return s, err
}

func isPaused(s *hutchv1.Sandbox) bool { return s.State == "paused" || s.State == "pausing" }

func paused(id string) error {
	return fault.New(fault.SandboxPaused, "sandbox %s is paused", id).Because("This call doesn't wake it.").Remedy("Connect to it, which resumes it.")
}

// health wakes nothing, as a client also asks after each call that has failed.
func health(c *call) error {
	s, err := c.find(c.sandbox)
	if err != nil {
		return err
	} else if s.Lost != nil {
		return s.Lost
	} else if isPaused(s.Sandbox) {
		return paused(s.Id)
	}
	return c.reply(http.StatusNoContent, nil)
}

// onlyIfFalse leaves it to the runtime whether memory is kept, unless the client declines it. Older clients send true unasked.
func onlyIfFalse(memory *bool) *bool {
	if valueOr(memory, true) {
		return nil
	}
	return memory
}

func connectSandbox(c *call) error {
	var asked struct {
		Timeout            *int32
		Memory             *bool
		MemoryMB, CPUCount *int32
	}
	if err := c.read(&asked); err != nil {
		return err
	}
	s, err := c.find(c.param("id"))
	if err != nil {
		return err
	} else if s.Lost != nil {
		return s.Lost
	}
	status := http.StatusOK
	if isPaused(s.Sandbox) {
		if status = http.StatusCreated; valueOr(asked.MemoryMB, s.MemoryMib) != s.MemoryMib || valueOr(asked.CPUCount, s.Vcpu) != s.Vcpu {
			return unsupported("memoryMB or cpuCount on connect").Because("A sandbox keeps its size for life.")
		}
	}
	passes, err := do(c, c.plane.IssuePasses, &hutchv1.GetSandboxRequest{SandboxId: s.Id})
	if err == nil {
		err = c.extend(passes.Sandbox, c.unlessDefault(asked.Timeout))
	}
	if err == nil && passes.State != "running" {
		_, err = do(c, c.plane.ResumeSandbox, &hutchv1.ResumeSandboxRequest{SandboxId: s.Id, Memory: onlyIfFalse(asked.Memory)})
	}
	if err != nil {
		return err
	}
	return c.reply(status, c.connection(passes))
}

// unlessDefault leaves out the timeout that older clients, on their routes, send unasked.
func (c *call) unlessDefault(timeout *int32) *int32 {
	if valueOr(timeout, 0) == defaultTimeout && !strings.Contains(c.r.URL.Path, "/v2/") {
		return nil
	}
	return timeout
}

// extend gives a sandbox the default only as far as the org's rules allow.
func (c *call) extend(s *hutchv1.Sandbox, asked *int32) (err error) {
	seconds := valueOr(asked, 0)
	if asked == nil {
		seconds, err = c.plane.FreeTimeout(c.ctx, c.who, s.Id, defaultTimeout)
	}
	if err != nil || seconds == 0 || s.ExpiresAt != nil && seconds > 0 && time.Until(s.ExpiresAt.AsTime()) >= time.Duration(seconds)*time.Second {
		return err
	}
	_, err = do(c, c.plane.ExtendTimeout, &hutchv1.SetTimeoutRequest{SandboxId: s.Id, TimeoutSeconds: seconds})
	return err
}

func killSandbox(c *call) error {
	s, err := c.find(c.param("id"))
	if err != nil {
		return err
	}
	after, err := do(c, c.plane.TerminateSandbox, &hutchv1.TerminateSandboxRequest{SandboxId: s.Id})
	if err != nil {
		return err
	} else if after.SaveError != "" {
		return withStatus(http.StatusInternalServerError, fault.New(fault.SaveFailed, "sandbox %s has stopped, and is not saved yet: %s", s.Id, after.SaveError))
	}
	return c.reply(http.StatusNoContent, nil)
}

func setTimeout(c *call) error {
	var asked struct{ Timeout *int32 }
	if err := c.read(&asked); err != nil {
		return err
	} else if asked.Timeout == nil {
		return invalid("timeout is missing")
	} else if *asked.Timeout == 0 { // Which means now.
		*asked.Timeout = 1
	}
	if _, err := do(c, c.plane.SetTimeout, &hutchv1.SetTimeoutRequest{SandboxId: c.param("id"), TimeoutSeconds: *asked.Timeout}); err != nil {
		return err
	}
	return c.reply(http.StatusNoContent, nil)
}

func checkRetention(seconds int32) error {
	if seconds < 3600 || seconds > forever {
		return invalid("pausedRetentionSeconds is %d, and must be from 3600 to %d", seconds, forever)
	}
	return nil
}

func setRetention(c *call) error {
	var asked struct{ PausedRetentionSeconds *int32 }
	if err := c.read(&asked); err != nil {
		return err
	}
	seconds := valueOr(asked.PausedRetentionSeconds, forever)
	if err := checkRetention(seconds); err != nil {
		return err
	} else if err := c.plane.SetRetention(c.step(nil), c.who, c.param("id"), seconds); err != nil {
		return err
	}
	return c.reply(http.StatusNoContent, nil)
}

func pauseSandbox(c *call) error {
	var asked struct {
		Memory              *bool
		RequireHealthyGuest bool
	}
	if err := c.read(&asked); err != nil {
		return err
	}
	s, err := c.find(c.param("id"))
	if err != nil {
		return err
	} else if s.State == "paused" {
		return paused(s.Id)
	} else if asked.RequireHealthyGuest && s.State == "running" {
		if _, err := glance(c, c.plane.ListProcesses, &hutchv1.ListProcessesRequest{SandboxId: s.Id}); err != nil {
			return err
		}
	}
	if _, err := do(c, c.plane.PauseSandbox, &hutchv1.PauseSandboxRequest{SandboxId: s.Id, Memory: onlyIfFalse(asked.Memory)}); err != nil {
		return err
	}
	return c.reply(http.StatusNoContent, nil)
}

type forkResult struct {
	Sandbox *connection `json:"sandbox,omitempty"`
	Error   *refusal    `json:"error,omitempty"`
}

func forkSandbox(c *call) error {
	var asked struct{ Timeout, Count *int32 }
	if err := c.read(&asked); err != nil {
		return err
	}
	req := &hutchv1.ForkSandboxRequest{SandboxId: c.param("id"), Count: asked.Count, TimeoutSeconds: new(valueOr(asked.Timeout, c.who.FitTimeout(forkTimeout)))}
	forked, err := c.plane.ForkSandbox(controlplane.WithoutWaking(c.step(req)), c.who, req)
	if err != nil {
		return err
	}
	results := make([]forkResult, len(forked.Sandboxes))
	for i, child := range forked.Sandboxes {
		if passes, err := do(c, c.plane.IssuePasses, &hutchv1.GetSandboxRequest{SandboxId: child.Id}); err == nil {
			results[i].Sandbox = c.connection(passes)
		} else {
			results[i].Error = new(c.explain(err))
			_, _ = do(c, c.plane.TerminateSandbox, &hutchv1.TerminateSandboxRequest{SandboxId: child.Id}) // Else its timeout will.
		}
	}
	return c.reply(http.StatusCreated, results)
}
