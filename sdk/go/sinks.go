package hutch

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

type (
	// Sink is a place that gets the org's audit records, events or notifications.
	// Every call on one needs a personal token with the scope audit.manage.
	Sink = hutchv1.Sink
	// SinkDestination is where a sink sends, with its credential. Nothing returns one.
	SinkDestination = hutchv1.SinkDestination
	// SinkDelivery is one attempt to send.
	SinkDelivery = hutchv1.SinkDelivery
)

// SinkOptions describe a new sink.
type SinkOptions struct {
	// Kind is "webhook", "s3", "splunk", "datadog", "slack" or "email".
	Kind        string
	Destination *SinkDestination
	// Streams are "audit", "events" and "notifications". The default is the last for Slack and email, and else the first two.
	Streams []string
	// FromStart begins with the oldest record that is kept, not with the next.
	FromStart bool
}

// CreateSink adds a sink. A webhook's has its signing secret, this once.
func (c *Client) CreateSink(ctx context.Context, name string, o SinkOptions) (*Sink, error) {
	return call(ctx, c.sinks.CreateSink, &hutchv1.CreateSinkRequest{Name: name, Kind: o.Kind, Streams: o.Streams, Destination: o.Destination, FromStart: o.FromStart})
}

// Sinks lists the org's, by name.
func (c *Client) Sinks(ctx context.Context) ([]*Sink, error) {
	res, err := call(ctx, c.sinks.ListSinks, &hutchv1.ListSinksRequest{})
	return res.GetSinks(), err
}

// SinkChange leaves what it doesn't set as it is.
type SinkChange struct {
	// Destination replaces all of the old one, its credential too. A webhook gets a new signing secret.
	Destination *SinkDestination
	Streams     []string
	Paused      *bool
}

// UpdateSink changes a sink, which keeps its cursor. One that was failing tries again at once.
func (c *Client) UpdateSink(ctx context.Context, name string, change SinkChange) (*Sink, error) {
	return call(ctx, c.sinks.UpdateSink, &hutchv1.UpdateSinkRequest{Name: name, Streams: change.Streams, Destination: change.Destination, Paused: change.Paused})
}

// RotateSinkSecret returns a webhook with its new signing secret. The old one signs too for the overlap.
func (c *Client) RotateSinkSecret(ctx context.Context, name string, overlap time.Duration) (*Sink, error) {
	return call(ctx, c.sinks.RotateSinkSecret, &hutchv1.RotateSinkSecretRequest{Name: name, OverlapSeconds: new(seconds(overlap))})
}

// DeleteSink deletes a sink, with its credential and its log.
func (c *Client) DeleteSink(ctx context.Context, name string) error {
	_, err := call(ctx, c.sinks.DeleteSink, &hutchv1.DeleteSinkRequest{Name: name})
	return err
}

// TestSink sends a test message now. If that fails, the error is sink_failed.
func (c *Client) TestSink(ctx context.Context, name string) (*SinkDelivery, error) {
	return call(ctx, c.sinks.TestSink, &hutchv1.TestSinkRequest{Name: name})
}

// ReplaySink has a sink go on from the record with this sequence number.
func (c *Client) ReplaySink(ctx context.Context, name string, from int64) (*Sink, error) {
	return call(ctx, c.sinks.ReplaySink, &hutchv1.ReplaySinkRequest{Name: name, FromSeq: from})
}

// ReplaySinkSince has a sink go on from the first record of this time or later.
func (c *Client) ReplaySinkSince(ctx context.Context, name string, since time.Time) (*Sink, error) {
	return call(ctx, c.sinks.ReplaySink, &hutchv1.ReplaySinkRequest{Name: name, FromTime: timestamppb.New(since)})
}

// SinkDeliveries returns a sink's latest attempts, newest first.
func (c *Client) SinkDeliveries(ctx context.Context, name string) ([]*SinkDelivery, error) {
	res, err := call(ctx, c.sinks.ListSinkDeliveries, &hutchv1.ListSinkDeliveriesRequest{Name: name})
	return res.GetDeliveries(), err
}
