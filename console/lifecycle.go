package console

import hutchv1 "hutch.dev/hutch/proto/hutch/v1"

func (c *console) pause(v *visit) error {
	_, err := c.Plane.PauseSandbox(v.Context(), v.who, &hutchv1.PauseSandboxRequest{SandboxId: v.sandboxID()})
	return c.backToButton(v, err)
}

func (c *console) resume(v *visit) error {
	_, err := c.Plane.ResumeSandbox(v.Context(), v.who, &hutchv1.ResumeSandboxRequest{SandboxId: v.sandboxID()})
	return c.backToButton(v, err)
}

// backToButton follows a change that both the list and the sandbox's page offer.
func (c *console) backToButton(v *visit, err error) error {
	if err == nil && v.PostFormValue("from") == "list" {
		return v.redirect("/sandboxes")
	}
	return c.backToSandbox(v, err)
}

func (c *console) fork(v *visit) error {
	count, err := v.number("count")
	if err == nil {
		_, err = c.Plane.ForkSandbox(v.Context(), v.who, &hutchv1.ForkSandboxRequest{
			SandboxId: v.sandboxID(), Count: count, InheritSecrets: v.PostForm.Has("inherit_secrets"), IdempotencyKey: v.PostFormValue("key"),
		})
	}
	if err != nil {
		return c.backToSandbox(v, err)
	}
	return v.redirect("/sandboxes")
}
