package sshd

import (
	"cmp"
	"context"
	"io"
	"path"
	"sync"

	"github.com/pkg/sftp"
	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// upload is a file that is open for writing. It is one action, which replaces the file when it is closed.
// So it is written from front to back, and what a client skips is copied from the old file.
type upload struct {
	*files
	path    string
	release func()
	appends bool
	// at is how much has been sent, kept how much of the old file stays, and size the least that the new one has.
	at, kept, size int64
	oldMode        uint32
	changes        changes

	content *io.PipeWriter
	// end has the file replaced if all of it has been sent, and returns the action's error.
	end func(whole bool) error
	// broken is the answer to all that follows a failure. The file is then not replaced.
	broken error
}

func (f *files) Filewrite(r *sftp.Request) (io.WriterAt, error) { return f.OpenFile(r) }

// OpenFile is for reading and writing, which some clients ask for when they only write.
func (f *files) OpenFile(r *sftp.Request) (sftp.WriterAtReaderAt, error) {
	u := &upload{files: f, path: r.Filepath, appends: r.Pflags().Append}
	mode, err := u.prepare(r)
	if err == nil {
		u.release, err = f.takeHandle()
	}
	if err != nil {
		return nil, f.answer(err)
	} else if err := u.start(mode); err != nil {
		u.release()
		return nil, f.answer(err)
	}
	f.uploads[u.path] = u
	return u, nil
}

// prepare looks at what is there, and returns the mode if the file is a new one.
func (u *upload) prepare(r *sftp.Request) (mode *uint32, _ error) {
	if u.requests.namesDirectory() {
		return nil, fault.New(fault.FileError, "%s/ names a directory", u.path).Because("There is none of that name.").Remedy("Make it first, or add the file's name.")
	} else if u.uploads[u.path] != nil {
		return nil, unsupported("open a file twice for writing")
	}
	old, err := u.stat(u.path)
	switch flags := r.Pflags(); {
	case fault.Is(err, fault.FileNotFound) && flags.Creat:
		if mode = newMode(0o666); r.AttrFlags().Permissions && r.Attributes() != nil {
			mode = newMode(r.Attributes().Mode)
		}
		u.oldMode = *mode
		return mode, nil
	case err != nil:
		return nil, err
	case flags.Excl:
		return nil, exists(u.path)
	case !flags.Trunc:
		u.kept, u.size = old.Size, old.Size
	}
	u.oldMode = old.Mode
	return nil, nil
}

// start returns once the content is asked for, or the write has been refused.
func (u *upload) start(mode *uint32) error {
	ctx, cancel := context.WithCancel(u.ctx)
	from, content := io.Pipe()
	wanted, ended := make(chan struct{}), make(chan struct{})
	var err error
	go func() {
		defer close(ended)
		defer cancel()
		err = u.act(ctx, nil, func(ctx context.Context, who controlplane.Actor) error {
			_, err := u.plane.WriteFile(ctx, who, u.ref(u.path), mode, awaited{from, sync.OnceFunc(func() { close(wanted) })})
			return err
		})
		from.CloseWithError(cmp.Or(err, errGone()))
	}()
	u.content, u.end = content, func(whole bool) error {
		if !whole {
			cancel()
			content.CloseWithError(errGone())
		}
		content.Close()
		<-ended
		return err
	}
	select {
	case <-wanted:
		return nil
	case <-ended:
		return err
	}
}

type awaited struct {
	from   io.Reader
	wanted func()
}

func (a awaited) Read(p []byte) (int, error) {
	a.wanted()
	return a.from.Read(p)
}

func (u *upload) describe() *hutchv1.FileInfo {
	return &hutchv1.FileInfo{Name: path.Base(u.path), Path: u.path, Type: "file", Size: max(u.at, u.size), Mode: u.oldMode, ModifiedAt: timestamppb.Now()}
}

func (u *upload) Write(p []byte) (int, error) {
	n, err := u.content.Write(p)
	u.at += int64(n)
	return n, err
}

func (u *upload) WriteAt(p []byte, offset int64) (n int, err error) {
	if u.broken != nil {
		return 0, u.broken
	} else if u.appends {
		offset = max(u.at, u.size)
	}
	if err = u.skipTo(offset); err == nil {
		n, err = u.Write(p)
	}
	u.broken = u.answer(err)
	return n, u.broken
}

func (u *upload) ReadAt([]byte, int64) (int, error) {
	return 0, u.answer(unsupported("read a file that it is writing"))
}

func (u *upload) skipTo(offset int64) error {
	if offset < u.at {
		return unsupported("go back in a file that it is writing")
	}
	if length := min(offset, u.kept) - u.at; length > 0 {
		if err := u.act(u.ctx, nil, func(ctx context.Context, who controlplane.Actor) error {
			span := &controlplane.Span{Offset: u.at, Length: length}
			return u.plane.ReadFile(ctx, who, u.ref(u.path), span, func(*hutchv1.FileInfo, controlplane.Span) io.Writer { return u })
		}); err != nil {
			return err
		}
	}
	_, err := io.CopyN(u, zeros{}, offset-u.at)
	return err
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func (u *upload) truncate(size int64) error {
	if u.broken == nil && size < u.at {
		u.broken = u.answer(unsupported("go back in a file that it is writing"))
	}
	u.kept, u.size = min(u.kept, size), size
	return u.broken
}

// TransferError is called if the session ends with the file open.
func (u *upload) TransferError(error) { u.broken = errGone() }

func (u *upload) Close() error {
	defer u.release()
	delete(u.uploads, u.path)
	if u.broken != nil {
		_ = u.end(false)
		return u.broken
	}
	err := u.skipTo(max(u.at, u.size))
	if err = cmp.Or(err, u.end(err == nil)); err == nil {
		err = u.change(u.path, u.changes)
	}
	return u.answer(err)
}
