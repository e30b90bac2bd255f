package hutch

import (
	"cmp"
	"context"
	"io"
	"iter"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// TemplateBuild is a build that is under way or has ended.
type TemplateBuild = hutchv1.TemplateBuild

// StartBuild is BuildTemplate without the wait: the build outlives ctx and this program. It doesn't use b.Log.
func (c *Client) StartBuild(ctx context.Context, name string, b Build) (*TemplateBuild, error) {
	req, err := c.buildRequest(ctx, name, b)
	if err != nil {
		return nil, err
	}
	return call(ctx, c.templates.StartBuild, req)
}

// GetBuild returns one of the project's.
func (c *Client) GetBuild(ctx context.Context, id string) (*TemplateBuild, error) {
	return call(ctx, c.templates.GetBuild, &hutchv1.GetBuildRequest{BuildId: id})
}

// Builds yields the project's, newest first. A template's name that isn't empty narrows them.
func (c *Client) Builds(ctx context.Context, name string) iter.Seq2[*TemplateBuild, error] {
	return pages(func(token string) ([]*TemplateBuild, string, error) {
		res, err := call(ctx, c.templates.ListBuilds, &hutchv1.ListBuildsRequest{Name: name, PageToken: token})
		return res.GetBuilds(), res.GetNextPageToken(), err
	})
}

// CancelBuild asks for a build to stop. One that has ended stays as it is.
func (c *Client) CancelBuild(ctx context.Context, id string) (*TemplateBuild, error) {
	return call(ctx, c.templates.CancelBuild, &hutchv1.CancelBuildRequest{BuildId: id})
}

// BuildLog writes what a build has printed so far, from an offset in bytes, and returns the build.
func (c *Client) BuildLog(ctx context.Context, id string, offset int64, to io.Writer) (*TemplateBuild, error) {
	return c.readBuildLog(ctx, &hutchv1.ReadBuildLogRequest{BuildId: id, Offset: offset}, to)
}

// FollowBuild is BuildLog until the build has ended. A build that fails is a result, not an error: see its State and Error.
func (c *Client) FollowBuild(ctx context.Context, id string, offset int64, to io.Writer) (*TemplateBuild, error) {
	return c.readBuildLog(ctx, &hutchv1.ReadBuildLogRequest{BuildId: id, Offset: offset, Follow: true}, to)
}

func (c *Client) readBuildLog(ctx context.Context, req *hutchv1.ReadBuildLogRequest, to io.Writer) (build *TemplateBuild, _ error) {
	streaming, cancel := context.WithCancel(ctx)
	defer cancel()
	events, err := call(streaming, c.templates.ReadBuildLog, req)
	if err != nil {
		return nil, err
	}
	defer events.Close()
	defer cancel() // Or Close would read the stream to its end.
	for events.Receive() {
		if _, err := cmp.Or(to, io.Discard).Write(events.Msg().Data); err != nil {
			return nil, err
		}
		build = events.Msg().Build
	}
	if build == nil {
		return nil, explain(ctx, cmp.Or(events.Err(), io.ErrUnexpectedEOF))
	}
	return build, nil
}
