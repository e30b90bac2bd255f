package console

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

func (c *console) mountAudit(router chi.Router) {
	router.Get("/audit", c.page("Audit", c.signedIn(c.audit)))
	router.Post("/audit/verify", c.page("Audit", c.signedIn(c.verifyAudit)))
	router.Post("/audit/retention", c.page("Audit", c.signedIn(c.setAuditRetention)))
}

// audit serves a search as a page, a file or a live stream.
func (c *console) audit(v *visit) error {
	filter, err := controlplane.AuditFilterOf(v.URL.Query(), "page", "export", "in")
	switch format := v.FormValue("export"); {
	case err != nil:
		c.fail(v, err)
		v.render(web.AuditPage(v.frame, web.Audit{Query: v.URL.Query()}))
		return nil
	case format != "":
		return c.exportAudit(v, filter, format)
	case v.Header.Get("Accept") == eventStream:
		return c.tailAudit(v, filter)
	}
	return c.showAudit(v, filter, nil)
}

func (c *console) showAudit(v *visit, filter *hutchv1.AuditFilter, verified *hutchv1.VerifyAuditResponse) error {
	v.frame.Path = "/audit"
	list, err := c.Plane.SearchAudit(v.Context(), v.who, &hutchv1.SearchAuditRequest{Filter: filter, PageSize: rowsPerPage, PageToken: v.FormValue("page")})
	if fault.Is(err, fault.PermissionDenied) {
		return err
	} else if err != nil {
		c.fail(v, err)
	}
	v.render(web.AuditPage(v.frame, web.Audit{
		Query: v.URL.Query(), List: list, NextURL: v.nextURL(list.GetNextPageToken()), Verified: verified, People: c.people(v),
		CanVerify: v.who.CanEverywhere(controlplane.AuditRead), CanManage: v.who.Can(controlplane.AuditManage),
	}))
	return nil
}

// people puts names to records, for those who may see the members.
func (c *console) people(v *visit) map[string]string {
	people := map[string]string{}
	if v.who.Can(controlplane.MembersRead) && v.who.Can(controlplane.AuditRead) {
		list, _ := c.Plane.ListMembers(v.Context(), v.who, &hutchv1.ListMembersRequest{})
		for _, member := range list.GetMembers() {
			people["person:"+member.AccountId] = member.Email
		}
	}
	return people
}

func (c *console) verifyAudit(v *visit) error {
	filter, err := controlplane.AuditFilterOf(v.URL.Query(), "in")
	if err != nil {
		return err
	}
	verified, err := c.Plane.VerifyAudit(v.Context(), v.who, &hutchv1.VerifyAuditRequest{Checkpoint: strings.Trim(v.PostFormValue("checkpoint"), " \t\r\n\uFEFF")})
	if err != nil {
		c.fail(v, blame(err, "checkpoint", fault.InvalidArgument))
	}
	return c.showAudit(v, filter, verified)
}

func (c *console) setAuditRetention(v *visit) error {
	days, err := v.number("days")
	if err == nil {
		_, err = c.Plane.SetAuditRetention(v.Context(), v.who, &hutchv1.SetAuditRetentionRequest{Days: *cmp.Or(days, new(int32))})
	}
	if err != nil {
		c.fail(v, err)
		return c.showAudit(v, nil, nil)
	}
	return v.done("/audit", "Records are kept for %d days.", *days)
}

func (c *console) exportAudit(v *visit, filter *hutchv1.AuditFilter, format string) error {
	file := &heldFile{w: v.w, name: "audit." + format, kind: controlplane.AuditFormats[format]}
	return file.finish(c.Plane.ExportAudit(v.Context(), v.who, filter, format, file))
}

// tailAudit sends table rows as server-sent events. A page that refreshed itself instead would fill the trail with its own searches.
func (c *console) tailAudit(v *visit, filter *hutchv1.AuditFilter) error {
	if after, err := strconv.ParseInt(v.Header.Get("Last-Event-Id"), 10, 64); err == nil {
		filter.After = &after
	}
	events, people := &eventWriter{visit: v}, c.people(v)
	return events.finish(c.Plane.TailAudit(v.Context(), v.who, &hutchv1.TailAuditRequest{Filter: filter}, func(batch *hutchv1.TailAuditResponse) error {
		return events.send(batch.After, web.LiveAuditRows(batch.Records, people))
	}))
}
