package controlplane

import "context"

// MailConfig says how mail is sent.
type MailConfig struct{}

// runSinks delivers until ctx ends.
func (p *Plane) runSinks(context.Context) {}
