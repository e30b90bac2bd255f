package console

import (
	"cmp"
	"time"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

func (c *console) home(v *visit) error {
	if v.who.Can(controlplane.SandboxRead) && v.who.Can(controlplane.SandboxCreate) {
		list, err := c.Plane.ListSandboxes(controlplane.AsRefresh(v.Context()), v.who, &hutchv1.ListSandboxesRequest{PageSize: 1})
		if err != nil {
			return err
		} else if len(list.Sandboxes) == 0 {
			return v.redirect("/start")
		}
	}
	return v.redirect(v.frame.Home())
}

func (c *console) start(v *visit) error {
	return c.showStart(v, web.Start{Once: ids.New()})
}

func (c *console) showStart(v *visit, page web.Start) error {
	page.APIURL = c.PublicURL
	v.render(web.StartPage(v.frame, page))
	return nil
}

// firstRun starts a sandbox, and makes a key for someone who may. The sandbox comes first, so that a failure leaves no key behind.
func (c *console) firstRun(v *visit) (err error) {
	page := web.Start{Once: cmp.Or(v.PostFormValue("key"), ids.New())}
	page.Sandbox, err = c.create(v, &hutchv1.CreateSandboxRequest{IdempotencyKey: page.Once})
	if err == nil && v.who.Can(controlplane.KeysManage) {
		req := &hutchv1.CreateCredentialRequest{Kind: controlplane.KindKey, Name: "First run, " + time.Now().UTC().Format("Jan 2 15:04")}
		var key *hutchv1.CreateCredentialResponse
		key, err = change(v, c.Plane.CreateCredential, req)
		page.Key = key.GetSecret()
	}
	if err != nil {
		c.fail(v, err)
	}
	return c.showStart(v, page)
}

func (c *console) create(v *visit, req *hutchv1.CreateSandboxRequest) (*hutchv1.Sandbox, error) {
	return change(v, c.Plane.CreateSandbox, req)
}

func (c *console) newSandbox(v *visit) error {
	if err := v.who.Require("a new sandbox", controlplane.SandboxCreate); err != nil {
		return err
	}
	page := web.NewSandbox{Templates: c.templateNames(v, true), Template: v.word("template"), Once: v.PostFormValue("key")}
	// After any other error the key stays, as the sandbox may have been made.
	if page.Once == "" || v.frame.Error != nil && v.frame.Error.Code == fault.IdempotencyConflict {
		page.Once = ids.New()
	}
	v.render(web.NewSandboxPage(v.frame, page))
	return nil
}

func (c *console) createSandbox(v *visit) error {
	req := &hutchv1.CreateSandboxRequest{Template: v.word("template"), OnTimeout: v.word("on_timeout"), IdempotencyKey: v.PostFormValue("key")}
	if mode, allow := v.word("mode"), v.lines("allow"); mode != "" || len(allow) > 0 {
		req.Network = &hutchv1.NetworkRules{Mode: mode, Allow: allow}
	}
	if v.PostForm.Has("stays_paused") {
		req.AutoResume = new(false)
	}
	var errs [7]error
	req.Vcpu, errs[0] = v.number("vcpu")
	req.MemoryMib, errs[1] = v.number("memory_mib")
	req.DiskMib, errs[2] = v.number("disk_mib")
	req.TimeoutSeconds, errs[3] = v.number("timeout_seconds")
	var wait, checkpoint *int32
	if checkpoint, errs[6] = v.number("checkpoint_seconds"); checkpoint != nil {
		req.CheckpointSeconds = *checkpoint
	}
	if wait, errs[4] = v.number("wait_seconds"); wait != nil {
		req.WaitSeconds = *wait
	}
	var sandbox *hutchv1.Sandbox
	if cmp.Or(errs[:]...) == nil {
		sandbox, errs[5] = c.create(v, req)
	}
	if err := cmp.Or(errs[:]...); err != nil {
		c.fail(v, err)
		return c.newSandbox(v)
	}
	return v.redirect("/sandboxes/" + sandbox.Id)
}
