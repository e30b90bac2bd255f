package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/cmd/hutch/cli"
	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/controlplane/idp"
	"hutch.dev/hutch/internal/secret"
)

const oidcSecretVariable = "HUTCH_OIDC_CLIENT_SECRET" //nolint:gosec // A name.

// entryFlags say how people get in.
type entryFlags struct{ controlplane.EntryConfig }

var signUpModes = []string{controlplane.SignUpOpen, controlplane.SignUpInvite, controlplane.SignUpWaitList}

func (f *entryFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.SignUp, "sign-up", controlplane.SignUpOpen, "who gets an account: "+strings.Join(signUpModes, ", "))
	flags.IntVar(&f.TrustedProxies, "trusted-proxies", 0, "how many proxies before Hutch add to X-Forwarded-For; with 0 it is ignored")
	flags.StringVar(&f.Provider.Issuer, "oidc-issuer", "", "an OpenID Connect provider that anyone may sign in through")
	flags.StringVar(&f.Provider.ClientID, "oidc-client-id", "", "Hutch's client at that provider")
	flags.StringVar(&f.Provider.Name, "oidc-name", "", "what its button calls the provider (default: its host)")
}

func (f *entryFlags) apply(config *controlplane.Config, dev bool) error {
	c := f.EntryConfig
	c.SignUp, c.TrustLoopback = strings.ToLower(strings.TrimSpace(c.SignUp)), dev
	c.Provider.Issuer, c.Provider.ClientID = strings.TrimSpace(c.Provider.Issuer), strings.TrimSpace(c.Provider.ClientID)
	err := errors.Join(
		unless(slices.Contains(signUpModes, c.SignUp), "--sign-up is %q, and takes %s", f.SignUp, strings.Join(signUpModes, ", ")),
		unless(c.TrustedProxies >= 0, "--trusted-proxies is a number of proxies, so 0 or more"),
		unless((c.Provider.Issuer == "") == (c.Provider.ClientID == "") && (c.Provider.Issuer != "" || c.Provider.Name == ""),
			"--oidc-issuer and --oidc-client-id go together, and --oidc-name needs both"),
	)
	if c.Provider.Issuer != "" {
		if bad := idp.CheckURL(c.Provider.Issuer); bad != nil {
			return errors.Join(err, fmt.Errorf("--oidc-issuer %w", bad))
		}
		u, _ := url.Parse(c.Provider.Issuer)
		c.Provider.Name = cmp.Or(strings.TrimSpace(c.Provider.Name), u.Hostname())
		c.Provider.ClientSecret = secret.New(strings.TrimSpace(secretOf(oidcSecretVariable)))
	}
	config.Entry = c
	return err
}

func peopleCommands() []*cobra.Command {
	admit := func(onlyIfWaiting bool) func(context.Context, *controlplane.Plane, []string) error {
		return func(ctx context.Context, plane *controlplane.Plane, args []string) error {
			link, err := plane.Admit(ctx, args[0], onlyIfWaiting)
			if err == nil {
				err = cli.PrintResult(map[string]any{"url": link}, cmp.Or(link, "A link is on its way to them."))
			}
			return err
		}
	}
	change := func(use, short string, do func(*controlplane.Plane, context.Context, string) error) *cobra.Command {
		return planeCommand(use, short, func(ctx context.Context, plane *controlplane.Plane, args []string) error {
			return do(plane, ctx, args[0])
		})
	}
	return []*cobra.Command{
		planeCommand("ls-sign-ups", "List the addresses that wait for an account, and those that may have one", listSignUps),
		linkCommand("admit EMAIL", "Let someone on the wait-list sign up; mails their link with --smtp, else prints it", true, admit(true)),
		linkCommand("invite EMAIL", "Let anyone sign up; mails their link with --smtp, else prints it", true, admit(false)),
		linkCommand("reset-link EMAIL", "Print a link with which an account's owner chooses a password", false,
			func(ctx context.Context, plane *controlplane.Plane, args []string) error {
				link, err := plane.ResetLink(ctx, args[0])
				if err == nil {
					err = cli.PrintResult(map[string]any{"url": link}, link)
				}
				return err
			}),
		change("verify EMAIL", "Vouch that an address belongs to whoever has its account", (*controlplane.Plane).VerifyAddress),
		change("end-two-step EMAIL", "Turn two-step sign-in off for someone who has lost their codes", (*controlplane.Plane).EndTwoStep),
		change("unrequire-sso ORG", "Let an org's members in without its provider", (*controlplane.Plane).LiftRequirement),
	}
}

// linkCommand is a planeCommand that has to know where the console is.
func linkCommand(use, short string, mails bool, run func(context.Context, *controlplane.Plane, []string) error) *cobra.Command {
	var r replica
	var mail mailFlags
	cmd := configuredCommand(use, short, func(config *controlplane.Config, devDir string) error {
		if r.publicURL == "" && devDir != "" {
			r.publicURL = devURL(devDir)
		}
		if config.PublicURL = strings.TrimRight(r.publicURL, "/"); config.PublicURL == "" {
			return errors.New("say where people reach Hutch with --public-url")
		}
		return errors.Join(r.check(), mail.apply(config, false))
	}, run)
	if cmd.Flags().StringVar(&r.publicURL, "public-url", "", "where people reach Hutch; --data-dir knows it"); mails {
		mail.addTo(cmd)
	}
	return cmd
}

// devURL returns the address of the `hutch dev` that has a directory, or "".
func devURL(dir string) string {
	env, _ := os.ReadFile(filepath.Join(dir, adminEnv))
	first, _, _ := strings.Cut(string(env), "\n")
	return strings.TrimPrefix(first, "HUTCH_URL=")
}

func listSignUps(ctx context.Context, plane *controlplane.Plane, _ []string) error {
	all, err := plane.Admissions(ctx)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "EMAIL\tSTATE\tSINCE")
	for _, a := range all {
		state, since := "waiting", a.CreatedAt
		if a.AdmittedAt != nil {
			state, since = "admitted", *a.AdmittedAt
		}
		// Anyone may have typed it.
		fmt.Fprintf(table, "%s\t%s\t%s\n", strings.Trim(fmt.Sprintf("%q", a.Email), `"`), state, since.Local().Format(time.DateTime))
	}
	return table.Flush()
}
