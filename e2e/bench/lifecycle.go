package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"hutch.dev/hutch/nodefleet/box"
	hutch "hutch.dev/hutch/sdk/go"
)

func (b *bench) lifecycle(ctx context.Context, in *installation) error {
	if b.runtime == box.GVisor {
		return b.resume(ctx, in)
	}
	return errors.Join(b.forks(ctx, in, 1), b.forks(ctx, in, 1024), b.commits(ctx, in))
}

func shell(ctx context.Context, sb *hutch.Sandbox, script string) error {
	result, err := sb.Exec(ctx, hutch.Shell(script))
	if err == nil && result.Exit.Code != 0 {
		return fmt.Errorf("%s: exit %d: %s", script, result.Exit.Code, result.Stderr)
	}
	return err
}

// forks races a fork and its first command with a create from an empty pool. The first fork after the parent's write
// is reported apart, as it waits for the disk to take what the host still caches.
func (b *bench) forks(ctx context.Context, in *installation, writtenMiB int) error {
	parent, err := in.client.Create(ctx, hutch.Options{})
	if err != nil {
		return err
	}
	defer parent.Terminate(ctx) //nolint:errcheck // The installation's stop would tell.
	if err := shell(ctx, parent, fmt.Sprintf("head -c %dM /dev/urandom >data", writtenMiB)); err != nil {
		return err
	}
	fork := func(ctx context.Context) (func() error, error) {
		children, err := parent.Fork(ctx, 1, hutch.ForkOptions{})
		if err != nil {
			return nil, err
		}
		return func() error { return children[0].Terminate(ctx) }, runIn(ctx, children[0])
	}
	first, err := race(ctx, pace{samples: 1}, fork)
	if err != nil {
		return err
	}
	results, err := in.creates(ctx, pace{3, (*samples + 1) / 2, 150 * time.Millisecond}, false, fork)
	if err != nil {
		return err
	}
	slices.Reverse(results)
	b.compare(fmt.Sprintf("fork, first command: %d MiB written", writtenMiB), "create, pool empty", results, 2)
	b.report("  its first, straight after the write", first[0].median().Round(100*time.Microsecond).String(), "", "", true)
	return nil
}

// manyFiles makes 50,000 files of 1 KiB, in 500 directories.
const manyFiles = `python3 -c "
import os
for i in range(50000):
    os.makedirs(f'd{i % 500}', exist_ok=True)
    open(f'd{i % 500}/f{i}', 'w').write(os.urandom(512).hex())"`

// commits races a commit with git's, on a copy of the same tree in the same sandbox.
func (b *bench) commits(ctx context.Context, in *installation) error {
	sb, err := in.client.Create(ctx, hutch.Options{Workspace: "bench"})
	if err != nil {
		return err
	}
	defer sb.End(ctx, hutch.EndOptions{Discard: true}) //nolint:errcheck // As above.
	const gitCommit = "git add -A && git -c gc.auto=0 -c user.name=a -c user.email=a@example.com commit -qm next"
	if err := shell(ctx, sb, "cd /workspace && "+manyFiles+" && cp -r . ~/repo && cd ~/repo && git init -q && "+gitCommit+" && sync && sleep 2"); err != nil {
		return err
	}
	// Each changes the file for its next turn, which is not timed.
	change := func(dir string) func() error {
		return func() error { return shell(ctx, sb, "echo more >>"+dir+"/d7/f7") }
	}
	if err := change("repo")(); err != nil {
		return err
	}
	results, err := race(ctx, pace{3, (*samples + 4) / 5, 150 * time.Millisecond}, func(ctx context.Context) (func() error, error) {
		commit, err := sb.Commit(ctx, hutch.CommitOptions{})
		if err == nil && commit.Unchanged {
			err = errors.New("a commit missed the change")
		}
		return change("/workspace"), err
	}, func(ctx context.Context) (func() error, error) {
		result, err := sb.Exec(ctx, hutch.Command{Argv: []string{"sh", "-c", gitCommit}, Cwd: "repo"})
		if err == nil && result.Exit.Code != 0 {
			err = fmt.Errorf("git: %s%s", result.Stdout, result.Stderr)
		}
		return change("repo"), err
	})
	if err != nil {
		return err
	}
	b.compare("commit one changed file of 50,000", "git", results, 1)

	if _, err := sb.Commit(ctx, hutch.CommitOptions{}); err != nil {
		return err
	}
	stored := func() int {
		files, _ := filepath.Glob(filepath.Join(string(in.DataDir), "store/v1/*/*/*"))
		return len(files)
	}
	before := stored()
	_, err = sb.Commit(ctx, hutch.CommitOptions{})
	b.report("commit an unchanged tree", fmt.Sprint(stored()-before, " objects stored"), "", "none", before > 0 && stored() == before)
	return err
}

// resume races a resume with `runsc restore` of a container that only sleeps.
func (b *bench) resume(ctx context.Context, in *installation) error {
	bundle, err := bundle(b.dir, "runsc", "/usr/bin/sleep", "1000")
	if err != nil {
		return err
	}
	image := filepath.Join(bundle, "image")
	runsc := func(args ...string) error {
		cmd := exec.CommandContext(ctx, "runsc", slices.Concat(bareRunsc, []string{"--root", filepath.Join(bundle, "state")}, args, []string{"bare"})...)
		cmd.Stderr = os.Stderr
		return cmd.Run()
	}
	remove := func() error { return runsc("delete", "--force") }
	if err := errors.Join(runsc("run", "--detach", "--bundle", bundle), runsc("checkpoint", "--image-path", image), remove()); err != nil {
		return err
	}
	sb, err := in.createAndRun(ctx)
	if err != nil {
		return err
	}
	defer sb.Terminate(ctx) //nolint:errcheck // As above.
	var pauses timings
	pause := func() error {
		began := time.Now()
		_, err := sb.Pause(ctx, hutch.PauseOptions{})
		if pauses = append(pauses, time.Since(began)); err == nil {
			_, err = sb.Pause(ctx, hutch.PauseOptions{WaitStored: true}) // Or the upload would fall into a sample.
		}
		return err
	}
	if err := pause(); err != nil {
		return err
	}
	results, err := race(ctx, pace{3, (*samples + 2) / 3, 300 * time.Millisecond}, func(ctx context.Context) (func() error, error) {
		_, err := sb.Resume(ctx, hutch.ResumeOptions{Memory: new(true)})
		return pause, err
	}, func(context.Context) (func() error, error) {
		return remove, runsc("restore", "--detach", "--bundle", bundle, "--image-path", image)
	})
	if err == nil {
		slices.Sort(pauses)
		b.compare("resume", "runsc restore", results, 1.2)
		b.report("pause", pauses.String(), "", "", true)
	}
	return err
}
