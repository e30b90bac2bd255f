package console

import (
	"slices"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

func (c *console) processes(v *visit) error {
	tab, ctx, err := c.openTab(v, "processes", controlplane.ProcessRead)
	if err != nil {
		return err
	}
	page := web.Processes{Sandbox: tab, Shells: map[string]string{}}
	var list *hutchv1.ListProcessesResponse
	if page.State == "running" {
		if list, err = c.Plane.ListProcesses(ctx, v.who, &hutchv1.ListProcessesRequest{SandboxId: page.Id}); err != nil && !fault.Is(err, fault.SandboxPaused) {
			c.fail(v, err)
		}
	}
	for _, process := range slices.Backward(list.GetProcesses()) {
		if process.Exit == nil {
			page.Running = append(page.Running, process)
		} else if len(page.Ended) < shownRows {
			page.Ended = append(page.Ended, process)
		}
		if v.who.OwnsShell(process.Id) {
			page.Shells[process.Id] = "your terminal"
		} else if controlplane.IsShell(process.Id) {
			page.Shells[process.Id] = "someone else's terminal"
		}
	}
	v.render(web.ProcessesPage(v.frame, page))
	return nil
}

func (c *console) signal(v *visit) error {
	req := &hutchv1.SignalProcessRequest{SandboxId: v.sandboxID(), ProcessId: v.FormValue("process"), Signal: v.PostFormValue("signal")}
	if _, err := change(v, c.Plane.SignalProcess, req); err != nil {
		return c.backTo(v, "processes", err)
	}
	return v.done(v.tabURL("processes"), "Sent %s.", req.Signal)
}
