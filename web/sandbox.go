package web

import hutchv1 "hutch.dev/hutch/proto/hutch/v1"

// Sandbox is one sandbox's page.
type Sandbox struct {
	*hutchv1.Sandbox
	CanManage bool
	// ForkKey makes a form that is sent twice fork once. It is empty for someone who may not fork.
	ForkKey string
	Form    RulesForm
	// Lendable are the names of the vault's secrets that it doesn't have.
	Lendable []string
	List     *hutchv1.ListConnectionsResponse
	Verdicts []string
	NextURL  string
}

// Path returns the page's own.
func (s Sandbox) Path() string { return "/sandboxes/" + s.Id }
