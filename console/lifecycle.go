package console

import (
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func (c *console) pause(v *visit) error {
	_, err := change(v, c.Plane.PauseSandbox, &hutchv1.PauseSandboxRequest{SandboxId: v.sandboxID()})
	return c.backToButton(v, err)
}

func (c *console) resume(v *visit) error {
	_, err := change(v, c.Plane.ResumeSandbox, &hutchv1.ResumeSandboxRequest{SandboxId: v.sandboxID()})
	return c.backToButton(v, err)
}

func (c *console) restore(v *visit) error {
	_, err := change(v, c.Plane.RestoreSandbox, &hutchv1.RestoreSandboxRequest{SandboxId: v.sandboxID(), InheritSecrets: v.PostForm.Has("inherit_secrets")})
	return c.backToButton(v, err)
}

// backToButton follows a change that the list and every tab offer.
func (c *console) backToButton(v *visit, err error) error {
	if err == nil && v.PostFormValue("from") == "list" {
		return v.redirect(v.listURL())
	}
	return c.backTo(v, c.from(v, ""), err)
}

// listURL keeps the filters of the list whose button was pressed.
func (v *visit) listURL() string {
	if from, err := v.URL.Parse(v.Referer()); err == nil && from.Path == "/sandboxes" && from.RawQuery != "" {
		return "/sandboxes?" + from.Query().Encode()
	}
	return "/sandboxes"
}

func (c *console) fork(v *visit) error {
	count, err := v.number("count")
	if err != nil {
		return c.backTo(v, "", err)
	}
	req := &hutchv1.ForkSandboxRequest{SandboxId: v.sandboxID(), Count: count, InheritSecrets: v.PostForm.Has("inherit_secrets"), IdempotencyKey: v.PostFormValue("key")}
	res, err := change(v, c.Plane.ForkSandbox, req)
	if err != nil {
		return c.backTo(v, "", err)
	} else if len(res.Sandboxes) == 1 {
		return v.done("/sandboxes/"+res.Sandboxes[0].Id, "This is the new fork.")
	}
	return v.done("/sandboxes?parent="+v.sandboxID(), "Started %d forks.", len(res.Sandboxes))
}

func (c *console) terminate(v *visit) error {
	_, err := change(v, c.Plane.TerminateSandbox, &hutchv1.TerminateSandboxRequest{SandboxId: v.sandboxID(), Discard: v.PostForm.Has("discard")})
	if err != nil {
		return c.backTo(v, "", err)
	}
	return v.redirect(v.listURL())
}
