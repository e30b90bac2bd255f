package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// Every sandbox pays for what the agent links.
func TestTheAgentStaysLean(t *testing.T) {
	cmd := exec.Command("go", "list", "-deps", "-f", "{{.ImportPath}}", ".")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	out, err := cmd.Output()
	if err != nil || !strings.Contains(string(out), "nodefleet/guest\n") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	for pkg := range strings.FieldsSeq(string(out)) {
		first, _, _ := strings.Cut(pkg, "/")
		if first == "net" || first == "crypto" || strings.Contains(first, ".") && first != "hutch.dev" && pkg != "golang.org/x/sys/unix" {
			t.Errorf("the agent imports %s", pkg)
		}
	}
}
