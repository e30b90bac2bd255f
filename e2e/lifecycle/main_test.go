// Package lifecycle tests pauses, forks, snapshots, workspaces and volumes. It is part of the suite that every runtime
// must pass, and runs in package world's namespace.
package lifecycle

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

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
		if dev, err = inproc.Start(append(outside.Flags(), "--pool-size", "0", "--pool-budget", "0")...); err != nil {
			return nil, errors.Join(err, outside.Close())
		}
		return func() error { return errors.Join(dev.Stop(), outside.Close()) }, nil
	})
}

// copied is what a fork or a snapshot keeps on this runtime.
var copied = map[bool]string{true: "files", false: "memory"}[testhost.Runtime() == "kernel"]

func create(t *testing.T, o hutch.Options) *hutch.Sandbox {
	t.Helper()
	if o.Snapshot == "" {
		o.MemoryMiB, o.DiskMiB = 128, 256
	}
	return Create(t, dev.Client, o)
}

func fork(t *testing.T, sb *hutch.Sandbox, n int, o hutch.ForkOptions) []*hutch.Sandbox {
	t.Helper()
	children, err := sb.Fork(t.Context(), n, o)
	OK(t, err)
	for _, child := range children {
		t.Cleanup(func() { OK(t, child.Terminate(context.Background())) })
	}
	return children
}

func unique(prefix string) string { return prefix + strings.ToLower(rand.Text()) }

func info(t *testing.T, sb *hutch.Sandbox) *hutch.Info {
	t.Helper()
	i, err := sb.Info(t.Context())
	OK(t, err)
	return i
}

func pause(t *testing.T, sb *hutch.Sandbox, o hutch.PauseOptions) *hutch.Info {
	t.Helper()
	i, err := sb.Pause(t.Context(), o)
	OK(t, err)
	return i
}

func await(t *testing.T, sb *hutch.Sandbox, state string) {
	t.Helper()
	Eventually(t, "it is "+state, func() bool { return info(t, sb).State == state })
}

func collect[T any](t *testing.T, all func(func(T, error) bool)) (items []T) {
	t.Helper()
	for item, err := range all {
		OK(t, err)
		items = append(items, item)
	}
	return items
}

// query returns the one text that a statement selects.
func query(t *testing.T, sql string, args ...any) (text string) {
	t.Helper()
	conn := Must(dev.Database(t.Context()))
	defer conn.Close(t.Context())
	OK(t, conn.QueryRow(t.Context(), sql, args...).Scan(&text))
	return text
}

// breakStore makes the store unreachable, until the function that it returns is called.
func breakStore(t *testing.T) (mend func()) {
	dir := filepath.Join(string(dev.DataDir), "store")
	OK(t, errors.Join(os.Rename(dir, dir+".away"), os.WriteFile(dir, nil, 0o600)))
	mend = func() {
		if _, err := os.Stat(dir + ".away"); err == nil {
			OK(t, errors.Join(os.Remove(dir), os.Rename(dir+".away", dir)))
		}
	}
	t.Cleanup(mend)
	return mend
}

// rawCall is a call without the SDK, which kills a command whose caller gives up.
func rawCall(ctx context.Context, procedure, format string, args ...any) error {
	req := Must(http.NewRequestWithContext(ctx, http.MethodPost, dev.URL+"/hutch.v1."+procedure, strings.NewReader(fmt.Sprintf(format, args...))))
	req.Header, req.Close = http.Header{"Authorization": {"Bearer " + dev.Key}, "Content-Type": {"application/json"}}, true
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	return res.Body.Close()
}
