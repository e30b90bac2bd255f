package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	hutch "hutch.dev/hutch/sdk/go"
)

func secretCommands() *cobra.Command {
	return Group("secret", "Keep secrets, and lend them to sandboxes. No command prints a value",
		setSecretCommand(), secretPolicyCommand(), listSecretsCommand(), removeSecretCommand(), lendCommand(), withdrawCommand(), oauthCommand(),
		secretCommand("connect", "Print the address at which to connect an OAuth secret", func(cmd *cobra.Command, client *hutch.Client, name hutch.SecretName) error {
			address, err := client.ConnectSecret(cmd.Context(), name)
			if err != nil {
				return err
			} else if !asJSON {
				fmt.Fprintln(os.Stderr, "Open this within ten minutes, in a browser that is signed in to the console:")
			}
			return PrintResult(object{"url": address}, plain(address))
		}),
		secretCommand("disconnect", "Stop lending an OAuth secret's token, and revoke it", func(cmd *cobra.Command, client *hutch.Client, name hutch.SecretName) error {
			return printSecret(client.DisconnectSecret(cmd.Context(), name))
		}))
}

// secretCommand returns one that acts on a secret of the vault.
func secretCommand(verb, short string, run func(*cobra.Command, *hutch.Client, hutch.SecretName) error) *cobra.Command {
	var org bool
	cmd := &cobra.Command{
		Use: verb + " NAME", Short: short, Args: cobra.ExactArgs(1),
		RunE: withClient(func(cmd *cobra.Command, client *hutch.Client, args []string) error {
			return run(cmd, client, hutch.SecretName{Name: args[0], Org: org})
		}),
	}
	cmd.Flags().BoolVar(&org, "org", false, "the whole org's secret, not the project's")
	return cmd
}

// policyFlags spell out a secret's policy.
type policyFlags struct {
	delivered                   bool
	hosts, headers, query, keys []string
}

func (f *policyFlags) addTo(cmd *cobra.Command, withKeys bool) *cobra.Command {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.hosts, "host", nil, "a name or *.domain to broker it to, with optional :PORTS")
	flags.StringSliceVar(&f.headers, "header", nil, "a header to put it in (default Authorization)")
	flags.StringSliceVar(&f.query, "query", nil, "a query parameter to put it in too")
	flags.BoolVar(&f.delivered, "delivered", false, "put the real value in the sandbox's environment instead")
	if withKeys {
		flags.StringArrayVar(&f.keys, "key", nil, "the id of a key that may use it (default: all)")
	}
	return cmd
}

// policy returns nil if no flag was given.
func (f *policyFlags) policy() *hutch.SecretPolicy {
	p := &hutch.SecretPolicy{Hosts: splitEntries(f.hosts), Headers: f.headers, Query: f.query, Keys: f.keys}
	if f.delivered {
		p.Mode = "delivered"
	} else if len(f.hosts)+len(f.headers)+len(f.query)+len(f.keys) == 0 {
		return nil
	}
	return p
}

func setSecretCommand() *cobra.Command {
	var flags policyFlags
	return flags.addTo(secretCommand("set", "Create or rotate a secret, reading its value from standard input. Any flag replaces its whole policy",
		func(cmd *cobra.Command, client *hutch.Client, name hutch.SecretName) error {
			value, err := readSecret("The value of " + plain(name.Name))
			if err != nil {
				return err
			}
			return printSecret(client.PutSecret(cmd.Context(), name, value, flags.policy()))
		}), true)
}

func secretPolicyCommand() *cobra.Command {
	var flags policyFlags
	return flags.addTo(secretCommand("policy", "Replace a secret's whole policy, and keep its value", func(cmd *cobra.Command, client *hutch.Client, name hutch.SecretName) error {
		if flags.policy() == nil {
			return errors.New("give the policy with --host or --delivered")
		}
		return printSecret(client.PutSecret(cmd.Context(), name, "", flags.policy()))
	}), true)
}

func oauthCommand() *cobra.Command {
	var flags policyFlags
	var oauth hutch.OAuthClient
	var confidential bool
	cmd := secretCommand("oauth", "Create a secret whose value comes from an OAuth provider", func(cmd *cobra.Command, client *hutch.Client, name hutch.SecretName) (err error) {
		if confidential {
			if oauth.ClientSecret, err = readSecret("The client's secret"); err != nil {
				return err
			}
		}
		return printSecret(client.PutOAuthSecret(cmd.Context(), name, &oauth, flags.policy()))
	})
	cmd.Flags().StringVar(&oauth.AuthorizationUrl, "authorization-url", "", "where the provider asks for consent")
	cmd.Flags().StringVar(&oauth.TokenUrl, "token-url", "", "where it issues tokens")
	cmd.Flags().StringVar(&oauth.RevocationUrl, "revocation-url", "", "where it revokes them")
	cmd.Flags().StringVar(&oauth.ClientId, "client-id", "", "the id that the provider gave")
	cmd.Flags().BoolVar(&confidential, "read-client-secret", false, "read the client's secret from standard input")
	cmd.Flags().StringArrayVar(&oauth.Scopes, "scope", nil, "a scope to ask for")
	return flags.addTo(cmd, true)
}

func removeSecretCommand() *cobra.Command {
	var force bool
	cmd := secretCommand("rm", "Delete a secret, and revoke it in running sandboxes", func(cmd *cobra.Command, client *hutch.Client, name hutch.SecretName) error {
		return client.DeleteSecret(cmd.Context(), name, force)
	})
	cmd.Flags().BoolVar(&force, "force", false, "delete an OAuth secret even if its provider can't revoke it")
	return cmd
}

func listSecretsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List the project's secrets and the org's", Args: cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, client *hutch.Client, _ []string) error {
			secrets, err := client.Secrets(cmd.Context())
			if err == nil && !asJSON {
				return printSecrets(secrets...)
			}
			for _, s := range secrets {
				err = cmp.Or(err, printJSON(s))
			}
			return err
		}),
	}
}

func printSecret(s *hutch.Secret, err error) error {
	if err != nil {
		return err
	} else if asJSON {
		return printJSON(s)
	}
	return printSecrets(s)
}

func printSecrets(secrets ...*hutch.Secret) error {
	table := newTable()
	fmt.Fprintln(table, "NAME\tSCOPE\tVERSION\tMODE\tHOSTS\tHEADERS\tQUERY\tKEYS\tSTATE")
	list := func(items []string, none string) string { return cmp.Or(strings.Join(items, " "), none) }
	for _, s := range secrets {
		p, keys := s.Policy, "all"
		if p.Mode == "brokered" && len(p.Hosts) == 0 {
			keys = "its supplier"
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\t%s\t%s\t%s\t%s\n", s.Name, s.Scope, s.Version, p.Mode,
			list(p.Hosts, "-"), list(p.Headers, "-"), list(p.Query, "-"), list(p.Keys, keys), plain(strings.TrimSuffix(s.State+": "+s.Problem, ": ")))
	}
	return table.Flush()
}
