package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	hutch "hutch.dev/hutch/sdk/go"
)

func exposeCommand() *cobra.Command {
	var o hutch.ExposeOptions
	cmd := &cobra.Command{
		Use: "expose ID PORT", Short: "Give a sandbox's port a URL, and print it",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 {
				return errors.New("name a sandbox and a port, as in `hutch expose ID 3000`")
			}
			return nil
		},
		Long: `Give a sandbox's port a URL, and print it.

On a port that is exposed already, it replaces all the settings, and the URL stays unless --label changes.

Shares:
  private        those who may run commands in the sandbox
  org            the org's members too
  authenticated  anyone who is signed in
  link           as private, and whoever has the new link that this prints
  public         anyone`,
	}
	cmd.RunE = withClient(func(cmd *cobra.Command, client *hutch.Client, args []string) error {
		port, err := previewPort(args[1])
		if err != nil {
			return err
		}
		sb := client.Sandbox(args[0])
		before, _ := sb.Previews(cmd.Context()) // Only for the note, and a key may not be allowed to look.
		preview, err := sb.Expose(cmd.Context(), port, o)
		if err != nil {
			return err
		}
		for _, old := range before {
			if was := terms(old); old.Port == preview.Port && was != terms(preview) {
				note("port %d was %s, and is now %s", port, was, terms(preview))
			}
		}
		if asJSON {
			return printJSON(preview)
		}
		noteLink(preview.Link)
		_, err = fmt.Println(preview.Url)
		return err
	})
	flags := cmd.Flags()
	flags.StringVar(&o.Share, "share", "", "who gets in: private, org, authenticated, link or public (default private)")
	flags.Var(entries{list: &o.Networks}, "network", "let in only visitors from these CIDRs or addresses")
	flags.Var(entries{list: &o.Audience}, "audience", "let in only these verified email addresses, or exact domains of them")
	flags.StringVar(&o.Label, "label", "", "the first part of the host name (default: its present one, or PORT-ID)")
	flags.Var(duration{&o.LinkLifetime}, "lifetime", "how long the link of --share link works (default 24h)")
	flags.BoolVar(&o.KeepHost, "keep-host", false, "have the app see the preview's name as Host, instead of localhost:PORT")
	flags.BoolVar(&o.ServiceWorkers, "service-workers", false, "let the app install service workers, which see the tokens in visitors' addresses")
	flags.BoolVar(&o.HTTP2, "http2", false, "speak HTTP/2 to the app, and not only for gRPC")
	return cmd
}

// terms says who gets into a preview.
func terms(p *hutch.Preview) string {
	text := p.Share
	if len(p.Networks) > 0 {
		text += " from " + strings.Join(p.Networks, ",")
	}
	if len(p.Audience) > 0 {
		text += " for " + strings.Join(p.Audience, ",")
	}
	return text
}

// allPorts is the word for port 0, which stands for every port of a sandbox that an E2B client has created.
const allPorts = "all"

func unexposeCommand(name string) *cobra.Command {
	return eachOfSandbox(name+" ID PORT...", "Take ports' URLs away, and close their visitors' connections", func(sb *hutch.Sandbox, ctx context.Context, text string) error {
		if text == allPorts {
			return sb.Unexpose(ctx, 0)
		}
		port, err := previewPort(text)
		if err != nil {
			return err
		}
		return sb.Unexpose(ctx, port)
	})
}

func previewCommands() *cobra.Command {
	return Group("preview", "List and stop exposed ports, keep the links to them, and set the org's rules for them",
		listing(&cobra.Command{Use: "ls ID", Aliases: []string{"list"}, Short: "List a sandbox's exposed ports", Args: cobra.ExactArgs(1)},
			"PORT\tSHARE\tURL\tNETWORKS\tAUDIENCE",
			func(ctx context.Context, client *hutch.Client, args []string) iter.Seq2[*hutch.Preview, error] {
				return yieldAll(client.Sandbox(args[0]).Previews(ctx))
			},
			func(p *hutch.Preview) []any {
				share := p.Share
				if p.Forbidden {
					share += " (forbidden, so private)"
				}
				var port any = p.Port
				if p.Port == 0 {
					port = allPorts
				}
				return []any{port, share, p.Url, strings.Join(p.Networks, ","), strings.Join(p.Audience, ",")}
			}),
		unexposeCommand("rm"),
		linkCommand(),
		listing(&cobra.Command{Use: "links ID", Short: "List a sandbox's links that still work, newest first", Args: cobra.ExactArgs(1)},
			"LINK\tPORTS\tCREATED\tEXPIRES",
			func(ctx context.Context, client *hutch.Client, args []string) iter.Seq2[*hutch.PreviewLink, error] {
				return yieldAll(client.Sandbox(args[0]).Links(ctx))
			},
			func(l *hutch.PreviewLink) []any {
				ports := strings.ReplaceAll(strings.Trim(fmt.Sprint(l.Ports), "[]"), " ", ",")
				return []any{l.Id, ports, moment(l.CreatedAt), moment(l.ExpiresAt)}
			}),
		eachOfSandbox("revoke ID LINK...", "End links, and the connections of those who came by them", (*hutch.Sandbox).RevokeLink),
		previewSettingsCommand(), rotatePreviewKeyCommand())
}

// eachOfSandbox returns a command that does one thing for each argument after a sandbox's id.
func eachOfSandbox(use, short string, do func(*hutch.Sandbox, context.Context, string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: cobra.MinimumNArgs(2),
		RunE: withClient(func(cmd *cobra.Command, client *hutch.Client, args []string) error {
			return forEach(args[1:], func(arg string) error { return do(client.Sandbox(args[0]), cmd.Context(), arg) })
		}),
	}
}

func linkCommand() *cobra.Command {
	var lifetime time.Duration
	cmd := &cobra.Command{
		Use: "link ID PORT...", Short: "Print a new link to ports that have --share link, whose pages may then call each other", Args: cobra.MinimumNArgs(2),
	}
	cmd.Flags().Var(duration{&lifetime}, "lifetime", "how long it works (default 24h)")
	cmd.RunE = withClient(func(cmd *cobra.Command, client *hutch.Client, args []string) (err error) {
		texts := strings.Fields(strings.ReplaceAll(strings.Join(args[1:], " "), ",", " "))
		ports := make([]int, len(texts))
		for i, text := range texts {
			if ports[i], err = previewPort(text); err != nil {
				return err
			}
		}
		link, err := client.Sandbox(args[0]).CreateLink(cmd.Context(), lifetime, ports...)
		if err != nil {
			return err
		} else if asJSON {
			return printJSON(link)
		}
		noteLink(link)
		_, err = fmt.Println(link.Url)
		return err
	})
	return cmd
}

func noteLink(l *hutch.PreviewLink) {
	if l != nil {
		note("the link works until %s, or `hutch preview revoke %s %s`", moment(l.ExpiresAt), l.SandboxId, l.Id)
	}
}

func previewPort(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%q is not a port: write a number from 1 to 65535", text)
	}
	return int(port), nil
}

// entries is a repeatable flag for a list with commas. It refuses an empty value, as from an unset variable,
// since an empty list lets more visitors in.
type entries struct {
	list *[]string
	// orNone has the word none stand for no entries.
	orNone bool
}

func (entries) String() string { return "" }
func (entries) Type() string   { return "strings" }

func (e entries) Set(text string) error {
	words := strings.Fields(strings.ReplaceAll(text, ",", " "))
	switch {
	case len(words) == 0 && e.orNone:
		return errors.New("name at least one, or write none")
	case len(words) == 0:
		return errors.New("name at least one, or leave the flag out")
	case text != "none" || !e.orNone:
		*e.list = append(*e.list, words...)
	}
	return nil
}
