package harness

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

// Must returns value, and panics on an error. It takes no T, so that it can wrap a call.
func Must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

// OK stops the test on an error.
func OK(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test unless got is want.
func Equal[V any](t testing.TB, what string, got, want V) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %.500q, want %.500q", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// Contains fails the test unless text has every part.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in %.2000q", part, text)
		}
	}
}

// Refusal is an error that has been checked, and so may be ignored.
type Refusal hutch.Error

// Text returns all that the error says.
func (r Refusal) Text() string { return (*hutch.Error)(&r).Error() }

// Refused fails the test unless err is a whole Hutch error with the code, which it returns.
func Refused(t testing.TB, err error, code string) Refusal {
	t.Helper()
	e, ok := errors.AsType[*hutch.Error](err)
	if !ok || e.Code != code {
		t.Errorf("got error %v, want %s", err, code)
		return Refusal{}
	}
	if e.Message == "" || e.Cause == "" || e.Remediation == "" {
		t.Errorf("%#v lacks a message, a cause or a remediation", e)
	}
	return Refusal(*e)
}

// Err returns a call's error alone.
func Err[V any](_ V, err error) error { return err }

// patience is only to end a test that has hung.
var patience = testhost.Slow(90 * time.Second)

// Eventually waits for a condition.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

// Create returns a sandbox that is terminated when the test ends.
func Create(t testing.TB, client *hutch.Client, options hutch.Options) *hutch.Sandbox {
	t.Helper()
	sb, err := client.Create(t.Context(), options)
	OK(t, err)
	t.Cleanup(func() { OK(t, sb.Terminate(context.Background())) })
	return sb
}

// Exec runs a command, whatever its exit code.
func Exec(t testing.TB, sb *hutch.Sandbox, command hutch.Command) *hutch.Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	result, err := sb.Exec(ctx, command)
	OK(t, err)
	return result
}

// Sh returns the trimmed output of a script that must succeed.
func Sh(t testing.TB, sb *hutch.Sandbox, script string) string {
	t.Helper()
	result := Exec(t, sb, hutch.Shell(script))
	if result.Exit.Code != 0 {
		t.Fatalf("%s\nexited with %v:\n%s%s", script, result.Exit, result.Stdout, result.Stderr)
	}
	return strings.TrimSpace(string(result.Stdout))
}
