package controlplane

import (
	"context"
	"strconv"
	"strings"
	"time"

	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/metrics"
	"hutch.dev/hutch/internal/reqctx"
	"hutch.dev/hutch/internal/tracing"
)

var actions = metrics.Counter("actions_total", "Actions that have ended, from any door or from the replica itself, by their error's code.", "action", "code", "result")

// observed counts an action, and makes it a span.
func observed(ctx context.Context, who Actor, a action) (_ context.Context, end func(*error)) {
	subject := reqctx.Subject{Org: who.orgID}
	if ids.Valid(a.sandbox) {
		subject.Sandbox = a.sandbox
	}
	reqctx.Concerns(ctx, subject)
	ctx, span := tracing.Start(ctx, a.name)
	span.Set("hutch.org", subject.Org)
	span.Set("hutch.sandbox", subject.Sandbox)
	if span != nil {
		span.Set("hutch.request.id", RequestID(ctx))
	}
	name := a.name
	return ctx, func(err *error) {
		code := metrics.CodeOf(*err)
		label, result := metrics.Outcome(code)
		actions.WithLabelValues(name, label, result).Inc()
		span.EndWith(code)
	}
}

// taskName takes the node's name off the end of what a job does, as it must not become a label.
func (p *Plane) taskName(what string) string {
	if i := strings.LastIndexByte(what, ' '); i > 0 {
		if _, err := p.fleet.Node(what[i+1:]); err == nil {
			return what[:i] + " a node"
		}
	}
	return what
}

var creates = metrics.Seconds("create_duration_seconds", "How long the creates took that succeeded, with any wait for room or for an approval.", "from_pool")

// timeCreate knows one by its results.
func timeCreate(results details, began time.Time, err error) {
	if fromPool, ok := results["from_pool"].(bool); ok && err == nil && results["repeats"] == nil {
		creates.WithLabelValues(strconv.FormatBool(fromPool)).Observe(time.Since(began).Seconds())
	}
}

var repaired = metrics.Counter("repairs_total", "Steps that the replica has taken by itself for one sandbox, secret or org, such as a timeout or a lost call's rest.", "result")

// countRepair returns err.
func countRepair(ctx context.Context, err error) error {
	if _, result := metrics.Outcome(metrics.CodeOf(err)); ctx.Err() == nil {
		repaired.WithLabelValues(result).Inc()
	}
	return err
}
