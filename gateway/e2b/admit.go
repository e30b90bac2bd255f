package e2b

import (
	"cmp"
	"net/http"
	"strings"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/e2benv"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/secret"
)

const (
	sandboxHeader = "E2b-Sandbox-Id"
	accessHeader  = "X-Access-Token"
	trafficHeader = "E2b-Traffic-Access-Token"
)

// builtinUser is whom E2B's programs expect to be. A tenant's template has a user of its own.
const builtinUser = "user"

func anyone(*call) error { return nil }

// withKey serves a route of the API.
func (d *door) withKey(serve handler) http.HandlerFunc { return d.handle(admitKey, serve) }

// inSandbox serves a route of a sandbox, which takes its access token.
func (d *door) inSandbox(serve handler) http.HandlerFunc { return d.handle(admitAccess, serve) }

// admitKey takes an API key, or a personal token as an agent's.
func admitKey(c *call) error {
	key := cmp.Or(c.r.Header.Get("X-Api-Key"), bearer(c.r))
	who, err := c.plane.Authenticate(c.ctx, secret.New(e2benv.NativeKey(strings.TrimSpace(key))), controlplane.KindKey, controlplane.KindToken)
	c.who = who.AsAgent()
	return err
}

func bearer(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

func admitAccess(c *call) error { return c.admitPass(accessHeader, controlplane.PassAccess) }

func (c *call) admitPass(header string, use controlplane.PassUse) error {
	b, err := c.plane.BearerOfPass(c.ctx, secret.New(c.r.Header.Get(header)), use)
	if err != nil {
		return err
	}
	return c.enter(b)
}

// enter has the call act in the bearer's sandbox, unless it is addressed to another.
func (c *call) enter(b controlplane.Bearer) error {
	if named := c.r.Header.Get(sandboxHeader); named != "" && named != b.Sandbox {
		return fault.New(fault.Unauthenticated, "the token is not valid for sandbox %.30q", named).Remedy("Use the one that creating or connecting to it gave.")
	}
	if c.who, c.sandbox = b.Who, b.Sandbox; b.Builtin {
		c.defaultUser = builtinUser
	}
	return nil
}

// user returns whom an RPC acts as inside the sandbox. Its Basic credential is only that name.
func (c *call) user() string {
	name, _, _ := c.r.BasicAuth()
	return cmp.Or(name, c.defaultUser)
}
