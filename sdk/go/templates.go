package hutch

import (
	"context"
	"io"
	"iter"
	"net/http"
	"net/url"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// Template is one version of a name. Calls take it as NAME, NAME:TAG or NAME@DIGEST.
type Template = hutchv1.Template

// Template returns the version that a name stands for now.
func (c *Client) Template(ctx context.Context, template string) (*Template, error) {
	return call(ctx, c.templates.GetTemplate, &hutchv1.GetTemplateRequest{Template: template})
}

// Templates yields the built-in ones and then the org's, newest first. A name that isn't empty narrows them.
func (c *Client) Templates(ctx context.Context, name string) iter.Seq2[*Template, error] {
	return pages(func(token string) ([]*Template, string, error) {
		res, err := call(ctx, c.templates.ListTemplates, &hutchv1.ListTemplatesRequest{Name: name, PageToken: token})
		return res.GetTemplates(), res.GetNextPageToken(), err
	})
}

// TagTemplate points a tag of the same name at a template.
func (c *Client) TagTemplate(ctx context.Context, template, tag string) (*Template, error) {
	return call(ctx, c.templates.TagTemplate, &hutchv1.TagTemplateRequest{Template: template, Tag: tag})
}

// DeleteTemplate removes every version of NAME, the one of NAME@DIGEST, or the tag of NAME:TAG and its version if that
// has no other. Sandboxes go on running.
func (c *Client) DeleteTemplate(ctx context.Context, template string) error {
	_, err := call(ctx, c.templates.DeleteTemplate, &hutchv1.DeleteTemplateRequest{Template: template})
	return err
}

// ExportTemplate writes a tar archive that ImportTemplate, `docker load` and OCI's tools read.
func (c *Client) ExportTemplate(ctx context.Context, template string, to io.Writer) error {
	return c.receiveBody(ctx, "/v1/templates/"+url.PathEscape(template)+"/archive", to)
}

// ImportTemplate makes a template of an image's archive: an OCI layout or the output of `docker save`, compressed or not.
func (c *Client) ImportTemplate(ctx context.Context, name string, archive io.Reader) (*Template, error) {
	return c.BuildTemplate(ctx, name, Build{Archive: archive})
}

func (c *Client) upload(ctx context.Context, archive io.Reader) (string, error) {
	upload := &hutchv1.Upload{}
	err := c.sendBody(ctx, http.MethodPost, "/v1/uploads", archive, upload)
	return upload.Id, err
}
