package gateway

import (
	"encoding/json"
	"io"
	"net/http"
	"time"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/joining"
	"hutch.dev/hutch/internal/limits"
	api "hutch.dev/hutch/proto/hutch/v1/hutchv1connect"
)

func (m mounter) mountJoining() {
	p := m.plane
	unary(m, api.JoinServiceCreateJoinTokenProcedure, p.CreateJoinToken)
	unary(m, api.JoinServiceListJoinTokensProcedure, p.ListJoinTokens)
	unary(m, api.JoinServiceWithdrawJoinTokenProcedure, p.WithdrawJoinToken)
	unary(m, api.JoinServiceRevokeNodeProcedure, p.RevokeNode)
	unary(m, api.JoinServiceRemoveNodeProcedure, p.RemoveNode)
}

// join needs no credential, as the body is signed.
func (g *gateway) join(w http.ResponseWriter, r *http.Request) {
	ctx, id := controlplane.WithRequestID(g.plane.WithClient(r.Context(), r))
	w.Header().Set(RequestIDHeader, id)
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(stall))
	var answer joining.Answer
	body, err := io.ReadAll(io.LimitReader(r.Body, limits.JoinMessage+1))
	if err != nil {
		err = fault.New(fault.InvalidArgument, "the request's body broke off")
	} else if len(body) > limits.JoinMessage {
		err = fault.New(fault.LimitExceeded, "the request is longer than the limit of %d bytes", limits.JoinMessage)
	} else {
		_ = control.SetReadDeadline(time.Time{})
		answer, err = g.plane.Join(ctx, body)
	}
	if err != nil {
		g.refuse(w, r.WithContext(ctx), err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer)
}
