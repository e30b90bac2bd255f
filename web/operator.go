package web

import (
	"cmp"
	"net/url"

	"hutch.dev/hutch/internal/plan"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func operatorTabs(f Frame) []Link {
	tabs := []Link{
		{Label: "Orgs", URL: "/operator"}, {Label: "Nodes", URL: NodesURL}, {Label: "Join tokens", URL: JoinTokensURL},
		{Label: "Plans", URL: "/operator/plans"}, {Label: "Suspensions", URL: "/operator/suspensions"},
		{Label: "Abuse flags", URL: "/operator/flags"}, {Label: "Trace a report", URL: "/operator/trace"}, {Label: "Wait-list", URL: "/operator/wait-list"},
	}
	if f.Payments {
		tabs = append(tabs, Link{Label: "Stripe", URL: "/operator/differences"})
	}
	for i := range tabs {
		tabs[i].Current = tabs[i].URL == f.Path
	}
	return tabs
}

// AllOrgs is a page of the operator's list.
type AllOrgs struct {
	Orgs                  []*hutchv1.OrgSummary
	Plans                 []*hutchv1.PlanSummary
	Search, Plan, NextURL string
}

func planOptions(first Option, plans []*hutchv1.PlanSummary) []Option {
	options := []Option{first}
	for _, p := range plans {
		options = append(options, Option{Value: p.Name})
	}
	return options
}

// OperatedOrg is one org, as the operator sees it.
type OperatedOrg struct {
	*hutchv1.OrgDetails
	Plans       []*hutchv1.PlanSummary
	Suspensions []*hutchv1.Suspension
	Flags       []*hutchv1.AbuseFlag
	// Billing is nil without Stripe. NextURL has the rest of the ledger.
	Billing *hutchv1.Billing
	Ledger  []*hutchv1.LedgerEntry
	NextURL string
	// Once makes a form that is sent twice grant credit once.
	Once string
}

func operatedURL(orgID string) string { return "/operator/orgs/" + url.PathEscape(orgID) }

func (o OperatedOrg) planOptions() []Option {
	first := Option{Value: "default"}
	for _, p := range o.Plans {
		if p.IsDefault {
			first.Label = "The default, now " + p.Name
		}
	}
	return planOptions(first, o.Plans)
}

// hasUnknownPlan means that the plans file no longer has the one that the org was given.
func hasUnknownPlan(o *hutchv1.OrgSummary) bool {
	return o.AssignedPlan != "" && o.AssignedPlan != o.Plan
}

func planColumns(plans []*hutchv1.PlanSummary) []string {
	columns := []string{"Limit"}
	for _, p := range plans {
		columns = append(columns, p.Name+map[bool]string{true: " (default)"}[p.IsDefault])
	}
	return columns
}

func plannedValue(p *hutchv1.PlanSummary, name string) string {
	return cmp.Or(p.Limits[name], map[bool]string{false: plan.Unlimited, true: "open"}[name == plan.Egress])
}

// liftAsOperator returns the button for a suspension. Back is the org whose page it is on, if any.
func liftAsOperator(u *hutchv1.Suspension, back string) Action {
	a := Action{Label: "Lift", URL: "/operator/unsuspend", Fields: []string{"kind", u.Kind, "back", back}}
	switch {
	case u.KeyId != "":
		a.Fields, a.About = append(a.Fields, "key", u.KeyId), "the key "+u.KeyName
	case u.OrgId != "":
		a.Fields, a.About = append(a.Fields, "orgs", u.OrgId), u.OrgName
	default:
		a.Fields, a.About = append(a.Fields, "everything", "on"), "everything"
	}
	a.Confirm = "Lift the " + u.Kind + " suspension of " + a.About + "?"
	if u.Kind == "payment" || u.Kind == "credit" || u.Kind == "cap" {
		a.Confirm += " Billing suspends it again while the cause lasts."
	}
	return a
}

// WaitList is a page of it.
type WaitList struct {
	List            *hutchv1.ListSignUpsResponse
	Search, NextURL string
	// Unmailed has just been admitted, and Link is theirs.
	Unmailed, Link string
}

var signUpLeads = map[string]string{
	"open":     "Sign-up is open, so nobody has to wait.",
	"invite":   "Sign-up is by invitation, so only those whom you or an org invite get an account.",
	"waitlist": "Whoever signs up waits here until you admit them, or an org invites them.",
}

// Trace is a search for the sandbox behind an abuse report.
type Trace struct {
	Target, At, Within string
	// Found is nil before a search.
	Found *hutchv1.TraceReportResponse
}
