// Package sink turns an org's audit records into messages, and sends them to the places that the org has named.
// It keeps no state: the control plane has the cursors and the leases.
package sink

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"hutch.dev/hutch/controlplane/mail"
	"hutch.dev/hutch/internal/limits"
)

// The kinds of sink.
const (
	Webhook = "webhook"
	S3      = "s3"
	Splunk  = "splunk"
	Datadog = "datadog"
	Slack   = "slack"
	Email   = "email"
)

// The streams.
const (
	Audit         = "audit"
	Events        = "events"
	Notifications = "notifications"
)

// What a message may hold, besides one stream's items.
const (
	mixed = "mixed"
	// Notice stands for records that can't be sent.
	Notice = "notice"
	test   = "test"
)

// kind is what one kind of destination takes, and how.
type kind struct {
	// fields are the parts of a Destination that it needs, and optional those that it may have.
	fields, optional []string
	// path is used where a URL has none.
	path string
	// forPeople means that it takes notifications only, and many as one readable message.
	forPeople bool
	// mixes means that a message may hold items of several streams.
	mixes bool
	// batchBytes and batchItems bound a batch, which may always have one record. itemBytes is the most that one item may have.
	batchBytes, batchItems, itemBytes int
	// pace is the least time between two batches.
	pace time.Duration
	// encode returns an item as a part of a message's body.
	encode func(*Sink, item) []byte
	// send returns a note if not everyone has got the message.
	send func(*Sink, context.Context, Message) (note string, err error)
}

const unbounded = 1 << 30

var kinds = map[string]kind{
	// Many web servers take 1 MiB by default.
	Webhook: {fields: []string{"url"}, batchBytes: 256 * limits.KiB, batchItems: 1000, itemBytes: unbounded, encode: encodeForWebhook, send: (*Sink).sendWebhook},
	S3: {
		fields: []string{"bucket", "access_key_id", "credential"}, optional: []string{"url", "prefix", "region"},
		batchBytes: 4 * limits.MiB, batchItems: unbounded, itemBytes: unbounded, pace: 5 * time.Second, encode: encodeForS3, send: (*Sink).sendS3,
	},
	// How much a collector takes is a setting of its own, which a 413 tells.
	Splunk: {
		fields: []string{"url", "credential"}, optional: []string{"index"}, path: "/services/collector/event", mixes: true,
		batchBytes: 512 * limits.KiB, batchItems: 1000, itemBytes: unbounded, encode: encodeForSplunk, send: (*Sink).sendSplunk,
	},
	// Datadog takes 5 MB and 1,000 logs a request. It cuts a log at 1 MB, and says nothing.
	Datadog: {
		fields: []string{"url", "credential"}, path: "/api/v2/logs", mixes: true,
		batchBytes: 2 * limits.MiB, batchItems: 1000, itemBytes: 999_000, encode: encodeForDatadog, send: (*Sink).sendDatadog,
	},
	// Slack takes a message a second.
	Slack: {fields: []string{"url"}, forPeople: true, pace: 2 * time.Second, send: (*Sink).sendSlack},
	Email: {optional: []string{"to"}, forPeople: true, pace: 30 * time.Second, send: (*Sink).sendEmail},
}

// Sink is one of an org's, ready to send.
type Sink struct {
	ID, OrgID, Name, Kind string
	Streams               []string
	Config

	// ConsoleURL is where links lead.
	ConsoleURL string
	// Client is from NewClient.
	Client *http.Client
	Mailer mail.Mailer
	// Recipients are those of an email who are members now.
	Recipients []string
	// Confined has the projects of those who may not see all.
	Confined map[string][]string
	// Failures counts the attempts that have failed in a row.
	Failures int

	// RefusedSize is that of the last message that the destination has called too big, or zero.
	RefusedSize int
	// RefusedSeq is the record that it last called too big alone. No other is left out untried.
	RefusedSeq int64
	// Replay numbers the latest replay, which is of the records up to Reached.
	Replay  int
	Reached int64
}

// Send makes one attempt. Its error is a *Failure. A note says what was amiss with a message that counts as delivered.
func (s *Sink) Send(ctx context.Context, m Message) (note string, err error) {
	return kinds[s.Kind].send(s, ctx, m)
}

// Pace returns how long to wait after a batch. Only people are spared a backlog's full speed.
func (s *Sink) Pace(backlog bool) time.Duration {
	if k := kinds[s.Kind]; k.forPeople || !backlog {
		return k.pace
	}
	return 0
}

// BatchBytes returns how many bytes of records are worth reading for one batch.
func (s *Sink) BatchBytes() int { return cmp.Or(kinds[s.Kind].batchBytes, 4*limits.MiB) }

func (s *Sink) takes(stream string) bool { return slices.Contains(s.Streams, stream) }
