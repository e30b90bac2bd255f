package web

import (
	"fmt"
	"slices"
	"strings"

	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// SandboxPreviews is the tab of a sandbox's exposed ports, and the links to them.
type SandboxPreviews struct {
	Sandbox
	Settings *hutchv1.PreviewSettings
	Shares   []string
	Previews []*hutchv1.Preview
	Links    []*hutchv1.PreviewLink
	// Made is a new link, with its token.
	Made *hutchv1.PreviewLink
	// Editing is the port whose form is open.
	Editing string
	// CanUse means that the visitor may run commands in the sandbox, and so expose it.
	CanUse bool
}

// PreviewSettings is the page of what holds for all of an org's previews.
type PreviewSettings struct {
	*hutchv1.PreviewSettings
	Shares []string
}

var shareMeanings = map[string]string{
	"private":       "Those who may run commands in the sandbox",
	"org":           "Every member of the org",
	"authenticated": "Anyone who is signed in",
	"link":          "As private, and whoever has a link",
	"public":        "Anyone, without signing in",
}

// meaningOf allows for an audience, which has everyone sign in.
func meaningOf(p *hutchv1.Preview) string {
	if p.Share == "public" && len(p.Audience) > 0 {
		return shareMeanings["authenticated"]
	}
	return shareMeanings[p.Share]
}

var shareTones = map[string]string{"authenticated": "warn", "public": "warn"}

func (s SandboxPreviews) edited() *hutchv1.Preview {
	if i := slices.IndexFunc(s.Previews, func(p *hutchv1.Preview) bool { return fmt.Sprint(p.Port) == s.Editing }); i >= 0 {
		return s.Previews[i]
	}
	return nil
}

func (s SandboxPreviews) shareOptions() (options []Option) {
	for _, share := range s.Shares {
		option := Option{Value: share, Hint: shareMeanings[share]}
		if slices.Contains(s.Settings.ForbiddenShares, share) {
			option.Hint = "Forbidden in this org"
		}
		options = append(options, option)
	}
	return options
}

// effectiveShare is that of a preview, which is nil if it is yet to be made.
func effectiveShare(p *hutchv1.Preview) string {
	if p == nil || p.Forbidden {
		return "private"
	}
	return p.Share
}

// linkable returns the ports that a link can name.
func (s SandboxPreviews) linkable() (ports []string) {
	for _, p := range s.Previews {
		if effectiveShare(p) == "link" {
			ports = append(ports, fmt.Sprint(p.Port))
		}
	}
	return ports
}

func (s PreviewSettings) forbiddable() (options []Option) {
	for _, share := range s.Shares {
		if share != "private" {
			options = append(options, Option{Value: share, Hint: shareMeanings[share]})
		}
	}
	return options
}

// pattern is the form of a preview's address.
func (s PreviewSettings) pattern() string { return strings.Replace(s.BaseUrl, "://", "://LABEL.", 1) }

func lifetimeField(name string) Field {
	field := Field{Label: "The link works for", Name: name, Value: fmt.Sprint(limits.DefaultLinkSeconds)}
	for _, seconds := range []int32{900, 3600, limits.DefaultLinkSeconds, 7 * 24 * 3600, limits.LinkSeconds} {
		field.Options = append(field.Options, Option{Value: fmt.Sprint(seconds), Label: span(seconds)})
	}
	return field
}

func portList(ports []int32) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(ports), "[]"), " ", ", ")
}

func oneEachLine(items []string) string { return strings.Join(items, "\n") }

// openURL leads by the sign-in where a preview would ask for its link, which those who may use the sandbox don't need.
func openURL(p *hutchv1.Preview) string {
	if p.Share == "link" {
		return p.Url + ".hutch/signin"
	}
	return p.Url
}
