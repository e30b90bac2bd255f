package e2b

import (
	"context"
	"net/http"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"hutch.dev/hutch/controlplane"
)

// call is one request.
type call struct {
	*door
	w   http.ResponseWriter
	r   *http.Request
	ctx context.Context //nolint:containedctx // It is the request's.
	who controlplane.Actor
	// sandbox is set once a request to a sandbox has shown a token for it, and defaultUser with it.
	sandbox, defaultUser string
	// refuse answers with an error. A handler that has begun its answer replaces it.
	refuse  func(error)
	idTaken atomic.Bool
}

type handler func(*call) error

// handle serves a route, once admit has said who calls.
func (d *door) handle(admit, serve handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, id := controlplane.WithRequestID(d.plane.WithClient(r.Context(), r))
		w.Header().Set("Hutch-Request-Id", id)
		c := &call{door: d, w: w, r: r, ctx: ctx}
		c.refuse = c.refuseAsJSON
		if err := admit(c); err != nil {
			c.refuse(d.plane.CountFailure(ctx, err))
		} else if err := serve(c); err != nil {
			c.refuse(err)
		}
	}
}

// step returns the context of one action. The first has the id that the caller is told, and each other its own, which pairs its records.
// The message is what an approver sees, and what the approval is bound to. These clients can't repeat a call after one, so the action waits.
func (c *call) step(message proto.Message) context.Context {
	ctx := c.ctx
	if c.idTaken.Swap(true) {
		ctx, _ = controlplane.WithRequestID(ctx)
	}
	return controlplane.WithWaitingCall(ctx, message, nil)
}

// do carries out one action as the caller.
func do[Req proto.Message, Res any](c *call, action func(context.Context, controlplane.Actor, Req) (Res, error), req Req) (Res, error) {
	return action(c.step(req), c.who, req)
}

// glance is do for a read that the translation needs and the caller didn't ask for. It is recorded only if it is refused, and wakes nothing.
func glance[Req proto.Message, Res any](c *call, action func(context.Context, controlplane.Actor, Req) (Res, error), req Req) (Res, error) {
	return action(controlplane.AsRefresh(c.ctx), c.who, req)
}
