package web

import (
	"slices"
	"strings"
	"time"

	"hutch.dev/hutch/internal/e2benv"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// Credentials is the page of keys, or of personal tokens.
type Credentials struct {
	// Noun is "key" or "token".
	Noun string
	List *hutchv1.ListCredentialsResponse
	// PageToken led to this page.
	NextURL, PageToken string
	// Grantable is empty for someone who may only look.
	Grantable []string
	// Scopes are ticked at first.
	Scopes []string
	// Rotating is the id of the one whose form for that is shown.
	Rotating string
	// RotatesAny means that the visitor may rotate what others have made.
	RotatesAny bool
	// Suspended reports whether a key has a suspension of its own.
	Suspended func(id string) bool
	// Secret is that of a credential that has just been made.
	Secret              string
	APIURL, PreviewHost string
}

// ExpiryChoices are the lifetimes, in days, that the form offers. The first is for ever.
var ExpiryChoices = []string{"", "1", "7", "30", "90", "365"}

func expiryOptions() []Option {
	options := []Option{{Label: "Never"}, {Value: "1", Label: "In 1 day"}}
	for _, days := range ExpiryChoices[2:] {
		options = append(options, Option{Value: days, Label: "In " + days + " days"})
	}
	return options
}

var overlapOptions = []Option{
	{Value: "0", Label: "At once"}, {Value: "3600", Label: "In 1 hour"}, {Value: "86400", Label: "In 1 day"}, {Value: "604800", Label: "In 7 days"},
}

func (c Credentials) lead(f Frame) string {
	if c.Noun == "key" {
		return "A key lets a program or an agent use the sandboxes of the project " + f.Who.Project + ". It can't make other keys, or approve anything."
	}
	return "A personal token acts as you, within its scopes and in one project. Give agents an API key instead."
}

// mayRotate is whether the visitor would be let: they learn the new secret.
func (c Credentials) mayRotate(f Frame, credential *hutchv1.Credential) bool {
	return credential.Project == f.Who.Project && (credential.MadeBy == f.Who.Email || c.RotatesAny) &&
		!slices.ContainsFunc(credential.Scopes, func(scope string) bool { return !slices.Contains(c.Grantable, scope) })
}

func credentialState(c *hutchv1.Credential) string {
	switch {
	case c.RevokedAt != nil:
		return "revoked"
	case c.ExpiresAt != nil && c.ExpiresAt.AsTime().Before(time.Now()):
		return "expired"
	}
	return "active"
}

func (c Credentials) exports() string {
	variable := "HUTCH_API_KEY"
	if c.Noun == "token" {
		variable = "HUTCH_TOKEN"
	}
	return "export HUTCH_URL=" + c.APIURL + "\nexport " + variable + "=" + c.Secret
}

func (c Credentials) e2bExports() string {
	lines := strings.TrimSpace(e2benv.Lines(c.APIURL, c.PreviewHost, c.Secret))
	return "export " + strings.ReplaceAll(lines, "\n", "\nexport ")
}
