package console

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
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
	filter, err := controlplane.AuditFilterOf(v.URL.Query(), "page", "export")
	switch format := v.FormValue("export"); {
	case err != nil:
		c.fail(v, err)
		v.render(web.AuditPage(v.frame, web.Audit{Query: v.URL.Query()}))
		return nil
	case format != "":
		return c.exportAudit(v, filter, format)
	case v.Header.Get("Accept") == "text/event-stream":
		return c.tailAudit(v, filter)
	}
	return c.showAudit(v, filter, nil)
}

func (c *console) showAudit(v *visit, filter *hutchv1.AuditFilter, verified *hutchv1.VerifyAuditResponse) error {
	v.frame.Path = "/audit"
	list, err := c.Plane.SearchAudit(v.Context(), v.who, &hutchv1.SearchAuditRequest{Filter: filter, PageToken: v.FormValue("page")})
	if fault.Is(err, fault.PermissionDenied) {
		return err
	} else if err != nil {
		c.fail(v, err)
	}
	v.render(web.AuditPage(v.frame, web.Audit{
		Query: v.URL.Query(), List: list, NextURL: v.nextURL(list.GetNextPageToken()), Verified: verified, CanManage: v.who.Can(controlplane.AuditManage),
	}))
	return nil
}

func (c *console) verifyAudit(v *visit) error {
	filter, err := controlplane.AuditFilterOf(v.URL.Query())
	if err != nil {
		return err
	}
	verified, err := c.Plane.VerifyAudit(v.Context(), v.who, &hutchv1.VerifyAuditRequest{Checkpoint: strings.Trim(v.PostFormValue("checkpoint"), " \t\r\n\uFEFF")})
	if err != nil {
		c.fail(v, err)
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
	return v.redirect("/audit")
}

// attachment holds its headers back until the first byte, so that an error before that can still be a page.
type attachment struct {
	w       http.ResponseWriter
	format  string
	started bool
}

func (a *attachment) Write(p []byte) (int, error) {
	if !a.started {
		a.started = true
		a.w.Header().Set("Content-Type", controlplane.AuditFormats[a.format])
		a.w.Header().Set("Content-Disposition", `attachment; filename="audit.`+a.format+`"`)
	}
	return a.w.Write(p)
}

func (c *console) exportAudit(v *visit, filter *hutchv1.AuditFilter, format string) error {
	file := &attachment{w: v.w, format: format}
	err := c.Plane.ExportAudit(v.Context(), v.who, filter, format, file)
	if err == nil {
		_, err = file.Write(nil)
	} else if file.started {
		// Cutting the connection is the only way left to say that the file is not whole.
		panic(http.ErrAbortHandler)
	}
	return err
}

// tailAudit sends table rows as server-sent events. A page that refreshed itself instead would fill the trail with its own searches.
func (c *console) tailAudit(v *visit, filter *hutchv1.AuditFilter) error {
	if after, err := strconv.ParseInt(v.Header.Get("Last-Event-Id"), 10, 64); err == nil {
		filter.After = &after
	}
	started := false
	err := c.Plane.TailAudit(v.Context(), v.who, &hutchv1.TailAuditRequest{Filter: filter}, func(batch *hutchv1.TailAuditResponse) error {
		started = true
		v.w.Header().Set("Content-Type", "text/event-stream")
		var rows bytes.Buffer
		if err := web.LiveAuditRows(batch.Records).Render(v.Context(), &rows); err != nil {
			return err
		}
		data, _ := json.Marshal(rows.String())
		fmt.Fprintf(v.w, "id: %d\ndata: %s\n\n", batch.After, data)
		return http.NewResponseController(v.w).Flush()
	})
	if started {
		return nil // The browser connects again.
	}
	return err
}
