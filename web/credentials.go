package web

import (
	"time"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// Credentials is the page of keys, or of personal tokens.
type Credentials struct {
	// Noun is "key" or "token".
	Noun    string
	List    *hutchv1.ListCredentialsResponse
	NextURL string
	// Grantable is empty for someone who may only look.
	Grantable []string
	// What the form holds.
	Name, ExpiryDays string
	Scopes           []string
	// Secret is that of a credential that has just been made.
	Secret string
	APIURL string
}

// ExpiryChoices are the lifetimes, in days, that the form offers. The first is for ever.
var ExpiryChoices = []string{"", "1", "7", "30", "90", "365"}

func expiryLabel(days string) string {
	switch days {
	case "":
		return "Never"
	case "1":
		return "In 1 day"
	}
	return "In " + days + " days"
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
