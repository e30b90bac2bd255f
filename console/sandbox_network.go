package console

import (
	"slices"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

func (c *console) sandboxNetwork(v *visit) error {
	tab, ctx, err := c.openTab(v, "network")
	if err != nil {
		return err
	}
	page := web.SandboxNetwork{Sandbox: tab, Verdicts: controlplane.Verdicts, Verdict: v.word("verdict")}
	v.w.Header().Del("Hx-Refresh") // It would lose what is being typed into the rules.
	page.List, err = c.Plane.ListConnections(ctx, v.who, &hutchv1.ListConnectionsRequest{
		SandboxId: page.Id, Verdict: page.Verdict, PageSize: shownRows, PageToken: v.FormValue("page"),
	})
	if err != nil {
		return err
	}
	page.NextURL = v.nextURL(page.List.NextPageToken)
	page.Form = web.RulesForm{
		Title: "Network rules", Action: page.URL("network"), Rules: page.Network, CanManage: page.EndReason == "" && v.who.Can(controlplane.SandboxManage),
	}
	if v.PostForm.Has("mode") { // What was refused stays, to be corrected.
		page.Form.Rules = v.rules()
	}
	if page.Form.CanManage && v.who.Can(controlplane.SecretsRead) && !v.Form.Has("live") {
		vault, err := c.Plane.ListSecrets(ctx, v.who, &hutchv1.ListSecretsRequest{})
		if err != nil {
			return err
		}
		for _, s := range vault.Secrets {
			if !slices.ContainsFunc(page.Secrets, func(lent *hutchv1.LentSecret) bool { return lent.Name == s.Name }) {
				page.Lendable = slices.Compact(append(page.Lendable, s.Name))
			}
		}
	}
	v.render(web.SandboxNetworkPage(v.frame, page))
	return nil
}

func (c *console) setNetwork(v *visit) error {
	_, err := change(v, c.Plane.UpdateNetwork, &hutchv1.UpdateNetworkRequest{SandboxId: v.sandboxID(), Replace: v.rules()})
	if err != nil {
		return c.backTo(v, "network", err)
	}
	return v.done(v.tabURL("network"), "Saved the rules. They hold for open connections too.")
}

// allow adds the rule that a denied connection lacked.
func (c *console) allow(v *visit) error {
	add, tab := &hutchv1.NetworkRules{Allow: v.lines("allow"), Http: v.lines("http")}, c.from(v, "network")
	rules := slices.Concat(add.Allow, add.Http)
	if len(rules) != 1 {
		return c.backTo(v, tab, fault.New(fault.InvalidArgument, "the form must have one rule to add"))
	} else if _, err := change(v, c.Plane.UpdateNetwork, &hutchv1.UpdateNetworkRequest{SandboxId: v.sandboxID(), Add: add}); err != nil {
		return c.backTo(v, tab, err)
	}
	return v.done(v.tabURL(tab), "Allowed %s in this sandbox. Run the command again.", rules[0])
}

func (c *console) lend(v *visit) error {
	_, err := change(v, c.Plane.LendSecret, &hutchv1.LendSecretRequest{SandboxId: v.sandboxID(), Secret: &hutchv1.SecretLoan{Name: v.PostFormValue("name")}})
	return c.backTo(v, "network", err)
}

func (c *console) withdraw(v *visit) error {
	_, err := change(v, c.Plane.WithdrawSecret, &hutchv1.WithdrawSecretRequest{SandboxId: v.sandboxID(), Name: v.PostFormValue("name")})
	return c.backTo(v, "network", err)
}
