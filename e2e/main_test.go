// Package e2e tests the whole product through its API, its pages and its CLI.
//
// The tests of commands, files and limits are the suite that every runtime must pass: HUTCH_TEST_RUNTIME chooses it.
package e2e

import (
	"testing"

	"hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/e2e/inproc"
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
	// With no budget beyond the base pool, tests can tell when the node is at rest.
	dev, err := inproc.Start("--pool-budget", "4")
	if err != nil {
		return nil, err
	}
	dataDir, baseURL, apiKey, client, admin = dev.DataDir, dev.URL, dev.Key, dev.Client, dev.Admin
	return dev.Stop, nil
}
