package web

import (
	"fmt"
	"strings"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// RulesForm edits one set of network rules.
type RulesForm struct {
	Title, Action string
	// Kind and Template name a ceiling or a default. They are empty for a sandbox's rules.
	Kind, Template string
	// Rules are nil if they aren't set.
	Rules     *hutchv1.NetworkRules
	CanManage bool
}

// Network is the page of ceilings and defaults.
type Network struct {
	Ceilings, Defaults []RulesForm
	Grants             []string
}

// Secrets is the vault's page.
type Secrets struct {
	List []*hutchv1.Secret
	// Form is what the form holds, if anything. It has no place for a value.
	Form *hutchv1.Secret
	// CanManageOrg is for the secrets of every project.
	CanManageOrg bool
	// ConnectURL is the provider's page for a connection that has just begun.
	ConnectURL, RedirectURI string
}

func destination(c *hutchv1.Connection) string {
	if c.Port == 0 {
		return c.Host
	}
	return fmt.Sprint(c.Host, ":", c.Port)
}

func byteCount(n int64) string {
	size, unit := float64(n), ""
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if size >= 1024 {
			size, unit = size/1024, larger
		}
	}
	if unit == "" {
		return fmt.Sprint(n, " B")
	}
	return fmt.Sprintf("%.1f %s", size, unit)
}

func describePolicy(p *hutchv1.SecretPolicy) string {
	text := p.Mode
	if len(p.Headers) > 0 {
		text += " in " + strings.Join(p.Headers, ", ")
	}
	if len(p.Query) > 0 {
		text += " and ?" + strings.Join(p.Query, ", ?")
	}
	if len(p.Keys) > 0 {
		text += "; only for " + strings.Join(p.Keys, ", ")
	}
	return text
}
