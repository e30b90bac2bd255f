package sshd

import (
	"context"
	"io"

	"github.com/pkg/sftp"

	"hutch.dev/hutch/controlplane"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// download is a file that is open for reading. It is one action for as long as it is read in order.
type download struct {
	*files
	path      string
	release   func()
	at, size  int64
	content   *io.PipeReader
	endAction func()
}

func (f *files) Fileread(r *sftp.Request) (io.ReaderAt, error) {
	release, err := f.takeHandle()
	if err != nil {
		return nil, f.answer(err)
	}
	d := &download{files: f, path: r.Filepath, release: release}
	if err := d.start(nil); err != nil {
		d.Close()
		return nil, f.answer(err)
	}
	return d, nil
}

// start returns once the read has been allowed, and the file found.
func (d *download) start(from *controlplane.Span) error {
	ctx, cancel := context.WithCancel(d.ctx)
	content, to := io.Pipe()
	spans, ended := make(chan controlplane.Span, 1), make(chan struct{})
	var err error
	go func() {
		defer close(ended)
		err = d.act(ctx, nil, func(ctx context.Context, who controlplane.Actor) error {
			return d.plane.ReadFile(ctx, who, d.ref(d.path), from, func(_ *hutchv1.FileInfo, span controlplane.Span) io.Writer {
				spans <- span
				return to
			})
		})
		to.CloseWithError(err)
	}()
	d.content, d.endAction = content, func() {
		if d.at < d.size { // Or else it is about to end well.
			cancel()
		}
		content.CloseWithError(errGone())
		<-ended
		cancel()
	}
	var span controlplane.Span
	select {
	case span = <-spans:
	case <-ended:
		if err != nil {
			return err
		}
		span = <-spans
	}
	d.at, d.size = span.Offset, span.Offset+span.Length
	return nil
}

func (d *download) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 || offset >= d.size {
		return 0, io.EOF
	} else if offset != d.at {
		d.endAction()
		if err := d.start(&controlplane.Span{Offset: offset}); err != nil {
			return 0, d.answer(err)
		}
	}
	n, err := io.ReadFull(d.content, p[:max(0, min(int64(len(p)), d.size-d.at))])
	d.at += int64(n)
	return n, d.answer(err)
}

func (d *download) Close() error {
	d.endAction()
	d.release()
	return nil
}
