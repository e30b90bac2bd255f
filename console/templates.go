package console

import (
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
	v.render(web.TemplatesPage(v.frame, web.Templates{List: list.Templates, NextURL: v.nextURL(list.NextPageToken)}))
	return nil
}

func (c *console) deleteTemplate(v *visit) error {
	if _, err := c.Plane.DeleteTemplate(v.Context(), v.who, &hutchv1.DeleteTemplateRequest{Template: v.PostFormValue("template")}); err != nil {
		c.fail(v, err)
		return c.templates(v)
	}
	return v.done("/templates", "The version is removed.")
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
