package sshd

import (
	"cmp"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/pkg/sftp"
	"google.golang.org/protobuf/proto"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func (f *files) lstat(name string) (*hutchv1.FileInfo, error) {
	if u := f.uploads[name]; u != nil {
		return u.describe(), nil
	}
	return ask(f.ctx, f.connection, f.plane.StatFile, f.ref(name))
}

// mostLinks is Linux's own bound.
const mostLinks = 40

// stat follows a final symlink. It then goes step by step, as a target's ".." may start from a directory that is a link too.
func (f *files) stat(name string) (*hutchv1.FileInfo, error) {
	info, err := f.lstat(name)
	if err != nil || info.Type != "symlink" {
		return info, err
	}
	at, left := "/", strings.Split(name, "/")
	for links := 0; len(left) > 0; {
		next := path.Join(at, left[0])
		if left = left[1:]; next == at {
			continue
		} else if info, err = f.lstat(next); err != nil {
			return nil, err
		} else if info.Type != "symlink" {
			at = next
			continue
		}
		if links++; links > mostLinks || len(info.SymlinkTarget) > limits.Path {
			return nil, fault.New(fault.FileError, "%s leads through too many symlinks", name)
		} else if path.IsAbs(info.SymlinkTarget) {
			at = "/"
		}
		left = append(strings.Split(info.SymlinkTarget, "/"), left...)
	}
	if info.Type == "symlink" { // To "." or "/".
		return f.lstat(at)
	}
	return info, nil
}

// entryCost is about what an entry takes in memory beside its text.
const entryCost = 128

func (f *files) Filelist(r *sftp.Request) (sftp.ListerAt, error) {
	if r.Method == "Stat" {
		return f.one(f.stat(r.Filepath))
	}
	done, err := f.takeHandle()
	if err != nil {
		return nil, f.answer(err)
	}
	res, err := ask(f.ctx, f.connection, f.plane.ListFiles, &hutchv1.ListFilesRequest{SandboxId: f.sandboxID, User: f.user, Path: r.Filepath})
	if err != nil {
		done()
		return nil, f.answer(err)
	}
	// A listing is kept whole, so a large one counts as a handle for each MiB.
	l := listing{res.Files, []func(){done}}
	for range (proto.Size(res) + entryCost*len(res.Files)) / limits.MiB {
		if done, err = f.takeHandle(); err != nil {
			return nil, f.answer(cmp.Or(l.Close(), err))
		}
		l.done = append(l.done, done)
	}
	return l, nil
}

func (f *files) Lstat(r *sftp.Request) (sftp.ListerAt, error) { return f.one(f.lstat(r.Filepath)) }

func (f *files) one(info *hutchv1.FileInfo, err error) (sftp.ListerAt, error) {
	return listing{[]*hutchv1.FileInfo{info}, nil}, f.answer(err)
}

func (f *files) Readlink(name string) (string, error) {
	info, err := f.lstat(name)
	if err == nil && info.Type != "symlink" {
		return "", sftp.ErrSSHFxFailure
	}
	return info.GetSymlinkTarget(), f.answer(err)
}

type listing struct {
	files []*hutchv1.FileInfo
	done  []func()
}

func (l listing) ListAt(into []fs.FileInfo, offset int64) (n int, err error) {
	for ; n < len(into); n++ {
		if int(offset)+n >= len(l.files) {
			return n, io.EOF
		}
		into[n] = entry{l.files[int(offset)+n]}
	}
	return n, nil
}

func (l listing) Close() error {
	for _, done := range l.done {
		done()
	}
	return nil
}

// entry is an fs.FileInfo with an owner.
type entry struct{ info *hutchv1.FileInfo }

// The API doesn't say which kind another is. A client only has to see that it can't be copied.
var types = map[string]fs.FileMode{"directory": fs.ModeDir, "symlink": fs.ModeSymlink, "other": fs.ModeSocket}

func (e entry) Mode() fs.FileMode {
	return (&sftp.FileStat{Mode: e.info.Mode}).FileMode()&^fs.ModeType | types[e.info.Type]
}

func (e entry) Name() string       { return e.info.Name }
func (e entry) Size() int64        { return e.info.Size }
func (e entry) ModTime() time.Time { return e.info.ModifiedAt.AsTime() }
func (e entry) IsDir() bool        { return e.Mode().IsDir() }
func (e entry) Sys() any           { return nil }
func (e entry) Uid() uint32        { return e.info.Uid } //nolint:revive // The library's name.
func (e entry) Gid() uint32        { return e.info.Gid }
