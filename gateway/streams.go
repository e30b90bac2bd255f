package gateway

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/coder/websocket"
	"github.com/go-chi/chi/v5"
	"golang.org/x/crypto/ssh"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/gateway/sshd"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/wsstream"
)

// mountStreams adds the routes that become byte streams. They are WebSockets, which every proxy passes.
func (g *gateway) mountStreams(r chi.Router) {
	server := sshd.New(g.plane, g.log)
	r.Get("/v1/sandboxes/{id}/ports/{port}", g.stream(g.forward))
	r.Get("/v1/sandboxes/{id}/ssh", g.stream(func(ctx context.Context, r *http.Request, upgrade upgrade) error {
		return server.Serve(ctx, actor(ctx), chi.URLParam(r, "id"), r.URL.Query().Get("user"), upgrade)
	}))
	r.Get("/v1/sandboxes/{id}/ssh/host-key", g.hostKey)
}

// upgrade is called once the request has been allowed, so that a refusal is a plain answer.
type upgrade = func() (*wsstream.Conn, error)

func (g *gateway) stream(serve func(context.Context, *http.Request, upgrade) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		var conn *wsstream.Conn
		answered := false
		err := serve(ctx, r, func() (*wsstream.Conn, error) {
			offered := strings.Split(strings.ReplaceAll(strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), ","), " ", ""), ",")
			unfit := fault.New(fault.InvalidArgument, "this route takes a WebSocket with the subprotocol %s", wsstream.Protocol).
				Remedy("Use the CLI or an SDK. A proxy in front of Hutch has to pass WebSockets on.")
			if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") || !slices.Contains(offered, wsstream.Protocol) {
				return nil, unfit
			}
			answered = true
			ws, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{wsstream.Protocol}})
			if err != nil {
				return nil, unfit
			}
			conn = wsstream.New(ws)
			go conn.KeepAlive(ctx, cancel)
			return conn, nil
		})
		switch {
		case !answered:
			g.refuse(w, r, err)
		case conn == nil:
		case err != nil:
			_ = g.public(ctx, err)
			conn.Fail(fault.From(err))
		default:
			conn.Close()
		}
	}
}

func (g *gateway) forward(ctx context.Context, r *http.Request, upgrade upgrade) error {
	port, err := strconv.Atoi(chi.URLParam(r, "port"))
	if err != nil {
		return fault.New(fault.InvalidArgument, "the port %.30q is not a number", chi.URLParam(r, "port"))
	}
	return g.plane.Forward(ctx, actor(ctx), chi.URLParam(r, "id"), port, func() (controlplane.Caller, error) { return upgrade() })
}

func (g *gateway) hostKey(w http.ResponseWriter, r *http.Request) {
	raw, err := g.plane.GetSSHHostKey(r.Context(), actor(r.Context()), chi.URLParam(r, "id"))
	if err != nil {
		g.refuse(w, r, err)
		return
	}
	key, _ := ssh.NewPublicKey(raw)
	w.Header().Set("Content-Type", "text/plain")
	_, _ = w.Write(ssh.MarshalAuthorizedKey(key)) //nolint:gosec // Nothing in it is the caller's.
}
