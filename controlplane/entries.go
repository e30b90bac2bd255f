package controlplane

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"strings"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// The calls about entries are the actions of files.go, on the terms of guestproto.OpEntry and of preferRoot.

// FileEntry is a file with its details, as the guest tells them.
type FileEntry = guestproto.FileInfo

func entryCall(op guestproto.Op, needs Permission, file FileRef) guestCall {
	c := fileCall(op, needs, file)
	c.request.Op, c.request.Entry = guestproto.OpEntry, &guestproto.EntryCall{Op: op}
	c.preferRoot()
	return c
}

// oneEntry makes a call whose answer is one entry.
func (p *Plane) oneEntry(ctx context.Context, who Actor, c guestCall) (*FileEntry, error) {
	var entry *FileEntry
	c.Reply = func(reply *guestproto.Reply) error {
		if len(reply.Files) == 1 {
			entry = &reply.Files[0]
		}
		return nil
	}
	c.complete = func(details) bool { return entry != nil }
	err := p.callGuest(ctx, who, c)
	return answer(entry, err)
}

// StatEntry describes a file.
func (p *Plane) StatEntry(ctx context.Context, who Actor, req *hutchv1.StatFileRequest) (*FileEntry, error) {
	return p.oneEntry(ctx, who, entryCall(guestproto.OpStat, FilesRead, req))
}

// MakeDirEntry makes a directory and its parents. One that exists is file_exists.
func (p *Plane) MakeDirEntry(ctx context.Context, who Actor, req *hutchv1.StatFileRequest) (*FileEntry, error) {
	c := entryCall(guestproto.OpMkdir, FilesWrite, req)
	c.alsoDoes("files.write", req.Path)
	return p.oneEntry(ctx, who, c)
}

// MoveEntry renames a file or a directory.
func (p *Plane) MoveEntry(ctx context.Context, who Actor, req *hutchv1.MoveFileRequest) (*FileEntry, error) {
	c := entryCall(guestproto.OpMove, FilesWrite, req)
	c.setDestination(req.Destination)
	return p.oneEntry(ctx, who, c)
}

// RemoveEntry removes a file or a directory.
func (p *Plane) RemoveEntry(ctx context.Context, who Actor, req *hutchv1.RemoveFileRequest) (*hutchv1.RemoveFileResponse, error) {
	c := entryCall(guestproto.OpRemove, FilesWrite, req)
	c.request.Recursive, c.inputs["recursive"] = req.Recursive, req.Recursive
	return answer(&hutchv1.RemoveFileResponse{}, p.callGuest(ctx, who, c))
}

// ListEntries lists a directory to a depth, at least 1. Each directory's contents follow it.
func (p *Plane) ListEntries(ctx context.Context, who Actor, dir FileRef, depth uint32) ([]FileEntry, error) {
	var entries []FileEntry
	size := 0
	c := entryCall(guestproto.OpList, FilesRead, dir)
	c.request.Entry.Depth, c.inputs["depth"] = depth, depth
	c.Reply = func(reply *guestproto.Reply) error {
		for _, entry := range reply.Files {
			if size += entry.Footprint(); size > limits.Listing || len(entries) >= limits.DirectoryEntries {
				return fault.New(fault.LimitExceeded, "the listing takes over %d MiB", limits.Listing/limits.MiB).
					Remedy("List fewer levels, or stream the output of find.")
			}
			entries = append(entries, entry)
		}
		return nil
	}
	if err := p.callGuest(ctx, who, c); err != nil {
		return nil, err
	}
	return entries, nil
}

// ReadEntry streams a file, or the given span of it.
func (p *Plane) ReadEntry(ctx context.Context, who Actor, file FileRef, span *Span, to Download) error {
	c := entryCall(guestproto.OpRead, FilesRead, file)
	if span != nil {
		c.request.Offset, c.request.Length = &span.Offset, span.Length
	}
	return p.download(ctx, who, c, to)
}

// WriteEntry replaces a file with content and metadata, and makes its parents. If anything fails, the old file stays.
func (p *Plane) WriteEntry(ctx context.Context, who Actor, file FileRef, metadata map[string]string, content io.Reader) (*FileEntry, error) {
	c := entryCall(guestproto.OpWrite, FilesWrite, file)
	c.upload, c.request.Entry.Metadata = content, metadata
	if c.invalid = cmp.Or(c.invalid, checkFileMetadata(metadata)); len(metadata) > 0 {
		c.inputs["metadata_keys"] = slices.Sorted(maps.Keys(metadata))
	}
	return p.oneEntry(ctx, who, c)
}

func checkFileMetadata(metadata map[string]string) error {
	size := 0
	for key, value := range metadata {
		if key == "" || len(key) > limits.FileMetadataKey {
			return fault.New(fault.InvalidArgument, "the metadata key %.30q is not of 1 to %d bytes", key, limits.FileMetadataKey)
		} else if strings.ContainsFunc(key+value, func(r rune) bool { return r < ' ' || r > '~' }) {
			return fault.New(fault.InvalidArgument, "the metadata %q is not all printable ASCII", key).Remedy("Encode it, as in base64.")
		}
		size += len(guestproto.MetadataPrefix) + len(key) + len(value)
	}
	if size > limits.FileMetadata {
		return fault.New(fault.LimitExceeded, "the file's metadata is %d bytes; the limit is %d", size, limits.FileMetadata).
			Because("Each key counts with its prefix, %s.", guestproto.MetadataPrefix)
	}
	return nil
}
