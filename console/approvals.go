package console

import (
	"cmp"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

// countPending is for the navigation, which is no reason to fail a page.
func (c *console) countPending(v *visit) int {
	if !v.who.Can(controlplane.ApprovalsRead) {
		return 0
	}
	list, _ := c.Plane.ListApprovals(controlplane.AsRefresh(v.Context()), v.who, &hutchv1.ListApprovalsRequest{State: "pending", PageSize: web.MostPending})
	return len(list.GetApprovals())
}

func (c *console) pendingCount(v *visit) error {
	if !v.partial() {
		return v.redirect("/approvals")
	}
	v.render(web.PendingCount(c.countPending(v)))
	return nil
}

func (c *console) approvals(v *visit) error {
	page := web.Approvals{State: cmp.Or(v.FormValue("state"), "pending"), States: controlplane.ApprovalStates}
	address, ctx := v.live()
	list, err := c.Plane.ListApprovals(ctx, v.who, &hutchv1.ListApprovalsRequest{State: page.State, PageSize: rowsPerPage, PageToken: v.FormValue("page")})
	if err != nil {
		return err
	}
	page.List, page.NextURL, page.LiveURL = list.Approvals, v.nextURL(list.NextPageToken), address
	v.render(web.ApprovalsPage(v.frame, page))
	return nil
}

func (c *console) approval(v *visit) error {
	address, ctx := v.live()
	approval, err := c.Plane.GetApproval(ctx, v.who, &hutchv1.GetApprovalRequest{Id: chi.URLParam(v.Request, "id")})
	if err != nil {
		return err
	}
	v.frame.Path = "/approvals"
	v.render(web.ApprovalPage(v.frame, web.Approval{Approval: approval, LiveURL: address}))
	return nil
}

func (c *console) decide(v *visit) error {
	req := &hutchv1.DecideApprovalRequest{Id: chi.URLParam(v.Request, "id"), Decision: v.PostFormValue("decision"), Note: v.PostFormValue("note")}
	seconds, err := v.number("for_seconds")
	if seconds != nil && req.Decision == "approve" {
		req.ForSeconds = *seconds
	}
	var decided *hutchv1.Approval
	if err == nil {
		decided, err = c.Plane.DecideApproval(v.Context(), v.who, req)
	}
	if err != nil {
		c.fail(v, err)
		return c.approval(v)
	}
	return v.done("/approvals", "The request is %s.", decided.State)
}
