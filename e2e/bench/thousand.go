package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	hutch "hutch.dev/hutch/sdk/go"
)

const fullNode = 1000

// thousand fills a node with real sandboxes, and then has each say which it is.
func (b *bench) thousand(ctx context.Context, in *installation) (err error) {
	sandboxes := make([]*hutch.Sandbox, fullNode)
	each := func(do func(i int) error) (took time.Duration, err error) {
		var group errgroup.Group
		group.SetLimit(8)
		began := time.Now()
		for i := range sandboxes {
			group.Go(func() error { return do(i) })
		}
		err = group.Wait()
		return time.Since(began), err
	}
	defer func() {
		_, failure := each(func(i int) error {
			if sandboxes[i] == nil {
				return nil
			}
			return sandboxes[i].Terminate(ctx)
		})
		err = errors.Join(err, failure)
	}()
	before := freeMemory()
	created, err := each(func(i int) (err error) {
		if sandboxes[i], err = in.client.Create(ctx, hutch.Options{Timeout: time.Hour}); err == nil {
			_, err = sandboxes[i].Exec(ctx, hutch.Argv("/bin/sh", "-c", fmt.Sprint("echo ", i, " >/tmp/which")))
		}
		return err
	})
	if err != nil {
		return err
	}
	time.Sleep(settle)
	used := float64(before-freeMemory()) / fullNode / (1 << 20)
	var answered atomic.Int32
	asked, err := each(func(i int) error {
		result, err := sandboxes[i].Exec(ctx, hutch.Argv("/bin/cat", "/tmp/which"))
		if err == nil && string(result.Stdout) == fmt.Sprintln(i) {
			answered.Add(1)
		}
		return err
	})
	b.report("1,000 sandboxes on one node", fmt.Sprintf("%d answer in %.1f s; made in %.0f s, %.2f MiB each", answered.Load(), asked.Seconds(), created.Seconds(), used),
		"", "all answer", answered.Load() == fullNode)
	return err
}
