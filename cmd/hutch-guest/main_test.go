package main

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func imports(t *testing.T, of string) []string {
	cmd := exec.Command("go", "list", "-deps", "-f", "{{.ImportPath}}", of)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	out, err := cmd.Output()
	if err != nil || !strings.Contains(string(out), "runtime\n") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	return strings.Fields(string(out))
}

// Every sandbox pays for what the agent links. Of the crypto packages it has only the hash of a workspace's files.
func TestTheAgentStaysLean(t *testing.T) {
	hash := imports(t, "crypto/sha256")
	for _, pkg := range imports(t, ".") {
		first, _, _ := strings.Cut(pkg, "/")
		if first == "net" || first == "crypto" && !slices.Contains(hash, pkg) || strings.Contains(first, ".") && first != "hutch.dev" && pkg != "golang.org/x/sys/unix" {
			t.Errorf("the agent imports %s", pkg)
		}
	}
}
