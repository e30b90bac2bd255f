package e2b

import (
	"net/url"
	"strings"
	"time"

	"hutch.dev/hutch/controlplane"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

var nativeStates = map[string][]string{"running": {"running", "resuming"}, "paused": {"paused", "pausing"}}

func listSandboxes(c *call) error {
	query, err := c.query("metadata", "state", "limit", "nextToken", "template", "startedAfter", "order")
	if err != nil {
		return err
	}
	req, since, err := c.listRequest(query)
	if err != nil {
		return err
	}
	c.ctx = controlplane.WithoutHelpers(c.ctx)
	var page *hutchv1.ListSandboxesResponse
	switch order := query.Get("order"); order {
	case "asc":
		page, err = c.plane.ListSandboxesSince(c.step(req), c.who, req, since)
	case "desc", "":
		page, err = do(c, c.plane.ListSandboxes, req)
	default:
		err = invalid("order is %.30q", order).Remedy("Use asc or desc.")
	}
	if err != nil {
		return err
	}
	var items []listedSandbox
	for _, s := range page.Sandboxes {
		if s.CreatedAt.AsTime().Before(since) { // And so are all that follow.
			return replyPage(c, items, "")
		} else if s.OnTimeout == "pause" || s.ExpiresAt == nil || s.ExpiresAt.AsTime().After(time.Now()) { // Else it is about to be ended.
			items = append(items, c.listed(s))
		}
	}
	return replyPage(c, items, page.NextPageToken)
}

func (c *call) listRequest(query url.Values) (req *hutchv1.ListSandboxesRequest, since time.Time, err error) {
	size, err := number(query, "limit", 32)
	if err != nil {
		return nil, since, err
	}
	req = &hutchv1.ListSandboxesRequest{PageSize: int32(size), PageToken: query.Get("nextToken")}
	if req.Template, err = c.templateFilter(query.Get("template")); err != nil {
		return nil, since, err
	} else if req.Metadata, err = metadataFilter(query.Get("metadata")); err != nil {
		return nil, since, err
	}
	states := strings.Join(query["state"], ",")
	if states == "" {
		states = "running,paused"
	}
	for state := range strings.SplitSeq(states, ",") {
		if nativeStates[state] == nil {
			return nil, since, invalid("there is no state %.30q", state).Remedy("Use running, paused or both.")
		}
		req.States = append(req.States, nativeStates[state]...)
	}
	if text := query.Get("startedAfter"); text != "" {
		if since, err = time.Parse(time.RFC3339, text); err != nil {
			return nil, since, invalid("startedAfter is %.40q, which is no RFC 3339 time", text)
		}
	}
	return req, since, nil
}

// metadataFilter reads a query within the query, whose names and values the clients have escaped once more.
func metadataFilter(text string) (map[string]string, error) {
	pairs, err := url.ParseQuery(text)
	if err != nil {
		return nil, invalid("the metadata filter can't be read: %.200v", err)
	}
	plain := func(escaped string) string {
		if text, err := url.PathUnescape(escaped); err == nil {
			return text
		}
		return escaped
	}
	filter := map[string]string{}
	for name := range pairs {
		filter[plain(name)] = plain(pairs.Get(name))
	}
	return filter, nil
}
