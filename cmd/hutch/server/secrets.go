package server

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/cmd/hutch/config"
	"hutch.dev/hutch/controlplane/acme"
)

// secrets are the variables that hold one. A command gets a secret's --x-file if `with` has its name, or one of its flags.
var secrets = []struct{ variable, what, with string }{
	{databaseVariable, "PostgreSQL's URL", "--keys migrate"},
	{ownerVariable, "the URL of the database's owner, who migrates it", "serve migrate backup restore"},
	{smtpPasswordVariable, "the mail server's password", "--smtp"},
	{oidcSecretVariable, "the secret of --oidc-client-id", "--oidc-client-id"},
	{stripeKeyVariable, "", "--stripe-key-file"},
	{stripeWebhookVariable, "", "--stripe-webhook-secret-file"},
	{acme.KeyVariable, "the TSIG key of --acme-dns", "--acme-dns"},
	{otlpHeadersVariable, "the headers for --otlp-endpoint, as NAME=VALUE with commas between", "--otlp-endpoint"},
	{proxyVariable, "--upstream-proxy's URL, for one with a password", "--upstream-proxy"},
}

func addSecrets(cmd *cobra.Command) {
	has := func(word string) bool {
		name, isFlag := strings.CutPrefix(word, "--")
		return word == cmd.Name() || isFlag && cmd.Flags().Lookup(name) != nil
	}
	for _, s := range secrets {
		if slices.ContainsFunc(strings.Fields(s.with), has) {
			config.AddSecret(cmd.Flags(), s.variable, s.what)
		}
	}
	addAWS(cmd)
}

// secretOf returns a variable's secret, which may have come from a file. Those stay out of the environment, and so of other programs'.
func secretOf(variable string) string {
	return cmp.Or(settings.Secret(variable).Reveal(), os.Getenv(variable))
}
