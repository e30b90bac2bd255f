package cli

import (
	"context"
	"net/http"
	"slices"

	"github.com/spf13/cobra"

	hutch "hutch.dev/hutch/sdk/go"
)

// OperatorCommands returns those of `hutch admin` that are clients of the API.
func OperatorCommands() []*cobra.Command {
	return slices.Concat(
		adminOrgCommands(),
		nodeCommands(),
		killSwitchCommands(),
		creditCommands(),
		joinCommands(),
	)
}

type directKey struct{}

// Through has a command that runs with the returned context send its calls to api, which needs no credential.
func Through(ctx context.Context, api http.RoundTripper) context.Context {
	return context.WithValue(ctx, directKey{}, hutch.Config{URL: "http://hutch.invalid", APIKey: "none", HTTPClient: &http.Client{Transport: api}})
}
