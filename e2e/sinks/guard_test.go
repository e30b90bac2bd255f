package sinks

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestASinkReachesOnlyWhatTheOrgMay(t *testing.T) {
	o, r := newOrg(t), receive(t, nil)
	create := func(url string) error {
		return Err(o.CreateSink(t.Context(), "hook", hutch.SinkOptions{Kind: "webhook", Destination: &hutch.SinkDestination{Url: url}, Streams: []string{"events"}}))
	}
	test := func() string { return Refused(t, Err(o.TestSink(t.Context(), "hook")), "sink_failed").Message }
	Refused(t, create(strings.Replace(r.URL, "https", "http", 1)), "invalid_argument")
	for address, why := range map[string]string{"https://private.test": "a private address", "https://node.test": "a node address", "https://missing.test": "no host named"} {
		Contains(t, Refused(t, create(address), "sink_failed").Message, why)
	}
	OK(t, create(r.URL))
	Refused(t, create(r.URL), "name_taken")
	Must(o.TestSink(t.Context(), "hook"))

	// A grant to one project is not the org's.
	o.sql(`UPDATE private_grants SET project = 'default' WHERE org_id = $1`)
	Contains(t, test(), "a loopback address")
	o.record(1, 10, "event", "test.event")
	o.await("hook", "problem LIKE '%a loopback address'")
	Equal(t, "requests", len(r.all()), 1)

	// A name is judged again whenever it is dialled.
	move := func(url string) {
		Must(o.UpdateSink(t.Context(), "hook", hutch.SinkChange{Destination: &hutch.SinkDestination{Url: url}, Paused: new(true)}))
	}
	Refused(t, Err(o.UpdateSink(t.Context(), "hook", hutch.SinkChange{Destination: &hutch.SinkDestination{Url: r.URL}})), "sink_failed")
	move("https://untrusted.test/" + o.id)
	Contains(t, test(), "TLS certificate")
	o.sql(`INSERT INTO private_grants VALUES ($1, '', '10.77.0.0/24')`)
	move("https://private.test/" + o.id)
	o.sql(`DELETE FROM private_grants WHERE org_id = $1`)
	Contains(t, test(), "a private address")
	Equal(t, "what the world saw", len(outside.Seen(o.id)), 0)
	o.sql(`INSERT INTO private_grants VALUES ($1, '', '10.77.0.0/24')`)
	_, _ = o.TestSink(t.Context(), "hook")
	Equal(t, "what it saw with a grant", len(outside.Seen(o.id)), 1)
}

func TestSinksAreAnOrgsOwn(t *testing.T) {
	o, r := newOrg(t), receive(t, nil)
	stranger, ctx := signUp(t, dev.URL, database), t.Context()
	o.add("hook", "webhook", &hutch.SinkDestination{Url: r.URL + "/private-text"}, "events")
	calls := func(c *hutch.Client) []error {
		return []error{
			Err(c.UpdateSink(ctx, "hook", hutch.SinkChange{Paused: new(true)})), Err(c.RotateSinkSecret(ctx, "hook", 0)), Err(c.TestSink(ctx, "hook")),
			Err(c.ReplaySink(ctx, "hook", 1)), Err(c.SinkDeliveries(ctx, "hook")), c.DeleteSink(ctx, "hook"),
		}
	}
	for _, err := range calls(stranger.Client) {
		Refused(t, err, "sink_not_found")
	}
	for _, err := range append(calls(o.agent), Err(o.agent.Sinks(ctx)), Err(o.agent.CreateSink(ctx, "mail", hutch.SinkOptions{Kind: "email"}))) {
		Refused(t, err, "permission_denied")
	}
	for _, verb := range []string{"update", "pause", "rotate", "test", "replay", "delete"} {
		page := Page(stranger.browser.PostForm(dev.URL+"/sinks/"+verb, url.Values{"name": {"hook"}, "paused": {"true"}, "from": {"1"}, "stream": {"audit"}}))
		if Contains(t, page, "has no sink hook"); strings.Contains(page, "private-text") {
			t.Errorf("a stranger saw %s", page)
		}
	}
	stranger.record(1, 10, "event", "test.theirs")
	stranger.chain()
	o.record(1, 10, "event", "test.ours")
	o.catchUp("hook")
	o.await("hook", "version = 1")
	Equal(t, "the stranger's sinks, and what ours got", []int{len(Must(stranger.Sinks(ctx))), len(r.all()), len(r.events("test.ours"))}, []int{0, 1, 1})

	for want, options := range map[string]hutch.SinkOptions{
		"no kind of sink": {Kind: "pigeon"}, "no stream": {Kind: "email", Streams: []string{"all"}}, "only the stream notifications": {Kind: "email", Streams: []string{"audit"}},
		"not a member of the org": {Kind: "email", Destination: &hutch.SinkDestination{To: []string{o.email, stranger.email}}},
	} {
		Contains(t, Refused(t, Err(o.CreateSink(ctx, "mail", options)), "invalid_argument").Message, want)
	}
	for _, err := range []error{
		Err(o.CreateSink(ctx, "No Name", hutch.SinkOptions{Kind: "email"})), Err(o.ReplaySink(ctx, "hook", 0)), Err(o.ReplaySink(ctx, "hook", -1)),
		Err(o.ReplaySink(ctx, "hook", 1<<40)), Err(o.ReplaySinkSince(ctx, "hook", time.Now().Add(time.Hour))),
	} {
		Refused(t, err, "invalid_argument")
	}
	Contains(t, fmt.Sprint(Err(o.cli("", "sink", "add", "slack", "slack", "--url", r.URL+"/services/a"))), "is its credential")
	for _, err := range calls(o.Client) {
		OK(t, err)
	}
}
