package files

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/nodefleet/guest/account"
)

// describeEntry describes a file with its details.
func describeEntry(name string, names *account.Names) (guestproto.FileInfo, error) {
	info, err := os.Lstat(name)
	if err != nil {
		return guestproto.FileInfo{}, err
	}
	file := describe(name, info)
	d := &file.Details
	d.Owner, d.Group = names.Of(file.UID, file.GID)
	if file.Type == "symlink" {
		final, ok := endOfLink(name)
		if !ok {
			return file, nil
		}
		name, d.FinalPath, d.FinalType, d.FinalMode = final.Path, final.Path, final.Type, final.Mode
	}
	d.Metadata = metadataOf(name)
	return file, nil
}

// endOfLink describes the file that a symlink leads to, unless that is in /proc.
func endOfLink(name string) (guestproto.FileInfo, bool) {
	fd, err := account.Open(name, unix.O_PATH, unix.RESOLVE_NO_MAGICLINKS)
	if err != nil {
		return guestproto.FileInfo{}, false
	}
	defer unix.Close(fd)
	final, err := os.Readlink("/proc/self/fd/" + strconv.Itoa(fd))
	if err != nil || account.InProc(fd) || !strings.HasPrefix(final, "/") {
		return guestproto.FileInfo{}, false
	}
	info, err := os.Lstat(final)
	if err != nil {
		return guestproto.FileInfo{}, false
	}
	return describe(final, info), true
}

// metadataOf leaves out what it can't read, and what the workload has set beyond the limit.
func metadataOf(name string) (metadata map[string]string) {
	size, err := unix.Llistxattr(name, nil)
	if err != nil || size == 0 {
		return nil
	}
	list, value, room := make([]byte, size), make([]byte, limits.FileMetadata), limits.FileMetadata
	if size, err = unix.Llistxattr(name, list); err != nil {
		return nil
	}
	for attribute := range strings.SplitSeq(string(list[:size]), "\x00") {
		key, ours := strings.CutPrefix(attribute, guestproto.MetadataPrefix)
		if !ours {
			continue
		}
		if n, err := unix.Lgetxattr(name, attribute, value); err == nil && len(attribute)+n <= room {
			if room -= len(attribute) + n; metadata == nil {
				metadata = map[string]string{}
			}
			metadata[strings.Clone(key)] = string(value[:n])
		}
	}
	return metadata
}

func setMetadata(fd int, metadata map[string]string) error {
	for key, value := range metadata {
		switch err := unix.Fsetxattr(fd, guestproto.MetadataPrefix+key, []byte(value), 0); {
		case errors.Is(err, unix.EOPNOTSUPP):
			return fault.New(fault.FileError, "the file's filesystem keeps no metadata").
				Because("It has no extended attributes.").Remedy("Write the file elsewhere, or without metadata.")
		case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.E2BIG):
			return fault.New(fault.LimitExceeded, "there is no room for the file's metadata").
				Because("Its filesystem keeps less for one file, or is full.").Remedy("Give it less.")
		case err != nil:
			return err
		}
	}
	return nil
}
