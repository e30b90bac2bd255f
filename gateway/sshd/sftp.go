package sshd

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/pkg/sftp"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// newMode is that of a new file or directory, under the usual umask.
func newMode(asked uint32) *uint32 { return new(asked & 0o7777 &^ 0o022) }

// files answers SFTP's requests, one at a time, with the file actions.
type files struct {
	*session
	ctx      context.Context
	requests *inTurns
	// uploads are by path. Nothing is there before one is closed.
	uploads map[string]*upload
}

// serveSFTP is the job of scp and sftp.
func (s *session) serveSFTP(ctx context.Context) (uint32, error) {
	f := &files{session: s, ctx: ctx, requests: newInTurns(ctx, s.channel), uploads: map[string]*upload{}}
	start, err := f.lstat("")
	if err != nil {
		return 0, err
	}
	err = sftp.NewRequestServer(f.requests, sftp.Handlers{FileGet: f, FilePut: f, FileCmd: f, FileList: f}, sftp.WithStartDirectory(start.Path)).Serve()
	if _, told := errors.AsType[*fault.Error](err); told {
		return 0, err
	} else if !errors.Is(err, io.EOF) {
		return 0, fault.New(fault.InvalidArgument, "an SFTP request can't be read: %.200s", err)
	}
	return 0, nil
}

func (f *files) ref(path string) *hutchv1.StatFileRequest {
	return &hutchv1.StatFileRequest{SandboxId: f.sandboxID, Path: path, User: f.user}
}

// refusal is an error with SFTP's status for it.
type refusal struct {
	text   string
	status error
}

func (r refusal) Error() string { return r.text }
func (r refusal) Unwrap() error { return r.status }

// answer converts an action's error. OpenSSH shows only the status, so what that doesn't say goes to stderr too.
func (f *files) answer(err error) error {
	if err == nil || errors.As(err, new(refusal)) {
		return err
	}
	e, status := fault.From(err), error(sftp.ErrSSHFxFailure)
	switch {
	case e.Code == fault.FileNotFound:
		return refusal{explain(e), sftp.ErrSSHFxNoSuchFile}
	case e.Code == fault.FileExists:
		return refusal{explain(e), status}
	case e.Code.Describe().Status == "permission_denied":
		status = sftp.ErrSSHFxPermissionDenied
	case errors.Is(err, sftp.ErrSSHFxOpUnsupported):
		status = sftp.ErrSSHFxOpUnsupported
	}
	if e.Code != fault.FileDenied && f.ctx.Err() == nil {
		f.tell(explain(e))
	}
	return refusal{explain(e), status}
}

func unsupported(what string) error {
	return fault.New(fault.InvalidArgument, "Hutch's SFTP can't %s", what).
		Because("It has only what the files API has.").Remedy("Run a command for it.").Wrap(sftp.ErrSSHFxOpUnsupported)
}

// takeHandle returns what gives it back.
func (f *files) takeHandle() (func(), error) {
	done, ok := f.handles.Take(f.sandboxID, limits.SFTPHandles)
	if !ok {
		return nil, fault.New(fault.LimitExceeded, "the sandbox already has %d files open over SFTP", limits.SFTPHandles).Remedy("Close some.")
	}
	return done, nil
}

func (f *files) Filecmd(r *sftp.Request) error {
	switch r.Method {
	case "Setstat":
		return f.answer(f.setstat(r))
	case "Mkdir":
		return f.answer(f.mkdir(r.Filepath))
	case "Remove", "Rmdir":
		return f.answer(f.remove(r.Filepath, r.Method == "Rmdir"))
	case "Rename":
		if err := f.checkAbsent(r.Target); err != nil {
			return f.answer(err)
		}
		return f.PosixRename(r)
	}
	return f.answer(unsupported("make a link"))
}

// PosixRename replaces what is at the destination.
func (f *files) PosixRename(r *sftp.Request) error {
	_, err := ask(f.ctx, f.connection, f.plane.MoveFile, &hutchv1.MoveFileRequest{SandboxId: f.sandboxID, User: f.user, Path: r.Filepath, Destination: r.Target})
	return f.answer(err)
}

func exists(path string) error { return fault.New(fault.FileExists, "%s exists", path) }

func (f *files) checkAbsent(path string) error {
	if _, err := f.lstat(path); err == nil {
		return exists(path)
	} else if !fault.Is(err, fault.FileNotFound) {
		return err
	}
	return nil
}

func (f *files) mkdir(path string) error {
	// Or scp would take it for its own, and set its mode.
	err := f.checkAbsent(path)
	if err == nil {
		_, err = ask(f.ctx, f.connection, f.plane.MakeDir, &hutchv1.MakeDirRequest{SandboxId: f.sandboxID, User: f.user, Path: path, Mode: f.requests.directoryMode()})
	}
	return err
}

func (f *files) remove(path string, directory bool) error {
	info, err := f.lstat(path)
	if err != nil {
		return err
	} else if (info.Type == "directory") != directory {
		return fault.New(fault.FileError, "%s is of the type %s", path, info.Type).Because("SFTP removes files and directories apart.").Remedy("Use rm for one, and rmdir for the other.")
	}
	_, err = ask(f.ctx, f.connection, f.plane.RemoveFile, &hutchv1.RemoveFileRequest{SandboxId: f.sandboxID, User: f.user, Path: path})
	return err
}

// changes are the attributes that a client has set.
type changes struct {
	mode       *uint32
	modifiedAt *time.Time
}

func (f *files) setstat(r *sftp.Request) error {
	given, attributes := r.AttrFlags(), r.Attributes()
	if attributes == nil {
		return fault.New(fault.InvalidArgument, "the attributes can't be read")
	} else if given.UidGid {
		return unsupported("change an owner")
	}
	u, set := f.uploads[r.Filepath], &changes{}
	if u != nil {
		set = &u.changes
	}
	if given.Permissions {
		set.mode = new(attributes.Mode & 0o7777)
	}
	if given.Acmodtime {
		set.modifiedAt = new(attributes.ModTime())
	}
	switch {
	case u != nil && given.Size:
		return u.truncate(int64(attributes.Size))
	case u != nil:
		return nil
	case given.Size:
		return unsupported("truncate a file that is not open")
	}
	return f.change(r.Filepath, *set)
}

func (f *files) change(path string, set changes) error {
	if set == (changes{}) {
		return nil
	}
	return f.act(f.ctx, nil, func(ctx context.Context, who controlplane.Actor) error {
		return f.plane.ChangeFile(ctx, who, f.ref(path), set.mode, set.modifiedAt)
	})
}
