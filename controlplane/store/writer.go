package store

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/restic/chunker"
	"golang.org/x/sync/errgroup"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/limits"
)

// Chunks end where their content says, so an insertion changes only those around it. Changing these would cost sharing
// with what is stored, and nothing else.
const (
	minChunk, maxChunk = limits.MiB, 4 * limits.MiB
	averageBits        = 20
	polynomial         = chunker.Pol(0x3DA3358B4DC173)
	// inFlight chunks of one blob are on their way at once.
	inFlight = 4
)

// list is the object that a blob is named by.
type list struct {
	Version int     `json:"version"`
	Chunks  []chunk `json:"chunks"`
}

type chunk struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
}

const listVersion = 1

// Writer stores a blob of any size. It must be ended by Commit or Abort.
type Writer struct {
	org       *Org
	ctx, work context.Context
	abort     context.CancelFunc
	group     *errgroup.Group
	splitter  *chunker.BaseChunker
	pending   []byte
	// mu guards the names in chunks, which are worked out in the background.
	mu      sync.Mutex
	chunks  []*chunk
	touched time.Time
}

// NewWriter begins a blob.
func (o *Org) NewWriter(ctx context.Context) *Writer {
	w := &Writer{
		org: o, ctx: ctx, touched: time.Now(),
		splitter: chunker.NewBase(polynomial, chunker.WithBaseBoundaries(minChunk, maxChunk), chunker.WithBaseAverageBits(averageBits)),
	}
	ctx, w.abort = context.WithCancel(ctx)
	w.group, w.work = errgroup.WithContext(ctx)
	w.group.SetLimit(inFlight)
	return w
}

func (w *Writer) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		end := w.splitter.NextSplitPoint(rest)
		if end < 0 {
			w.pending = append(w.pending, rest...)
			break
		}
		w.pending, rest = append(w.pending, rest[:end]...), rest[end:]
		if err := w.cut(); err != nil {
			return 0, err
		}
		w.pending = make([]byte, 0, maxChunk)
	}
	return len(p), nil
}

func (w *Writer) cut() error {
	if w.work.Err() != nil {
		return context.Cause(w.work)
	}
	data, c := w.pending, &chunk{Size: int64(len(w.pending))}
	w.chunks = append(w.chunks, c)
	if time.Since(w.touched) > Grace/4 && len(w.chunks) > 1 {
		if err := w.keep(); err != nil {
			return err
		}
	}
	w.group.Go(func() error {
		name := w.org.contentName(data)
		w.mu.Lock()
		c.Name = name
		w.mu.Unlock()
		return w.org.Put(w.work, name, data)
	})
	return nil
}

func (w *Writer) names() (names []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range w.chunks {
		names = append(names, c.Name)
	}
	return names
}

// keep saves the chunks of a slow blob from the collector.
func (w *Writer) keep() error {
	w.touched = time.Now()
	_, err := w.org.store.queries.TouchObjects(w.ctx, db.TouchObjectsParams{Scope: w.org.Scope, Names: w.names()})
	return err
}

// Commit returns the blob's name. Unless something links to that, it is kept for Grace.
func (w *Writer) Commit() (string, error) {
	defer w.Abort()
	if len(w.pending) > 0 {
		if err := w.cut(); err != nil {
			return "", err
		}
	}
	if err := w.group.Wait(); err != nil {
		return "", err
	}
	l := list{Version: listVersion}
	for _, c := range w.chunks {
		l.Chunks = append(l.Chunks, *c)
	}
	data, _ := json.Marshal(l)
	// Named apart from chunks, one of which could have the same content and none of the links.
	name := w.org.Name("list " + w.org.contentName(data))
	return name, w.org.Put(w.ctx, name, data, w.names()...)
}

// Abort gives the blob up, unless it has been committed.
func (w *Writer) Abort() {
	w.abort()
	_ = w.group.Wait()
}

// PutBlob is a Writer for data that is at hand.
func (o *Org) PutBlob(ctx context.Context, data []byte) (string, error) {
	w := o.NewWriter(ctx)
	defer w.Abort()
	if _, err := w.Write(data); err != nil {
		return "", err
	}
	return w.Commit()
}
