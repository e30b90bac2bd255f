package web

import (
	"slices"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// ShownState is a sandbox's state, or "lost", or "suspended" for one that would be running.
func ShownState(s *hutchv1.Sandbox) string {
	if s.Loss != nil && s.EndReason == "" {
		return "lost"
	} else if s.State == "running" && s.SuspendedAt != nil {
		return "suspended"
	}
	return s.State
}

func suspensionHeadline(u *hutchv1.Suspension) string {
	switch {
	case u.OrgId == "":
		return "The whole installation is suspended."
	case u.Kind == "emergency":
		return "The emergency stop is on."
	}
	return "This org is suspended."
}

// suspensionPages are where an org lifts each kind.
var suspensionPages = map[string]Link{
	"payment": {Label: "Go to billing", URL: "/billing"}, "credit": {Label: "Go to billing", URL: "/billing"}, "cap": {Label: "Go to spending caps", URL: "/spending-caps"},
}

func (f Frame) stopped() bool {
	return slices.ContainsFunc(f.Suspensions, func(u *hutchv1.Suspension) bool { return u.Kind == "emergency" })
}
