package console

import (
	"slices"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/ids"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

func (v *visit) sandboxID() string { return chi.URLParam(v.Request, "id") }

func (c *console) sandbox(v *visit) (err error) {
	page := web.Sandbox{Verdicts: controlplane.Verdicts, CanManage: v.who.Can(controlplane.SandboxManage)}
	if page.Sandbox, err = c.Plane.GetSandbox(v.Context(), v.who, &hutchv1.GetSandboxRequest{SandboxId: v.sandboxID()}); err != nil {
		return err
	}
	page.List, err = c.Plane.ListConnections(v.Context(), v.who, &hutchv1.ListConnectionsRequest{
		SandboxId: page.Id, Verdict: v.FormValue("verdict"), PageToken: v.FormValue("page"),
	})
	if err != nil {
		return err
	}
	v.frame.Path = page.Path()
	page.NextURL = v.nextURL(page.List.NextPageToken)
	page.Form = web.RulesForm{
		Title: "Network rules", Action: page.Path() + "/network", Rules: page.Network, CanManage: page.EndReason == "" && page.CanManage,
	}
	if page.EndReason == "" && v.who.Can(controlplane.SandboxCreate) && v.who.Can(controlplane.ProcessExec) {
		page.ForkKey = ids.New()
	}
	if v.PostForm.Has("mode") { // What was refused stays, to be corrected.
		page.Form.Rules = v.rules()
	}
	if page.Form.CanManage && v.who.Can(controlplane.SecretsRead) {
		vault, err := c.Plane.ListSecrets(v.Context(), v.who, &hutchv1.ListSecretsRequest{})
		if err != nil {
			return err
		}
		for _, s := range vault.Secrets {
			if !slices.ContainsFunc(page.Secrets, func(lent *hutchv1.LentSecret) bool { return lent.Name == s.Name }) {
				page.Lendable = slices.Compact(append(page.Lendable, s.Name))
			}
		}
	}
	v.render(web.SandboxPage(v.frame, page))
	return nil
}

// backToSandbox follows a change to one.
func (c *console) backToSandbox(v *visit, err error) error {
	if err != nil {
		c.fail(v, err)
		return c.sandbox(v)
	}
	return v.redirect("/sandboxes/" + v.sandboxID())
}

func (c *console) setNetwork(v *visit) error {
	_, err := c.Plane.UpdateNetwork(v.Context(), v.who, &hutchv1.UpdateNetworkRequest{SandboxId: v.sandboxID(), Replace: v.rules()})
	return c.backToSandbox(v, err)
}

func (c *console) lend(v *visit) error {
	_, err := c.Plane.LendSecret(v.Context(), v.who, &hutchv1.LendSecretRequest{SandboxId: v.sandboxID(), Secret: &hutchv1.SecretLoan{Name: v.PostFormValue("name")}})
	return c.backToSandbox(v, err)
}

func (c *console) withdraw(v *visit) error {
	_, err := c.Plane.WithdrawSecret(v.Context(), v.who, &hutchv1.WithdrawSecretRequest{SandboxId: v.sandboxID(), Name: v.PostFormValue("name")})
	return c.backToSandbox(v, err)
}
