package console

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

func (c *console) policy(v *visit) error { return c.showPolicy(v, web.Policy{}) }

// showPolicy fills in all but what a form has just led to. The editor keeps what was typed.
func (c *console) showPolicy(v *visit, page web.Policy) (err error) {
	ctx, level, key := v.Context(), v.FormValue("level"), v.FormValue("key")
	version, _ := strconv.ParseInt(v.FormValue("version"), 10, 64)
	if page.Shown, err = c.Plane.GetPolicy(ctx, v.who, &hutchv1.GetPolicyRequest{Level: level, KeyId: key, Version: version}); err != nil {
		return err
	}
	inForce, inForceErr := c.Plane.ListPolicies(ctx, v.who, &hutchv1.ListPoliciesRequest{})
	history, historyErr := c.Plane.ListPolicyVersions(ctx, v.who, &hutchv1.ListPolicyVersionsRequest{Level: level, KeyId: key, PageSize: 10})
	starters, startersErr := c.Plane.ListStarterPolicies(ctx, v.who, &hutchv1.ListStarterPoliciesRequest{})
	keys, keysErr := &hutchv1.ListCredentialsResponse{}, error(nil)
	if v.who.Can(controlplane.KeysRead) {
		keys, keysErr = c.Plane.ListCredentials(ctx, v.who, &hutchv1.ListCredentialsRequest{Kind: controlplane.KindKey})
	}
	if err := cmp.Or(inForceErr, historyErr, startersErr, keysErr); err != nil {
		return err
	}
	page.InForce, page.History, page.Starters, page.Keys = inForce.Policies, history.Versions, starters.Sources, keys.Credentials
	page.CanManage = v.who.Can(controlplane.PolicyManage) && page.Shown.Level != "system" &&
		(page.Shown.Level != "org" || v.who.CanEverywhere(controlplane.PolicyManage))
	page.CanReplay = v.who.Can(controlplane.AuditRead)
	page.Source, page.Base = cmp.Or(starters.Sources[v.FormValue("starter")], page.Shown.Source), append(history.Versions, nil)[0].GetVersion()
	if v.PostForm.Has("source") {
		page.Source, page.Action, page.Attributes = v.PostFormValue("source"), v.PostFormValue("action"), v.PostFormValue("attributes")
		if page.Base, err = strconv.ParseInt(v.PostFormValue("base"), 10, 64); err != nil {
			page.Base = 0
		}
	}
	v.render(web.PolicyPage(v.frame, page))
	return nil
}

// submitPolicy does what the button that was pressed says.
func (c *console) submitPolicy(v *visit) (err error) {
	// A browser sends line breaks as CRLF.
	draft := &hutchv1.Draft{Level: v.FormValue("level"), KeyId: v.FormValue("key"), Source: strings.ReplaceAll(v.PostFormValue("source"), "\r\n", "\n")}
	var page web.Policy
	switch do := v.PostFormValue("do"); do {
	case "simulate":
		page.Simulation, err = c.Plane.SimulatePolicy(v.Context(), v.who, &hutchv1.SimulatePolicyRequest{Draft: draft})
	case "explain":
		req := &hutchv1.ExplainPolicyRequest{Action: v.PostFormValue("action"), Attributes: attributes(v.PostFormValue("attributes")), Draft: draft}
		page.Explanation, err = c.Plane.ExplainPolicy(v.Context(), v.who, req)
		err = blame(err, "attributes", fault.InvalidArgument)
	case "apply", "remove":
		base, _ := strconv.ParseInt(v.PostFormValue("base"), 10, 64)
		req := &hutchv1.ApplyPolicyRequest{Level: draft.Level, KeyId: draft.KeyId, Remove: do == "remove", IfVersion: &base}
		if !req.Remove {
			req.Source = draft.Source
		}
		notice := map[string]string{"apply": "The policy is in force.", "remove": "The policy is removed."}[do]
		applied, err := c.Plane.ApplyPolicy(v.Context(), v.who, req)
		if err != nil {
			c.fail(v, err)
		} else if len(applied.Warnings) == 0 {
			return v.done("/policy?"+url.Values{"level": {draft.Level}, "key": {draft.KeyId}}.Encode(), "%s", notice)
		} else {
			page.Warnings, v.frame.Notice = applied.Warnings, notice
			v.PostForm.Del("source")
		}
	default:
		page.Checked, err = c.Plane.CheckPolicy(v.Context(), v.who, &hutchv1.CheckPolicyRequest{Source: draft.Source})
		page.Warnings = page.Checked.GetWarnings()
	}
	if err != nil {
		c.fail(v, err)
	}
	return c.showPolicy(v, page)
}

// attributes reads lines of NAME=VALUE.
func attributes(text string) *structpb.Struct {
	all := &structpb.Struct{Fields: map[string]*structpb.Value{}}
	for line := range strings.Lines(text) {
		if name, value, _ := strings.Cut(strings.TrimSpace(line), "="); name != "" {
			all.Fields[strings.TrimSpace(name)] = structpb.NewStringValue(strings.TrimSpace(value))
		}
	}
	return all
}

func (c *console) suggestPolicy(v *visit) error {
	suggestion, err := c.Plane.SuggestPolicy(v.Context(), v.who, &hutchv1.SuggestPolicyRequest{SandboxIds: strings.Fields(v.PostFormValue("sandboxes"))})
	if err != nil {
		c.fail(v, blame(err, "sandboxes", fault.InvalidArgument, fault.SandboxNotFound, fault.LimitExceeded))
	}
	v.frame.Path = "/policy"
	return c.showPolicy(v, web.Policy{Suggestion: suggestion})
}
