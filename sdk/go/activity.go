package hutch

import (
	"context"
	"iter"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

type (
	// Metrics are a sandbox's samples, or why there are none.
	Metrics = hutchv1.Metrics
	// Sample is what a sandbox used at one time.
	Sample = hutchv1.Sample
	// TimelineEntry is a command, a connection or an approval.
	TimelineEntry = hutchv1.TimelineEntry
)

// Metrics returns what the sandbox has used in the last hour. It neither wakes it nor keeps it awake.
func (s *Sandbox) Metrics(ctx context.Context) (*Metrics, error) {
	return call(ctx, s.client.sandboxes.GetMetrics, &hutchv1.GetMetricsRequest{SandboxId: s.ID})
}

// TimelineFilter narrows a timeline.
type TimelineFilter struct {
	// Kinds are any of "command", "connection" and "approval". The default is all that the caller may see.
	Kinds []string
	// PageSize is how many are fetched at a time.
	PageSize int32
}

// Timeline yields what the sandbox did, newest first, also after it has ended.
func (s *Sandbox) Timeline(ctx context.Context, f TimelineFilter) iter.Seq2[*TimelineEntry, error] {
	return pages(func(token string) ([]*TimelineEntry, string, error) {
		res, err := call(ctx, s.client.sandboxes.ListTimeline, &hutchv1.ListTimelineRequest{SandboxId: s.ID, Kinds: f.Kinds, PageSize: f.PageSize, PageToken: token})
		return res.GetEntries(), res.GetNextPageToken(), err
	})
}
