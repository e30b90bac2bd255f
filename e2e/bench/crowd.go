package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/nodefleet/box"
	hutch "hutch.dev/hutch/sdk/go"
)

const (
	crowdSize = 100
	// settle lets the pool fill, writes reach the disk and idle agents return their freed memory.
	settle = 8 * time.Second
)

// crowd creates many sandboxes at once, and weighs them once they are idle.
func (b *bench) crowd(ctx context.Context, in *installation) error {
	// The first sandbox brings the shared template into the page cache.
	first, err := in.createAndRun(ctx)
	if err != nil {
		return err
	}
	time.Sleep(settle)
	before := freeMemory()

	sandboxes, errs := make([]*hutch.Sandbox, crowdSize), make([]error, crowdSize)
	var group sync.WaitGroup
	began := time.Now()
	for i := range sandboxes {
		group.Go(func() { sandboxes[i], errs[i] = in.createAndRun(ctx) })
	}
	group.Wait()
	took, succeeded := time.Since(began), 0
	for _, err := range errs {
		if err == nil {
			succeeded++
		} else {
			fmt.Fprintln(os.Stderr, err)
		}
	}
	b.report("100 creates at once, each with a command", fmt.Sprintf("%d in %.1f s", succeeded, took.Seconds()), "", "100 succeed", succeeded == crowdSize)

	time.Sleep(settle)
	each := float64(before-freeMemory()) / crowdSize / (1 << 20)
	target := map[string]string{box.Kernel: "3 MiB or less"}[b.runtime]
	b.report("host memory per idle sandbox, at 100", fmt.Sprintf("%.2f MiB", each), "", target, each <= 3)

	err = first.Terminate(ctx)
	for _, sb := range sandboxes {
		if sb != nil {
			err = errors.Join(err, sb.Terminate(ctx))
		}
	}
	return err
}

// freeMemory returns the bytes that nothing on the host uses, not even as a cache.
// That includes each CPU's own stock of free pages, which the kernel's total leaves out.
func freeMemory() int64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info)
	free := int64(info.Freeram) * int64(info.Unit)
	zones, _ := os.ReadFile("/proc/zoneinfo")
	for line := range strings.Lines(string(zones)) {
		if count, ok := strings.CutPrefix(strings.TrimSpace(line), "count:"); ok {
			pages, _ := strconv.ParseInt(strings.TrimSpace(count), 10, 64)
			free += pages * int64(os.Getpagesize())
		}
	}
	return free
}
