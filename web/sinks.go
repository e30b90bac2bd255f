package web

import (
	"slices"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// Sinks is the list of sinks, with one of them or the form that adds one.
type Sinks struct {
	List []*hutchv1.Sink
	// Chosen names the sink that the next three are of.
	Chosen string
	Log    []*hutchv1.SinkDelivery
	Secret string
	Tested *hutchv1.SinkDelivery
	// Kind is that of the sink to add.
	Kind string
}

var sinkKinds = [][2]string{{"webhook", "Webhook"}, {"s3", "S3"}, {"splunk", "Splunk"}, {"datadog", "Datadog"}, {"slack", "Slack"}, {"email", "Email"}}

func (s Sinks) chosen() *hutchv1.Sink {
	if i := slices.IndexFunc(s.List, func(sink *hutchv1.Sink) bool { return sink.Name == s.Chosen }); i >= 0 {
		return s.List[i]
	}
	return nil
}

func (s Sinks) kind() string {
	if slices.ContainsFunc(sinkKinds, func(kind [2]string) bool { return kind[0] == s.Kind }) {
		return s.Kind
	}
	return "webhook"
}

func notifiesPeople(kind string) bool { return kind == "slack" || kind == "email" }
