package faults

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
)

// The previous release, and the last of its migrations. Each release moves these on.
const (
	previousCommit = "7dc3619"
	previousSchema = 26
)

func hasPrevious() bool { return Err(shell(`git cat-file -e "$1^{commit}"`, previousCommit)) == nil }

func needPrevious(t *testing.T) {
	if !hasPrevious() {
		fmt.Printf("SKIPPED, NOT TESTED: %s, as this clone lacks the previous release, commit %s. Run `git fetch --unshallow`.\n", t.Name(), previousCommit)
		t.Skip()
	}
}

func previousBin() string { return Must(filepath.Abs("../../.tools/previous-" + previousCommit)) }

// buildPrevious needs the network, for that release's modules.
func buildPrevious() error {
	flag.Parse()
	chosen, _ := regexp.MatchString(flag.Lookup("test.run").Value.String(), "TestARollingUpgradeLosesNothing")
	if _, absent := os.Stat(previousBin()); absent == nil || !chosen || os.Getenv("HUTCH_TEST_SLOW") == "" || !hasPrevious() {
		return nil
	}
	return Err(shell(`source=$(mktemp -d); trap 'rm -rf "$source"' EXIT
		git -C ../.. archive "$1" | tar -x -C "$source"
		cd "$source"
		CGO_ENABLED=0 go build -trimpath -o "$2.new/" ./cmd/hutch ./cmd/hutch-guest
		mv "$2.new" "$2"`, previousCommit, previousBin()))
}
