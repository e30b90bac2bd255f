package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"hutch.dev/hutch/e2e/registry"
	"hutch.dev/hutch/internal/limits"
	hutch "hutch.dev/hutch/sdk/go"
)

const (
	imageCount = 200
	// ownBytes are what each image has besides the base. They don't compress.
	ownBytes = limits.MiB
)

// usage returns what the files below a directory take on its disk.
func usage(dir string) (bytes int64) {
	syscall.Sync()
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
			}
		}
		return nil
	})
	return bytes
}

// images starts one sandbox of each of many images that share a base.
func (b *bench) images(ctx context.Context, in *installation) error {
	server, err := registry.Serve("127.0.0.1:5000", "")
	if err != nil {
		return err
	}
	defer server.Close()
	base, distinct, err := baseLayer(filepath.Join(b.dir, "base.tar.gz"))
	if err != nil {
		return err
	}
	for i := range imageCount {
		own := make([]byte, ownBytes)
		rand.Read(own)
		if err := server.Push(fmt.Sprint("bench:", i), "", registry.Image(v1.Config{}, base, registry.Layer(registry.File("own", string(own))))); err != nil {
			return err
		}
		distinct += ownBytes
	}
	dir := string(in.DataDir)
	before := usage(dir)
	var times timings
	var running []*hutch.Sandbox
	for i := range imageCount {
		began := time.Now()
		sb, err := in.client.Create(ctx, hutch.Options{Image: fmt.Sprint(server.Address, "/bench:", i)})
		if err == nil {
			err = runIn(ctx, sb)
		}
		if err != nil {
			return err
		}
		times, running = append(times, time.Since(began)), append(running, sb)
	}
	first, further := times[0], times[1:]
	slices.Sort(further)
	b.report("the first sandbox of each further image", fmt.Sprintf("%v, at most %v", further, slices.Max(further).Round(time.Millisecond)),
		fmt.Sprint("the very first, ", first.Round(time.Millisecond)), "under a tenth", slices.Max(further) < first/10)

	ratio := func(bytes int64) string {
		return fmt.Sprintf("%d MiB, %.2f ×", bytes/limits.MiB, float64(bytes)/float64(distinct))
	}
	baseline := fmt.Sprintf("%d MiB are distinct", distinct/limits.MiB)
	b.report("disk with a sandbox of each running", ratio(usage(dir)-before), baseline, "", true)
	for _, sb := range running {
		err = errors.Join(err, sb.Terminate(ctx))
	}
	// The node's filesystem gives freed blocks back once it has logged that.
	time.Sleep(time.Minute)
	used := usage(dir) - before
	b.report(fmt.Sprint("disk for ", imageCount, " images"), ratio(used), baseline, "under 1.5 ×", used < distinct*3/2)
	b.report("of that, the store", ratio(usage(dir+"/store")), baseline, "", true)
	return err
}

const benchDockerfile = `FROM base
COPY requirements.txt .
RUN python3 -m venv env && env/bin/pip install --quiet --requirement requirements.txt
RUN npm install --no-audit --no-fund greet
COPY --chown=user src src
RUN python3 -m compileall -q src
`

// rebuild builds a template once, and then again and again.
func (b *bench) rebuild(ctx context.Context, in *installation) error {
	dir := filepath.Join(b.dir, "context")
	err := errors.Join(os.MkdirAll(dir+"/src", 0o755), os.WriteFile(dir+"/Dockerfile", []byte(benchDockerfile), 0o644),
		os.WriteFile(dir+"/requirements.txt", []byte("cowsay\n"), 0o644))
	for i := range 200 {
		err = errors.Join(err, os.WriteFile(fmt.Sprintf("%s/src/m%d.py", dir, i), []byte(strings.Repeat("value = '"+rand.Text()+"'\n", 250)), 0o644))
	}
	// Or the first build would also pay for the org's copy of base.
	if err == nil {
		_, err = in.client.BuildTemplate(ctx, "warm", hutch.Build{Template: "base"})
	}
	var times timings
	for len(times) < 10 && err == nil {
		began := time.Now()
		_, err = in.client.BuildTemplate(ctx, "app", hutch.Build{Dir: dir})
		times = append(times, time.Since(began))
	}
	if err == nil {
		slices.Sort(times[1:])
		b.report("a rebuild with nothing changed", times[1:].String(), fmt.Sprint("the first build, ", times[0].Round(time.Millisecond)), "under a tenth", slices.Max(times[1:]) < times[0]/10)
	}
	return err
}
