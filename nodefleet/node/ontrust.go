package node

import (
	"context"

	"hutch.dev/hutch/internal/guestproto"
)

// onTrust runs the template's program for new CAs, if it has one, before any call can need them. The caller holds mu.
func (s *sandbox) onTrust(ctx context.Context) {
	var program string
	if own := s.claim.Image; own != nil && !own.Build { // What it wrote in a build would stay in the layer.
		program = own.Config.Env[guestproto.OnTrustVariable]
	} else if own == nil && s.claim.Template != s.node.base.Digest {
		if t, err := s.node.Templates.Find(s.claim.Template); err == nil {
			program = t.Image.Env[guestproto.OnTrustVariable]
		}
	}
	if program == "" {
		return
	}
	run := &guestproto.Request{Op: guestproto.OpProbe, Argv: []string{program}, MaxOutput: tailSize, TimeoutMS: askPatience.Milliseconds()}
	// It is not run again for the same CAs, so a caller who hangs up must not end it.
	if exit, said, err := observe(context.WithoutCancel(ctx), s.slot.box, run, 2*askPatience); err != nil || exit == nil || exit.Code != 0 {
		s.node.Log.DebugContext(ctx, "a template's program for new CAs has failed", "sandbox", s.claim.SandboxID, "output", said, "error", err)
	}
}
