package node

import (
	"context"
	"maps"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/egress"
)

// trustVariables lead the programs that bring CAs of their own to the sandbox's.
var trustVariables = []string{
	"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO",
	"AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "CARGO_HTTP_CAINFO", "DENO_CERT",
}

// furnish brings the agent's env and CAs up to date, before a call. The caller holds mu.
func (s *sandbox) furnish(ctx context.Context) error {
	// Only once, as a replica of an older Hutch sends no bundles.
	patience := askPatience
	if s.awaited {
		patience = 0
	}
	want, known := s.slot.door.Furnishings(ctx, patience)
	if s.awaited = ctx.Err() == nil; !known && (!s.awaited || s.given != nil && s.given.Env != nil) {
		return ctx.Err()
	}
	// Before it has the value.
	if c := s.claim; want.Delivers && !c.Handed {
		c.Handed = true
		if err := s.setClaim(c); err != nil {
			return err
		}
	}
	env := map[string]string{}
	ask := func(req *guestproto.Request) error { return box.Ask(ctx, s.slot.box, req, askPatience, nil) }
	if want.Trust != "" && (s.given == nil || s.given.Trust != want.Trust) {
		err := ask(&guestproto.Request{Op: guestproto.OpTrust, Certificates: want.Trust})
		if fault.Is(err, fault.SandboxUnreachable) {
			return err
		} else if err != nil {
			// A full disk, say. The call that frees it must get through, and the next one tries again.
			s.node.Log.DebugContext(ctx, "a sandbox has not taken its CAs", "sandbox", s.claim.SandboxID, "error", err)
			want.Trust = ""
		} else {
			s.onTrust(ctx)
		}
	}
	if want.Trust != "" {
		for _, name := range trustVariables {
			env[name] = guestproto.TrustPath
		}
	}
	if own := s.claim.Image; own != nil {
		maps.DeleteFunc(env, func(name, _ string) bool { _, set := own.Config.Env[name]; return set })
	}
	maps.Copy(env, s.claim.Env)
	maps.Copy(env, want.Env)
	if s.given == nil || !maps.Equal(env, s.given.Env) {
		s.given = nil
		if err := ask(&guestproto.Request{Op: guestproto.OpConfigure, Env: env}); err != nil {
			return err
		}
	}
	s.given = &egress.Furnishings{Env: env, Trust: want.Trust}
	return nil
}

// furnishEarly installs a new sandbox's CAs while its first call is on its way. If it fails, that call tries again.
func (s *sandbox) furnishEarly(first *slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slot != first || first.box == nil || first.parked || s.suspended.Load() || s.claim.Held != "" {
		return
	}
	// A secret's value waits for a call: until then it can be withdrawn without a trace.
	if want, known := first.door.Furnishings(context.Background(), 0); known && !want.Delivers {
		_ = s.furnish(context.Background())
	}
}
