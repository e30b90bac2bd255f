package console

import (
	"net/http"
	"strings"

	"hutch.dev/hutch/controlplane"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

func (c *console) templates(v *visit) error {
	list, err := c.Plane.ListTemplates(v.Context(), v.who, &hutchv1.ListTemplatesRequest{PageToken: v.FormValue("page")})
	if err != nil {
		return err
	}
	v.frame.Path = "/templates"
	page := web.Templates{List: list, CanWrite: v.who.Can(controlplane.TemplatesWrite), NextURL: v.nextURL(list.NextPageToken)}
	if v.Method == http.MethodPost {
		page.Name, page.Source = v.PostFormValue("name"), v.PostFormValue("source")
	}
	v.render(web.TemplatesPage(v.frame, page))
	return nil
}

// buildTemplate takes one word for an image, and anything longer for a Dockerfile.
func (c *console) buildTemplate(v *visit) error {
	req := &hutchv1.BuildTemplateRequest{Name: v.PostFormValue("name"), Dockerfile: v.PostFormValue("source")}
	if words := strings.Fields(req.Dockerfile); len(words) == 1 {
		req.Image, req.Dockerfile = words[0], ""
	}
	return c.showTemplates(v, c.Plane.BuildTemplate(v.Context(), v.who, req, func(*hutchv1.BuildEvent) error { return nil }))
}

func (c *console) deleteTemplate(v *visit) error {
	_, err := c.Plane.DeleteTemplate(v.Context(), v.who, &hutchv1.DeleteTemplateRequest{Template: v.PostFormValue("template")})
	return c.showTemplates(v, err)
}

func (c *console) showTemplates(v *visit, err error) error {
	if err != nil {
		c.fail(v, err)
		return c.templates(v)
	}
	return v.redirect("/templates")
}

// templateNames returns those on the first page of the list, for a form.
func (c *console) templateNames(v *visit) []string {
	names := []string{controlplane.DefaultTemplate}
	if v.who.Can(controlplane.TemplatesRead) {
		list, _ := c.Plane.ListTemplates(v.Context(), v.who, &hutchv1.ListTemplatesRequest{})
		for _, t := range list.GetTemplates() {
			names = append(names, t.Name)
		}
	}
	return names
}
