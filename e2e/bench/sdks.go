package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"hutch.dev/hutch/e2e/harness"
)

const transferMiB = 256

// sdks measures each SDK's create and transfers, and Python's import.
func (b *bench) sdks(ctx context.Context, in *installation) (err error) {
	workers, env := []worker{in.goWorker(ctx)}, in.Env("dev.env")
	for _, w := range [][]string{
		{"Python", python, "e2e/python/bench_worker.py", "Sandbox"},
		{"async Python", python, "e2e/python/bench_worker.py", "AsyncSandbox"},
		{"TypeScript", "node", "e2e/typescript/bench_worker.js"},
	} {
		started, failure := startWorker(ctx, w[0], []string{"HUTCH_URL=" + env["HUTCH_URL"], "HUTCH_API_KEY=" + env["HUTCH_API_KEY"]}, w[1], w[2:]...)
		if failure != nil {
			return failure
		}
		defer func() { err = errors.Join(err, started.stop()) }()
		workers = append(workers, started)
	}
	return errors.Join(b.sdkCreates(ctx, in, workers), b.sdkTransfers(ctx, workers), b.sdkImport(ctx))
}

func (b *bench) sdkCreates(ctx context.Context, in *installation, workers []worker) error {
	bwrap, err := bubblewrap()
	if err != nil {
		return err
	}
	contenders, created := []contender{bwrap}, []string{}
	for _, w := range workers {
		contenders = append(contenders, func(context.Context) (func() error, error) {
			id, err := w.do(append([]string{"create"}, command...)...)
			created = append(created, id)
			return func() error { return harness.Err(w.do("end")) }, err
		})
	}
	p := pace{20, *samples, 150 * time.Millisecond}
	results, err := race(ctx, p, contenders...)
	if err != nil {
		return err
	}
	for i, w := range workers {
		b.compare("create, first command: "+w.name, "bubblewrap", []timings{results[i+1], results[0]}, 2)
	}
	return in.checkPooled(ctx, created[p.warmUps*len(workers):], true)
}

const staticConfig = `user root; daemon off; worker_processes 1; pid nginx.pid; events {}
http { access_log off; sendfile on; server { listen %s; root .; dav_methods PUT; client_max_body_size 0; client_body_temp_path bodies; } }`

// sdkTransfers moves one file from disk to disk, each way, and so does curl with nginx.
func (b *bench) sdkTransfers(ctx context.Context, workers []worker) (err error) {
	address, content := harness.FreeAddress(), make([]byte, transferMiB<<20)
	source, copied := filepath.Join(b.dir, "source"), filepath.Join(b.dir, "copy")
	_, _ = rand.Read(content)
	if err := errors.Join(os.WriteFile(source, content, 0o600), os.WriteFile(filepath.Join(b.dir, "static.conf"), fmt.Appendf(nil, staticConfig, address), 0o600)); err != nil {
		return err
	}
	nginx := exec.CommandContext(ctx, "nginx", "-p", b.dir, "-c", "static.conf", "-e", "/dev/null")
	if err := nginx.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, nginx.Process.Signal(syscall.SIGTERM), nginx.Wait()) }()
	for _, w := range workers {
		if _, err := w.do("create", command[0]); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, harness.Err(w.do("end"))) }()
	}
	for _, way := range []struct{ job, curl []string }{
		{[]string{"upload", source, "file"}, []string{"-T", source}},
		{[]string{"download", "file", copied}, []string{"-o", copied}},
	} {
		curl, err := program("curl", append(way.curl, "-fsS", "--noproxy", "*", "http://"+address+"/file")...)
		if err != nil {
			return err
		}
		contenders := []contender{curl}
		for _, w := range workers {
			contenders = append(contenders, func(context.Context) (func() error, error) { return nil, harness.Err(w.do(way.job...)) })
		}
		for i, contend := range contenders {
			contenders[i] = func(ctx context.Context) (func() error, error) {
				return func() error { return afterTransfer(way.job[0], copied) }, harness.Err(contend(ctx))
			}
		}
		results, err := race(ctx, pace{1, 9, 300 * time.Millisecond}, contenders...)
		if err != nil {
			return err
		}
		for i, w := range workers {
			b.compare(fmt.Sprintf("%s of %d MiB: %s", way.job[0], transferMiB, w.name), "curl", []timings{results[i+1], results[0]}, 2)
		}
	}
	return nil
}

// afterTransfer checks a download, and keeps one turn's writes from slowing the next.
func afterTransfer(job, copied string) error {
	defer syscall.Sync()
	if job != "download" {
		return nil
	} else if info, err := os.Stat(copied); err != nil || info.Size() != transferMiB<<20 {
		return errors.Join(err, errors.New("a download is not whole"))
	}
	return os.Remove(copied)
}

// sdkImport has each import timed by its own interpreter, which leaves out that one's start.
func (b *bench) sdkImport(ctx context.Context) error {
	statements := []string{"import httpx", "import hutch", "from hutch import Sandbox"}
	results := make([]timings, len(statements))
	for round := range 31 {
		for i, statement := range statements {
			out, err := exec.CommandContext(ctx, python, "-c", "from time import perf_counter_ns as now; t = now(); "+statement+"; print(now() - t)").Output()
			var took time.Duration
			if err := errors.Join(err, harness.Err(fmt.Sscan(string(out), &took))); err != nil {
				return fmt.Errorf("%s: %w", statement, err)
			} else if round > 0 {
				results[i] = append(results[i], took)
			}
		}
	}
	for i := range results {
		if slices.Sort(results[i]); i > 0 {
			b.compare(statements[i], statements[0], []timings{results[i], results[0]}, 1.5)
		}
	}
	return nil
}
