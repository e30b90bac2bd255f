package console

import (
	"maps"
	"slices"
	"strings"

	"hutch.dev/hutch/controlplane"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

// lines returns the items of a field that has one on each line.
func (v *visit) lines(field string) (items []string) {
	for line := range strings.Lines(v.PostFormValue(field)) {
		if line = strings.Trim(line, " \t\r\n\uFEFF"); line != "" {
			items = append(items, line)
		}
	}
	return items
}

func (v *visit) rules() *hutchv1.NetworkRules {
	return &hutchv1.NetworkRules{Mode: v.PostFormValue("mode"), Allow: v.lines("allow"), Deny: v.lines("deny"), Http: v.lines("http")}
}

func (c *console) network(v *visit) error {
	policy, err := c.Plane.GetNetworkPolicy(v.Context(), v.who, &hutchv1.GetNetworkPolicyRequest{})
	if err != nil {
		return err
	}
	forms := []web.RulesForm{
		{Title: "The org's ceiling", Kind: controlplane.OrgCeiling, Rules: policy.OrgCeiling},
		{Title: "The project's ceiling", Kind: controlplane.ProjectCeiling, Rules: policy.ProjectCeiling},
		{Title: "The project's default", Kind: controlplane.DefaultRules, Rules: policy.ProjectDefault},
	}
	templates := slices.AppendSeq(c.templateNames(v, false), maps.Keys(policy.TemplateDefaults))
	slices.Sort(templates)
	for _, name := range slices.Compact(templates) {
		forms = append(forms, web.RulesForm{Title: "The default of the template " + name, Kind: controlplane.DefaultRules, Template: name, Rules: policy.TemplateDefaults[name]})
	}
	for i := range forms {
		forms[i].Action, forms[i].CanManage = "/network", v.who.Can(controlplane.OrgManage)
	}
	v.render(web.NetworkPage(v.frame, web.Network{Ceilings: forms[:2], Defaults: forms[2:], Grants: policy.Grants}))
	return nil
}

func (c *console) setNetworkPolicy(v *visit) error {
	req := &hutchv1.SetNetworkPolicyRequest{Kind: v.PostFormValue("kind"), Template: v.PostFormValue("template")}
	if v.PostFormValue("unset") == "" {
		req.Rules = v.rules()
	}
	if _, err := change(v, c.Plane.SetNetworkPolicy, req); err != nil {
		c.fail(v, err)
		return c.network(v)
	}
	return v.done("/network", "The rules are changed.")
}
