package console

import (
	"strconv"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"
	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

func (c *console) mountSink(router chi.Router) {
	router.Get("/sinks", c.page("Sinks", c.signedIn(func(v *visit) error { return c.showSinks(v, web.Sinks{Chosen: v.FormValue("name")}) })))
	for path, change := range map[string]sinkChange{
		"/sinks": c.createSink, "/sinks/update": c.updateSink, "/sinks/pause": c.pauseSink, "/sinks/rotate": c.rotateSink,
		"/sinks/test": c.testSink, "/sinks/replay": c.replaySink, "/sinks/delete": c.deleteSink,
	} {
		router.Post(path, c.page("Sinks", c.signedIn(c.changingSink(change))))
	}
}

func (c *console) showSinks(v *visit, page web.Sinks) error {
	v.frame.Path = "/sinks"
	list, err := c.Plane.ListSinks(v.Context(), v.who, &hutchv1.ListSinksRequest{})
	if err != nil {
		return err
	}
	if page.List, page.Kind = list.Sinks, v.FormValue("kind"); page.Chosen != "" {
		log, err := c.Plane.ListSinkDeliveries(v.Context(), v.who, &hutchv1.ListSinkDeliveriesRequest{Name: page.Chosen})
		if page.Log = log.GetDeliveries(); err != nil && v.frame.Error == nil {
			c.fail(v, err)
		}
	}
	v.render(web.SinkList(v.frame, page))
	return nil
}

// sinkChange acts on the named sink, and may put something on the page that follows.
type sinkChange func(v *visit, name string, page *web.Sinks) error

func (c *console) changingSink(change sinkChange) func(*visit) error {
	return func(v *visit) error {
		name := strings.ToLower(strings.TrimSpace(v.PostFormValue("name")))
		page := web.Sinks{Chosen: name}
		if err := change(v, name, &page); err != nil {
			c.fail(v, err)
		} else if page.Chosen == "" {
			return v.done("/sinks", "The sink is deleted.")
		} else if page.Secret == "" && page.Tested == nil {
			return v.done("/sinks?name="+name, "Saved.")
		}
		return c.showSinks(v, page)
	}
}

func (v *visit) destination() *hutchv1.SinkDestination {
	field := v.PostFormValue
	return &hutchv1.SinkDestination{
		Url: field("url"), Credential: field("credential"), Bucket: field("bucket"), Prefix: field("prefix"), Region: field("region"),
		AccessKeyId: field("access_key_id"), Index: field("index"), To: strings.Fields(strings.ReplaceAll(field("to"), ",", " ")),
	}
}

// streams refuses a form with none ticked, which the API would take to mean the default.
func (v *visit) streams() ([]string, error) {
	if v.PostForm["stream"] == nil {
		return nil, fault.New(fault.InvalidArgument, "no stream is ticked").Remedy("Tick one at least.").On("stream")
	}
	return v.PostForm["stream"], nil
}

func (c *console) createSink(v *visit, name string, page *web.Sinks) error {
	req := &hutchv1.CreateSinkRequest{Name: name, Kind: v.PostFormValue("kind"), Destination: v.destination(), FromStart: v.PostFormValue("from_start") != ""}
	var s *hutchv1.Sink
	var err error
	if req.Streams, err = v.streams(); err == nil {
		s, err = c.Plane.CreateSink(v.Context(), v.who, req)
	}
	if page.Secret = s.GetSecret(); err != nil {
		page.Chosen = ""
	}
	return err
}

func (c *console) updateSink(v *visit, name string, page *web.Sinks) (err error) {
	req := &hutchv1.UpdateSinkRequest{Name: name}
	if v.PostFormValue("part") == "destination" {
		req.Destination = v.destination()
	} else if req.Streams, err = v.streams(); err != nil {
		return err
	}
	s, err := c.Plane.UpdateSink(v.Context(), v.who, req)
	page.Secret = s.GetSecret()
	return err
}

func (c *console) pauseSink(v *visit, name string, _ *web.Sinks) error {
	_, err := c.Plane.UpdateSink(v.Context(), v.who, &hutchv1.UpdateSinkRequest{Name: name, Paused: new(v.PostFormValue("paused") == "true")})
	return err
}

func (c *console) rotateSink(v *visit, name string, page *web.Sinks) error {
	s, err := c.Plane.RotateSinkSecret(v.Context(), v.who, &hutchv1.RotateSinkSecretRequest{Name: name})
	page.Secret = s.GetSecret()
	return err
}

func (c *console) testSink(v *visit, name string, page *web.Sinks) (err error) {
	page.Tested, err = c.Plane.TestSink(v.Context(), v.who, &hutchv1.TestSinkRequest{Name: name})
	return err
}

func (c *console) replaySink(v *visit, name string, _ *web.Sinks) error {
	req, from := &hutchv1.ReplaySinkRequest{Name: name}, strings.TrimSpace(v.PostFormValue("from"))
	req.FromSeq, _ = strconv.ParseInt(from, 10, 64)
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04 UTC", "2006-01-02 15:04", time.DateOnly} {
		if since, err := time.Parse(layout, from); err == nil {
			req.FromTime = timestamppb.New(since)
		}
	}
	if req.FromSeq == 0 && req.FromTime == nil {
		return fault.New(fault.InvalidArgument, "%.40q is neither a record's number nor a time", from).Remedy("Write it as 1, or as 2026-01-31 09:00 in UTC.").On("from")
	}
	_, err := c.Plane.ReplaySink(v.Context(), v.who, req)
	return blame(err, "from", fault.InvalidArgument)
}

func (c *console) deleteSink(v *visit, name string, page *web.Sinks) error {
	page.Chosen = ""
	_, err := c.Plane.DeleteSink(v.Context(), v.who, &hutchv1.DeleteSinkRequest{Name: name})
	return err
}
