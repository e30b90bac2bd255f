package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	hutch "hutch.dev/hutch/sdk/go"
)

const sinkCredentialVariable = "HUTCH_SINK_CREDENTIAL" //nolint:gosec // A name.

// sinkCredentials say what each kind has to keep out of argv.
var sinkCredentials = map[string]string{
	"s3": "The secret access key", "splunk": "The HEC token", "datadog": "The API key", "slack": "The incoming webhook's URL",
}

// destinationFlags spell out where a sink sends.
type destinationFlags struct {
	hutch.SinkDestination
	streams []string
}

func (f *destinationFlags) addTo(cmd *cobra.Command) *cobra.Command {
	cmd.Long = cmd.Short + ".\n\nThe credential of S3, Splunk or Datadog, and Slack's URL, are read from " + sinkCredentialVariable + ", or else from standard input.\n" +
		"So is a webhook's URL without --url, for one that has a token in it. A webhook's signing secret is printed, this once."
	flags := cmd.Flags()
	flags.StringSliceVar(&f.streams, "stream", nil, "audit, events or notifications (default: the last for slack and email, else the first two)")
	flags.StringVar(&f.Url, "url", "", "the https URL of a webhook, a Splunk collector, a Datadog intake, or an S3 server that isn't AWS's")
	flags.StringVar(&f.Bucket, "bucket", "", "s3: the bucket")
	flags.StringVar(&f.Prefix, "prefix", "", "s3: the folder in it")
	flags.StringVar(&f.Region, "region", "", "s3: its region")
	flags.StringVar(&f.AccessKeyId, "access-key-id", "", "s3: the id of the access key")
	flags.StringVar(&f.Index, "index", "", "splunk: the index (default: the token's)")
	flags.StringSliceVar(&f.To, "to", nil, "email: a member of the org (default: all who decide on approvals)")
	return cmd
}

// complete reads what is secret.
func (f *destinationFlags) complete(kind string) (_ *hutch.SinkDestination, err error) {
	into, prompt := &f.Credential, sinkCredentials[kind]
	switch {
	case kind == "slack" && f.Url != "":
		return nil, fmt.Errorf("the URL of a Slack webhook is its credential, and any user here can read a flag: pipe it in, or set %s", sinkCredentialVariable)
	case kind == "slack":
		into = &f.Url
	case kind == "webhook" && f.Url == "":
		into, prompt = &f.Url, "The webhook's URL"
	case prompt == "":
		return &f.SinkDestination, nil
	}
	if *into = os.Getenv(sinkCredentialVariable); *into == "" {
		if *into, err = readSecret(prompt); err != nil {
			err = fmt.Errorf("%s%s is needed, and %w", strings.ToLower(prompt[:1]), prompt[1:], err)
		}
	}
	return &f.SinkDestination, err
}

func addSinkCommand() *cobra.Command {
	var flags destinationFlags
	var fromStart bool
	cmd := &cobra.Command{
		Use: "add KIND NAME", Short: "Add a sink of the kind webhook, s3, splunk, datadog, slack or email", Args: cobra.ExactArgs(2),
		RunE: asPerson(func(cmd *cobra.Command, client *hutch.Client, args []string) error {
			destination, err := flags.complete(strings.ToLower(args[0]))
			if err != nil {
				return err
			}
			return printSigningSecret(client.CreateSink(cmd.Context(), args[1], hutch.SinkOptions{Kind: args[0], Destination: destination, Streams: flags.streams, FromStart: fromStart}))
		}),
	}
	cmd.Flags().BoolVar(&fromStart, "from-start", false, "begin with the oldest record that is kept, not with the next")
	return flags.addTo(cmd)
}

func setSinkCommand() *cobra.Command {
	var flags destinationFlags
	return flags.addTo(sinkCommand("set", "Replace a sink's whole destination and its credential or, with only --stream, its streams",
		func(cmd *cobra.Command, client *hutch.Client, args []string) error {
			change := hutch.SinkChange{Streams: flags.streams}
			if change.Streams == nil || proto.Size(&flags.SinkDestination) > 0 {
				sinks, err := client.Sinks(cmd.Context())
				i := slices.IndexFunc(sinks, func(s *hutch.Sink) bool { return s.Name == args[0] })
				if err != nil {
					return err
				} else if i < 0 {
					return errors.New("the org has no sink " + plain(args[0]) + ": `hutch sink ls` lists them")
				} else if change.Destination, err = flags.complete(sinks[i].Kind); err != nil {
					return err
				}
			}
			return printSigningSecret(client.UpdateSink(cmd.Context(), args[0], change))
		}))
}
