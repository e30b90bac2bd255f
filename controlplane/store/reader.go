package store

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"
)

// Blob reads what a Writer has stored. Each chunk is checked before a byte of it is given out.
// One caller uses it at a time.
type Blob struct {
	org    *Org
	ctx    context.Context
	chunks []chunk
	// ends has the offset after each chunk.
	ends []int64
	// recent are the chunks last read by ReadAt, newest last.
	recent []loaded
}

type loaded struct {
	position int
	data     []byte
}

// OpenBlob returns the blob of that name, to be read while ctx lasts.
func (o *Org) OpenBlob(ctx context.Context, name string) (*Blob, error) {
	data, err := o.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	var l list
	if err := json.Unmarshal(data, &l); err != nil || l.Version != listVersion {
		return nil, fmt.Errorf("a blob has version %d, and this Hutch reads %d", l.Version, listVersion)
	}
	b, end := &Blob{org: o, ctx: ctx, chunks: l.Chunks}, int64(0)
	for _, c := range l.Chunks {
		end += c.Size
		b.ends = append(b.ends, end)
	}
	return b, nil
}

// ReadAt implements io.ReaderAt.
func (b *Blob) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		position, _ := slices.BinarySearch(b.ends, offset+int64(n)+1)
		if position == len(b.chunks) {
			return n, io.EOF
		}
		i := slices.IndexFunc(b.recent, func(l loaded) bool { return l.position == position })
		if i < 0 {
			data, err := b.org.Get(b.ctx, b.chunks[position].Name)
			if err != nil {
				return n, err
			}
			b.recent = append(slices.Delete(b.recent, 0, max(0, len(b.recent)+1-inFlight)), loaded{position, data})
			i = len(b.recent) - 1
		}
		data := b.recent[i].data
		n += copy(p[n:], data[offset+int64(n)-(b.ends[position]-int64(len(data))):])
	}
	return n, nil
}

// Forget frees the chunks that ReadAt has kept.
func (b *Blob) Forget() { b.recent = nil }

// WriteTo writes all of the blob, and fetches ahead.
func (b *Blob) WriteTo(to io.Writer) (written int64, err error) {
	group, ctx := errgroup.WithContext(b.ctx)
	queue := make(chan chan []byte, inFlight-1)
	group.Go(func() error {
		defer close(queue)
		for _, c := range b.chunks {
			result := make(chan []byte, 1)
			select {
			case queue <- result:
			case <-ctx.Done():
				return ctx.Err()
			}
			group.Go(func() error {
				data, err := b.org.Get(ctx, c.Name)
				if err == nil {
					result <- data
				}
				return err
			})
		}
		return nil
	})
	group.Go(func() error {
		for result := range queue {
			select {
			case data := <-result:
				n, err := to.Write(data)
				if written += int64(n); err != nil {
					return err
				}
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
	err = group.Wait()
	return written, err
}
