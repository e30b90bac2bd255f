// Package network tests what leaves a sandbox, and the secrets that it is lent. It is part of the suite that every
// runtime must pass, and runs in package world's namespace, which has no route out.
package network

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/e2e/inproc"
	"hutch.dev/hutch/e2e/world"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

var (
	outside *world.World
	dev     *inproc.Dev
)

func TestMain(m *testing.M) {
	world.Enter(testhost.Prepare)
	testhost.Main(m, func() (_ func() error, err error) {
		if outside, err = world.Start(); err != nil {
			return nil, err
		}
		if dev, err = inproc.Start(outside.Flags()...); err != nil {
			return nil, errors.Join(err, outside.Close())
		}
		return func() error { return errors.Join(dev.Stop(), outside.Close()) }, nil
	})
}

func create(t *testing.T, rules *hutch.Rules, secrets ...hutch.Loan) *hutch.Sandbox {
	t.Helper()
	return Create(t, dev.Client, hutch.Options{Network: rules, Secrets: secrets})
}

func unique(prefix string) string { return prefix + strings.ToLower(rand.Text()) }

// denied returns what a script that must fail was denied, one on each line.
func denied(t *testing.T, sb *hutch.Sandbox, script string) string {
	t.Helper()
	result := Exec(t, sb, hutch.Shell(script))
	if result.Exit.Code == 0 {
		t.Fatalf("%s\nsucceeded:\n%s", script, result.Stdout)
	}
	var lines []string
	for _, d := range result.Exit.Denials {
		lines = append(lines, fmt.Sprintf("%s %s:%d %s [%s] [%s]", d.Protocol, d.Host, d.Port, d.Request, d.Rule, d.WouldAllow))
	}
	return strings.Join(lines, "\n")
}

// history returns a sandbox's records, one on each line.
func history(t *testing.T, sb *hutch.Sandbox) string {
	t.Helper()
	var lines []string
	for c, err := range sb.Connections(t.Context(), "") {
		OK(t, err)
		lines = append(lines, strings.Join(strings.Fields(fmt.Sprintf("%s %s:%d %s %s [%s] %v", c.Protocol, c.Host, c.Port, c.Request, c.Verdict, c.Rule, c.Secrets)), " "))
	}
	return strings.Join(lines, "\n")
}

// talk is a script that connects, sends text with printf, and prints all that comes back. It needs only bash, and fails on a reset.
func talk(host string, port int, text string) string {
	return fmt.Sprintf(`set -e; exec 3<>/dev/tcp/%s/%d; printf '%s' >&3; cat <&3`, host, port, text)
}

// greeting is a script that prints a server's first line, or fails.
func greeting(host string, port int) string {
	return fmt.Sprintf(`set -e; exec 3<>/dev/tcp/%s/%d; read -r line <&3; echo "$line"`, host, port)
}

func python(script string) string { return "python3 - <<'END'\n" + script + "\nEND" }

func reaches(t *testing.T, sb *hutch.Sandbox, host string) {
	t.Helper()
	Equal(t, "from "+host, Sh(t, sb, greeting(host, world.BannerPort)), strings.TrimSpace(world.Banner))
}

func unreached(t *testing.T, sb *hutch.Sandbox, host string) string {
	t.Helper()
	return denied(t, sb, greeting(host, world.BannerPort))
}

func nothingSaw(t *testing.T, text string) {
	t.Helper()
	if seen := outside.Seen(text); len(seen) > 0 {
		t.Errorf("%q got out: %.500q", text, seen)
	}
}

// hold starts a command that prints a line once it is under way, and returns a function that waits for its end.
func hold(t *testing.T, sb *hutch.Sandbox, script string) func() *hutch.Exit {
	t.Helper()
	file := unique("/tmp/")
	command := hutch.Command{ID: unique(""), Shell: "exec >" + file + "; " + script}
	process := Must(sb.Start(t.Context(), command))
	Eventually(t, "it is under way", func() bool { return len(Exec(t, sb, hutch.Argv("cat", file)).Stdout) > 0 })
	return func() *hutch.Exit {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), testhost.Slow(time.Minute))
		defer cancel()
		exit, err := process.Attach(ctx, &hutch.Output{Stdout: io.Discard, Stderr: io.Discard})
		OK(t, err)
		return exit
	}
}
