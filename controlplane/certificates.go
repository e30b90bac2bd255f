package controlplane

import (
	"hutch.dev/hutch/controlplane/acme"
	"hutch.dev/hutch/controlplane/vault"
)

// ACME returns what gets the installation's certificates.
func (p *Plane) ACME(config acme.Config) (*acme.Manager, error) {
	return acme.New(config, acme.Installation{Queries: p.queries, Sealer: vault.FromKeyring(p.config.Keys), Network: p.config.Outbound, Log: p.config.Log})
}
