package web

import (
	"strings"
	"time"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// Account is a person's own page.
type Account struct {
	// Confined means that the session is of one org's provider.
	Confined, HasPassword, TwoStep bool
	RecoveryCodes                  int
	// SessionID is the visitor's.
	SessionID  string
	Sessions   []Session
	Identities []Identity
}

// Session is a sign-in. OrgName is set if it is confined.
type Session struct {
	ID, Method, Address, UserAgent string
	CreatedAt, LastUsedAt          time.Time
	OrgName                        string
}

// Identity is a link to a provider. OrgName is set for an org's.
type Identity struct {
	ID, Issuer string
	CreatedAt  time.Time
	OrgName    string
}

// Login is what a terminal asks for, as the control plane gives it.
type Login struct {
	Name, Address string
	Elsewhere     bool
	At            time.Time
	Scopes, Extra []string
}

// QRCode is what sets an authenticator up: a key, and the path that draws it in a square of Size.
type QRCode struct {
	Key, Path string
	Size      int
}

// SSO is the page of an org's provider.
type SSO struct {
	*hutchv1.Sso
	// Roles are all that the org has.
	Roles []string
}

// CLILogin is a terminal's request for a token.
type CLILogin struct {
	Login
	Code string
	// Places are where the token can be. Barred orgs have to confirm the person first.
	Places []Option
	Barred []Org
}

func (s SSO) hasVerifiedDomain() bool {
	for _, d := range s.Domains {
		if d.VerifiedAt != nil {
			return true
		}
	}
	return false
}

// groupRows end with an empty one, for adding.
func (s SSO) groupRows() []*hutchv1.GroupRole {
	return append(s.GroupRoles[:len(s.GroupRoles):len(s.GroupRoles)], &hutchv1.GroupRole{Role: "member"})
}

func (s SSO) defaultOptions() []Option {
	options := []Option{{Label: "No role"}}
	for _, role := range s.Roles {
		if role != "owner" {
			options = append(options, Option{Value: role})
		}
	}
	return options
}

func (s SSO) secretHint() string {
	if s.Issuer == "" {
		return "Empty for a public client."
	}
	return "Empty keeps the present one."
}

// browserOf makes a guess from a User-Agent. The order matters, as browsers name those that they imitate.
func browserOf(userAgent string) string {
	first := func(names ...string) string {
		for _, name := range names {
			if mark, label, _ := strings.Cut(name, "="); strings.Contains(userAgent, mark) {
				return label
			}
		}
		return ""
	}
	browser := first("Edg=Edge", "OPR/=Opera", "Firefox/=Firefox", "FxiOS=Firefox", "Chrome/=Chrome", "CriOS=Chrome", "Safari/=Safari", "curl/=curl")
	system := first("iPhone=iPhone", "iPad=iPad", "Android=Android", "Windows=Windows", "Macintosh=macOS", "CrOS=ChromeOS", "Linux=Linux")
	switch {
	case browser == "":
		return "Unknown browser"
	case system == "":
		return browser
	}
	return browser + " on " + system
}
