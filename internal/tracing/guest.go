package tracing

import (
	"time"

	"go.opentelemetry.io/otel/trace"

	"hutch.dev/hutch/internal/traceparent"
)

// Command is what an agent, which has no OpenTelemetry, has said of one.
type Command struct {
	// Started and Ended are in Unix nanoseconds. Ended is zero while it runs.
	Started, Ended int64
	Exited         bool
	ExitCode       int
}

// ReportCommand adds the guest's span to a call that began at since, under the node's span if that has one.
// The agent is not believed beyond the call's own times.
func (s *Span) ReportCommand(node traceparent.Parent, since time.Time, c Command) {
	if s == nil {
		return
	} else if node.Trace != s.Parent().Trace {
		node = s.Parent()
	}
	end := time.Now().UnixNano()
	start := min(max(c.Started, since.UnixNano()), end)
	if c.Ended != 0 {
		end = min(max(c.Ended, start), end)
	}
	guest := s.of.start(Guest, node, "command", trace.WithTimestamp(time.Unix(0, start)))
	if guest == nil {
		return
	} else if c.Exited {
		guest.SetNumber("process.exit.code", c.ExitCode)
	}
	guest.span.End(trace.WithTimestamp(time.Unix(0, end)))
}
