// Package e2e tests the whole product through its API, its pages and its CLI.
//
// One `hutch dev` runs in the test's own process, so that the race detector and the check for leaked goroutines
// cover the server too. The tests of commands, files and limits are the suite that every runtime must pass:
// HUTCH_TEST_RUNTIME chooses it.
package e2e

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/cmd/hutch/server"
	"hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

var (
	dataDir harness.DataDir
	baseURL string
	apiKey  string
	// client has the starter org's key, and admin its operator's token.
	client, admin *hutch.Client
)

func TestMain(m *testing.M) { testhost.Main(m, startDev) }

func startDev() (func() error, error) {
	dir, err := os.MkdirTemp("/var/tmp", "hutch-e2e-")
	if err != nil {
		return nil, err
	}
	dataDir = harness.DataDir(filepath.Join(dir, "data"))
	root := &cobra.Command{SilenceUsage: true}
	root.AddCommand(server.Commands()...)
	root.SetArgs([]string{"dev", "--data-dir", string(dataDir), "--listen", "127.0.0.1:0", "--runtime", testhost.Runtime()})
	ctx, stop := context.WithCancel(context.Background())
	exited := make(chan error, 1)
	go func() { exited <- root.ExecuteContext(ctx) }()
	for !dataDir.Ready() {
		select {
		case err := <-exited:
			stop()
			return nil, err
		case <-time.After(10 * time.Millisecond):
		}
	}
	env := dataDir.Env("dev.env")
	baseURL, apiKey = env["HUTCH_URL"], env["HUTCH_API_KEY"]
	client, _ = hutch.NewClient(hutch.Config{URL: baseURL, APIKey: apiKey})
	admin, _ = hutch.NewClient(hutch.Config{URL: baseURL, APIKey: dataDir.Env("admin.env")["HUTCH_TOKEN"]})
	return func() error {
		client.Close()
		admin.Close()
		stop()
		return errors.Join(<-exited, os.RemoveAll(dir))
	}, nil
}
