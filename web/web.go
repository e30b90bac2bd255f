// Package web is how the console's pages look. It decides nothing: package console fills them in.
package web

import (
	"embed"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// Static holds the files under /static/.
//
//go:embed static
var Static embed.FS

// Frame is what surrounds a page.
type Frame struct {
	Title string
	// Path marks the current page in the navigation.
	Path string
	// Who is nil for a visitor who has not signed in.
	Who *hutchv1.WhoAmIResponse
	// Error is shown above the page's content.
	Error *fault.Error
}

// Entry is the sign-up or the sign-in form.
type Entry struct {
	Email      string
	SetupToken string
}

// Sandboxes is a page of the sandbox list.
type Sandboxes struct {
	List *hutchv1.ListSandboxesResponse
	// Noticed are about to be deleted, whichever page they are on.
	Noticed   []*hutchv1.Sandbox
	All       bool
	CanManage bool
	NextURL   string
}

// Placement is the page of floors and nodes.
type Placement struct {
	*hutchv1.Placement
	// Templates each get a row.
	Templates []string
	CanManage bool
}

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

func format(t *timestamppb.Timestamp, layout string) string { return t.AsTime().Format(layout) }

func sentence(message string) string {
	// One that starts with what someone typed, such as an email address, keeps its case.
	if first, _, _ := strings.Cut(message, " "); first != "" && strings.Trim(first, "abcdefghijklmnopqrstuvwxyz") == "" {
		message = strings.ToUpper(message[:1]) + message[1:]
	}
	return message + "."
}

const example = `from hutch import Sandbox

with Sandbox.create() as sb:
    print(sb.exec("uname -a").stdout)`
