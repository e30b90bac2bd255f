package console

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

// buildTemplate takes one word for an image, and anything longer for a Dockerfile.
func (c *console) buildTemplate(v *visit) error {
	// A browser sends line breaks as CRLF.
	req := &hutchv1.BuildTemplateRequest{
		Name: v.PostFormValue("name"), Dockerfile: strings.ReplaceAll(v.PostFormValue("source"), "\r\n", "\n"), NoCache: v.PostForm.Has("no_cache"),
	}
	if words := strings.Fields(req.Dockerfile); len(words) == 1 {
		req.Image, req.Dockerfile = words[0], ""
	}
	if start := strings.TrimSpace(v.PostFormValue("start")); start != "" {
		req.Start = &hutchv1.TemplateCommand{Shell: start}
	}
	if allow := v.lines("allow"); allow != nil {
		req.Network = &hutchv1.NetworkRules{Allow: allow}
	}
	port, err := v.number("ready_port")
	var build *hutchv1.TemplateBuild
	if req.ReadyPort = *cmp.Or(port, new(int32)); err == nil {
		build, err = change(v, c.Plane.StartBuild, req)
	}
	if err != nil {
		c.fail(v, blame(blame(err, "source", fault.BuildFailed, fault.InvalidArgument), "allow", fault.NetworkForbidden))
		return c.templates(v)
	}
	return v.redirect("/templates/builds/" + build.Id)
}

func (c *console) builds(v *visit) error {
	address, ctx := v.live()
	list, err := c.Plane.ListBuilds(ctx, v.who, &hutchv1.ListBuildsRequest{PageSize: rowsPerPage, PageToken: v.FormValue("page")})
	if err != nil {
		return err
	}
	v.render(web.BuildsPage(v.frame, web.Builds{List: list.Builds, NextURL: v.nextURL(list.NextPageToken), LiveURL: address}))
	return nil
}

// build serves one as a page, or its log as a file or a live stream.
func (c *console) build(v *visit) error {
	id := chi.URLParam(v.Request, "build")
	if v.Form.Has("download") {
		return c.downloadLog(v, id)
	} else if v.Header.Get("Accept") == eventStream {
		return c.followLog(v, id)
	}
	address, ctx := v.live()
	build, err := c.Plane.GetBuild(ctx, v.who, &hutchv1.GetBuildRequest{BuildId: id})
	if err != nil {
		return err
	}
	page := web.Build{TemplateBuild: build, From: max(0, build.LogBytes-limits.ShownLog)}
	if build.EndedAt == nil {
		page.LiveURL = address
	}
	if !v.partial() {
		var log []byte
		err := c.Plane.ReadBuildLog(ctx, v.who, &hutchv1.ReadBuildLogRequest{BuildId: id, Offset: page.From}, func(event *hutchv1.BuildLogEvent) error {
			log, page.To = append(log, event.Data...), event.NextOffset
			return nil
		})
		if err != nil {
			return err
		} else if _, whole, found := bytes.Cut(log, []byte("\n")); found && page.From > 0 && len(whole) > 0 {
			log = whole
		}
		page.Log = string(log)
	}
	v.frame.Title = web.BuildTitle(build)
	v.render(web.BuildPage(v.frame, page))
	return nil
}

func (c *console) downloadLog(v *visit, id string) error {
	file := &heldFile{w: v.w, name: "build.log", kind: "text/plain; charset=utf-8"}
	return file.finish(c.Plane.ReadBuildLog(v.Context(), v.who, &hutchv1.ReadBuildLogRequest{BuildId: id}, func(event *hutchv1.BuildLogEvent) error {
		_, err := file.Write(event.Data)
		return err
	}))
}

func (c *console) followLog(v *visit, id string) error {
	offset, _ := strconv.ParseInt(cmp.Or(v.Header.Get("Last-Event-Id"), v.FormValue("offset")), 10, 64)
	events := &eventWriter{visit: v}
	req := &hutchv1.ReadBuildLogRequest{BuildId: id, Offset: offset, Follow: true}
	return events.finish(c.Plane.ReadBuildLog(v.Context(), v.who, req, func(event *hutchv1.BuildLogEvent) error {
		if err := events.send(event.NextOffset, web.LogLines(string(event.Data))); err != nil || event.Build == nil {
			return err
		}
		fmt.Fprint(v.w, "event: end\ndata:\n\n")
		return http.NewResponseController(v.w).Flush()
	}))
}

func (c *console) cancelBuild(v *visit) error {
	build, err := change(v, c.Plane.CancelBuild, &hutchv1.CancelBuildRequest{BuildId: chi.URLParam(v.Request, "build")})
	if err != nil {
		return err
	}
	return v.redirect("/templates/builds/" + build.Id)
}
