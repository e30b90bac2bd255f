package controlplane

import (
	"cmp"
	"context"
	"io"
	"path"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/policy"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// FileRef names a file in a sandbox, and the user to reach it as.
type FileRef interface {
	GetSandboxId() string
	GetPath() string
	GetUser() string
}

// fileCall starts a call about a file. Reads may leave the path out, and mean the working directory.
func fileCall(op guestproto.Op, needs Permission, file FileRef) guestCall {
	checkPath := checkText
	if needs == FilesWrite {
		checkPath = checkRequired
	}
	return guestCall{
		action: action{
			name: "files." + string(op), needs: needs, sandbox: file.GetSandboxId(),
			inputs:  details{"path": cleanPath(file.GetPath()), "user": file.GetUser()},
			invalid: cmp.Or(checkPath("path", file.GetPath(), limits.Path), checkText("user", file.GetUser(), limits.Name)),
		},
		request: guestproto.Request{Op: op, Path: file.GetPath(), User: file.GetUser()},
	}
}

// cleanPath is a path as a policy sees it.
func cleanPath(name string) string {
	if name == "" {
		return ""
	}
	return path.Clean(name)
}

// alsoDoes has a rule on reading or writing a path hold for another way to do that.
func (c *guestCall) alsoDoes(name, path string) {
	c.also = append(c.also, policy.Action{Name: name, Attributes: details{"path": cleanPath(path), "user": c.request.User}})
}

func (c *guestCall) setMode(mode *uint32) {
	c.request.Mode, c.invalid = mode, cmp.Or(c.invalid, checkRange("mode", valueOr(mode, 0), 0, 0o7777))
	if mode != nil {
		c.inputs["mode"] = strconv.FormatUint(uint64(*mode), 8)
	}
}

func (c *guestCall) setDestination(destination string) {
	c.invalid = cmp.Or(c.invalid, checkRequired("destination", destination, limits.Path))
	c.request.Destination, c.inputs["destination"] = destination, cleanPath(destination)
	c.alsoDoes("files.write", destination)
}

// describeFile makes a call whose answer is one file's description.
func (p *Plane) describeFile(ctx context.Context, who Actor, c guestCall) (*hutchv1.FileInfo, error) {
	var info *hutchv1.FileInfo
	c.Reply = func(reply *guestproto.Reply) error {
		if len(reply.Files) == 1 {
			info = fileMessage(reply.Files[0])
		}
		return nil
	}
	c.complete = func(details) bool { return info != nil }
	err := p.callGuest(ctx, who, c)
	return answer(info, err)
}

// StatFile describes a file.
func (p *Plane) StatFile(ctx context.Context, who Actor, req *hutchv1.StatFileRequest) (*hutchv1.FileInfo, error) {
	return p.describeFile(ctx, who, fileCall(guestproto.OpStat, FilesRead, req))
}

// MakeDir makes a directory and its parents.
func (p *Plane) MakeDir(ctx context.Context, who Actor, req *hutchv1.MakeDirRequest) (*hutchv1.FileInfo, error) {
	c := fileCall(guestproto.OpMkdir, FilesWrite, req)
	c.setMode(req.Mode)
	c.alsoDoes("files.write", req.Path)
	return p.describeFile(ctx, who, c)
}

// MoveFile renames a file or a directory.
func (p *Plane) MoveFile(ctx context.Context, who Actor, req *hutchv1.MoveFileRequest) (*hutchv1.FileInfo, error) {
	c := fileCall(guestproto.OpMove, FilesWrite, req)
	c.setDestination(req.Destination)
	return p.describeFile(ctx, who, c)
}

// ChangeFile sets a file's mode, its time of modification, or both. It follows a symlink.
func (p *Plane) ChangeFile(ctx context.Context, who Actor, file FileRef, mode *uint32, modifiedAt *time.Time) error {
	c := fileCall(guestproto.OpChange, FilesWrite, file)
	if c.setMode(mode); modifiedAt != nil {
		c.request.ModifiedAt, c.inputs["modified_at"] = new(modifiedAt.UnixNano()), modifiedAt.UTC()
	}
	c.alsoDoes("files.write", file.GetPath())
	return p.callGuest(ctx, who, c)
}

// RemoveFile removes a file or a directory.
func (p *Plane) RemoveFile(ctx context.Context, who Actor, req *hutchv1.RemoveFileRequest) (*hutchv1.RemoveFileResponse, error) {
	c := fileCall(guestproto.OpRemove, FilesWrite, req)
	c.request.Recursive, c.inputs["recursive"] = req.Recursive, req.Recursive
	return answer(&hutchv1.RemoveFileResponse{}, p.callGuest(ctx, who, c))
}

// ListFiles lists a directory.
func (p *Plane) ListFiles(ctx context.Context, who Actor, req *hutchv1.ListFilesRequest) (*hutchv1.ListFilesResponse, error) {
	res, size := &hutchv1.ListFilesResponse{}, 0
	c := fileCall(guestproto.OpList, FilesRead, req)
	c.Reply = func(reply *guestproto.Reply) error {
		for _, file := range reply.Files {
			size += len(file.Path) + len(file.Target) + len(file.Type)
			if size > limits.Listing || len(res.Files) >= limits.DirectoryEntries {
				return fault.New(fault.LimitExceeded, "the listing's paths take over %d MiB", limits.Listing/limits.MiB).
					Remedy("Stream the output of find, or download the tree.")
			}
			res.Files = append(res.Files, fileMessage(file))
		}
		return nil
	}
	return answer(res, p.callGuest(ctx, who, c))
}

// WatchFiles passes changes to send until ctx ends, or the watched directory is gone.
func (p *Plane) WatchFiles(ctx context.Context, who Actor, req *hutchv1.WatchFilesRequest, send func(*hutchv1.FileEvent) error) error {
	c := fileCall(guestproto.OpWatch, FilesRead, req)
	c.request.Recursive = req.Recursive
	c.Reply = func(reply *guestproto.Reply) error {
		if reply.Event == nil {
			return nil
		}
		return send(&hutchv1.FileEvent{Type: reply.Event.Type, Path: reply.Event.Path})
	}
	return p.callGuest(ctx, who, c)
}

// Span is a part of a file. A negative offset counts from its end, and a zero length reaches to it.
type Span struct{ Offset, Length int64 }

// Download is told what is being read, before its first byte, and returns where the bytes go.
type Download func(info *hutchv1.FileInfo, span Span) io.Writer

// ReadFile streams a file, or the given span of it.
func (p *Plane) ReadFile(ctx context.Context, who Actor, file FileRef, span *Span, to Download) error {
	c := fileCall(guestproto.OpRead, FilesRead, file)
	if span != nil {
		c.request.Offset, c.request.Length = &span.Offset, span.Length
	}
	return p.download(ctx, who, c, to)
}

// ReadTree streams a directory as a tar archive. The guest wrote it: unpack it with care.
func (p *Plane) ReadTree(ctx context.Context, who Actor, dir FileRef, to Download) error {
	c := fileCall(guestproto.OpReadTree, FilesRead, dir)
	c.alsoDoes("files.read", dir.GetPath())
	return p.download(ctx, who, c, to)
}

func (p *Plane) download(ctx context.Context, who Actor, c guestCall, to Download) error {
	var out io.Writer
	var size int64
	c.Reply = func(reply *guestproto.Reply) error {
		if out != nil || len(reply.Files) != 1 || reply.Offset < 0 || reply.Length < 0 {
			return errBadAnswer()
		}
		out = to(fileMessage(reply.Files[0]), Span{reply.Offset, reply.Length})
		return nil
	}
	c.Data = func(data []byte) error {
		if out == nil {
			return errBadAnswer()
		}
		size += int64(len(data))
		_, err := out.Write(data)
		return err
	}
	c.complete = func(results details) bool {
		results["bytes"] = size
		return out != nil
	}
	return p.callGuest(ctx, who, c)
}

// WriteFile replaces a file with content, and makes its parents. If anything fails, the old file stays.
// Without a mode, the file keeps the one that it had.
func (p *Plane) WriteFile(ctx context.Context, who Actor, file FileRef, mode *uint32, content io.Reader) (*hutchv1.FileInfo, error) {
	c := fileCall(guestproto.OpWrite, FilesWrite, file)
	c.upload = content
	c.setMode(mode)
	return p.describeFile(ctx, who, c)
}

// WriteTree unpacks a tar archive into a directory.
func (p *Plane) WriteTree(ctx context.Context, who Actor, dir FileRef, archive io.Reader) (*hutchv1.FileInfo, error) {
	c := fileCall(guestproto.OpWriteTree, FilesWrite, dir)
	c.upload = archive
	c.alsoDoes("files.write", dir.GetPath())
	return p.describeFile(ctx, who, c)
}

func fileMessage(f guestproto.FileInfo) *hutchv1.FileInfo {
	return &hutchv1.FileInfo{
		Name: path.Base(f.Path), Path: f.Path, Type: f.Type, Size: f.Size, Mode: f.Mode, Uid: f.UID, Gid: f.GID,
		ModifiedAt: timestamppb.New(time.Unix(0, f.ModifiedAt)), SymlinkTarget: f.Target,
	}
}
