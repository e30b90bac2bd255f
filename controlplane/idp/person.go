package idp

import (
	"context"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/secret"
)

// maxSubject is OpenID Connect's own limit.
const maxSubject = 255

// Person is what a provider says of someone.
type Person struct {
	Subject, Email string
	EmailVerified  bool
	Groups         []string
}

type claims map[string]any

// describe reads the ID token, if there is one, and asks the user info endpoint for what that leaves out.
func (p *Provider) describe(ctx context.Context, subject string, id *oidc.IDToken, token *oauth2.Token) (Person, error) {
	if subject == "" || len(subject) > maxSubject || !utf8.ValidString(subject) || strings.ContainsFunc(subject, unicode.IsControl) {
		return Person{}, failure(nil, "its ID token has no fit subject")
	}
	var signed, asked claims
	if id != nil && (id.Subject != subject || id.Claims(&signed) != nil) {
		return Person{}, failure(nil, "its ID token is about someone else")
	}
	groups := p.config.GroupsClaim
	hasEmail := signed["email"] != nil && signed["email_verified"] != nil
	if (!hasEmail || groups != "" && signed[groups] == nil) && p.oidc.UserInfoEndpoint() != "" {
		info, err := p.oidc.UserInfo(ctx, oauth2.StaticTokenSource(token))
		if err != nil {
			return Person{}, failure(err, "its user info endpoint refused")
		} else if info.Subject != subject || info.Claims(&asked) != nil {
			return Person{}, failure(nil, "its user info is about someone else")
		}
	}
	// An address and the word that it is verified come from one place, or they might be about two addresses.
	source, person := signed, Person{Subject: subject}
	if !hasEmail && asked["email"] != nil {
		source = asked
	}
	person.Email, _ = source["email"].(string)
	person.EmailVerified = source["email_verified"] == true || source["email_verified"] == "true"
	if person.Groups = signed.list(groups); person.Groups == nil {
		person.Groups = asked.list(groups)
	}
	return person, nil
}

// list takes a lone string for a list of one, as some providers send that.
func (c claims) list(name string) (all []string) {
	values, ok := c[name].([]any)
	if !ok {
		values = []any{c[name]}
	}
	for _, value := range values {
		if text, ok := value.(string); ok {
			all = append(all, text)
		}
	}
	return all
}

func refreshOf(token *oauth2.Token) secret.String {
	if len(token.RefreshToken) > limits.RefreshToken {
		return secret.String{}
	}
	return secret.New(token.RefreshToken)
}
