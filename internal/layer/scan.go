package layer

import (
	"archive/tar"
	"errors"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
)

const (
	// A sandbox has 65,536 ids. A file of any other belongs to nobody.
	maxID, nobody = 65535, 65534
	maxName       = 255
	// maxXattrs bounds those of one file, as ext4 has one block for them when a sandbox changes it.
	maxXattrs = 3 * limits.KiB
	tarBlock  = 512
)

// Use says what an archive is for.
type Use int

// The uses.
const (
	// AsLayer reads whiteouts, and refuses a symlink that climbs above the root.
	AsLayer Use = iota
	// AsChanges is for what a build step has left. Such a symlink is cut down to what it means in a sandbox.
	AsChanges
	// AsFiles is for a build's context, or an archive of an image, where no name is special.
	AsFiles
)

// ownDevices are the character devices that images often list, and that each sandbox gets anyway.
var ownDevices = map[string][2]int64{
	"dev/null": {1, 3}, "dev/zero": {1, 5}, "dev/full": {1, 7}, "dev/random": {1, 8}, "dev/urandom": {1, 9},
	"dev/tty": {5, 0}, "dev/console": {5, 1}, "dev/ptmx": {5, 2},
}

// source counts what has been read, and tells its own failure from a malformed archive.
type source struct {
	io.Reader
	read    int64
	failure error
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	if s.read += int64(n); err != nil && !errors.Is(err, io.EOF) {
		s.failure = err
	} else if s.read > limits.ImageBytes {
		s.failure = tooLarge()
	}
	if s.failure != nil {
		return n, s.failure
	}
	return n, err
}

func tooLarge() error { return invalid("it unpacks to over %d GiB", limits.ImageBytes/limits.GiB) }

type scanner struct {
	use Use
	// symlinks are those of this archive.
	symlinks             map[string]bool
	count                int
	bytes, holes, weight int64
}

// Scan checks an uncompressed tar archive to its last byte, and shows visit each entry with its content.
func Scan(from io.Reader, use Use, visit func(e *Entry, content io.Reader) error) error {
	s, in := scanner{use: use, symlinks: map[string]bool{}}, &source{Reader: from}
	archive := tar.NewReader(in)
	content := &source{Reader: archive}
	malformed := func(err error) error {
		if in.failure != nil {
			return in.failure
		}
		return invalid("it is not a whole tar archive").Because("%v.", err)
	}
	for {
		offset := (in.read + tarBlock - 1) / tarBlock * tarBlock
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, in)
			return err
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return malformed(err)
		}
		e, err := s.check(header)
		if e != nil && err == nil {
			e.Offset = offset
			err = visit(e, content)
		}
		if err == nil {
			_, err = io.Copy(io.Discard, content)
		}
		if content.failure != nil {
			return malformed(content.failure)
		} else if err != nil {
			return err
		}
	}
}

// List is Scan for the entries alone.
func List(from io.Reader, use Use) (index Index, err error) {
	err = Scan(from, use, func(e *Entry, _ io.Reader) error {
		index = append(index, *e)
		return nil
	})
	return index, err
}

// check returns nil for an entry that is passed over.
func (s *scanner) check(h *tar.Header) (*Entry, error) {
	refuse := func(format string, args ...any) *fault.Error {
		return invalid("the entry %.200q "+format, append([]any{h.Name}, args...)...)
	}
	if s.count++; s.count > limits.ImageFiles {
		return nil, invalid("it has over %d entries", limits.ImageFiles)
	} else if h.Typeflag == tar.TypeXGlobalHeader {
		return nil, nil
	}
	name, problem := clean(h.Name)
	if problem != "" {
		return nil, refuse("%s", problem)
	}
	for i := range len(name) {
		if name[i] == '/' && s.symlinks[name[:i]] {
			return nil, refuse("is written through the symlink %.200q, which could lead out of the image", name[:i])
		}
	}
	delete(s.symlinks, name)
	e := &Entry{
		Path: name, Kind: Kind(h.Typeflag), Mode: uint32(h.Mode & 0o7777), UID: id(h.Uid), GID: id(h.Gid),
		Seconds: h.ModTime.Unix(), Nanos: int32(h.ModTime.Nanosecond()),
	}
	switch h.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		e.Kind, e.Size = File, h.Size
		if err := s.measure(h); err != nil {
			return nil, err
		}
	case tar.TypeDir, tar.TypeFifo:
	case tar.TypeSymlink:
		if e.Link, problem = s.target(name, h.Linkname); problem != "" {
			return nil, refuse("is a symlink to %.200q, which %s", h.Linkname, problem)
		}
		e.Mode, s.symlinks[name] = 0o777, true
	case tar.TypeLink:
		if e.Link, problem = clean(h.Linkname); problem != "" {
			return nil, refuse("is a hard link to %.200q, which %s", h.Linkname, problem)
		}
	case tar.TypeChar, tar.TypeBlock:
		if numbers, ok := ownDevices[name]; ok && h.Typeflag == tar.TypeChar && numbers == [2]int64{h.Devmajor, h.Devminor} {
			return nil, nil
		} else if !strings.HasPrefix(path.Base(name), WhiteoutPrefix) || s.use == AsFiles {
			return nil, refuse("is a device node")
		}
	default:
		return nil, refuse("has the unknown type %q", h.Typeflag)
	}
	if name == "" {
		if e.Kind != Dir {
			return nil, refuse("would replace the root directory")
		}
		return nil, nil
	}
	if e.Xattrs = xattrs(h); e.Weight()-int64(len(e.Path)+len(e.Link)) > maxXattrs {
		return nil, refuse("has over %d bytes of extended attributes", maxXattrs)
	}
	if s.weight += e.Weight(); s.weight > limits.ImageNames {
		return nil, invalid("its names take over %d MiB", limits.ImageNames/limits.MiB)
	}
	if s.use == AsFiles {
		return e, nil
	}
	return whiteout(e)
}

// measure refuses a file by its header, before any of it is read.
func (s *scanner) measure(h *tar.Header) error {
	if s.bytes += min(h.Size, limits.ImageBytes+1); s.bytes > limits.ImageBytes {
		return tooLarge()
	}
	if h.Typeflag == tar.TypeGNUSparse || h.PAXRecords["GNU.sparse.size"]+h.PAXRecords["GNU.sparse.realsize"] != "" {
		if s.holes += h.Size; s.holes > limits.ExpansionFloor {
			return invalid("its sparse files, such as %.200q, expand to over %d MiB", h.Name, limits.ExpansionFloor/limits.MiB)
		}
	}
	return nil
}

// CheckPath returns an error unless an entry can have that path.
func CheckPath(name string) error {
	if _, problem := clean(name); problem != "" {
		return invalid("the path %.200q %s", name, problem)
	}
	return nil
}

// clean returns an entry's Path, or what is wrong with its name.
func clean(name string) (cleaned, problem string) {
	if len(name) > limits.Path || strings.Count(name, "/") > limits.ImageDepth {
		return "", "is too long, or too deep"
	}
	for part := range strings.SplitSeq(name, "/") {
		if part == ".." {
			return "", `has "..", which could lead out of the image`
		} else if len(part) > maxName || strings.ContainsRune(part, 0) {
			return "", "is not a name that a file can have"
		}
	}
	return path.Clean("/" + name)[1:], ""
}

func (s *scanner) target(name, target string) (kept, problem string) {
	if target == "" || len(target) > limits.Path {
		return "", "is empty or too long"
	}
	confined := Confine(name, target)
	switch {
	case s.use == AsChanges:
		return confined, ""
	case s.use == AsLayer && confined != target:
		return "", "leads out of the image"
	}
	return target, ""
}

// Confine returns a target for a symlink at name that doesn't climb above the root, where ".." does nothing.
func Confine(name, target string) string {
	if to := path.Join(path.Dir(name), target); !path.IsAbs(target) && (to == ".." || strings.HasPrefix(to, "../")) {
		return path.Join("/", to)
	}
	return target
}

func id(n int) uint32 {
	if n < 0 || n > maxID {
		return nobody
	}
	return uint32(n)
}

// xattrs keeps those that mean something in a sandbox. The others could instruct the host's overlay or its security modules.
func xattrs(h *tar.Header) (kept []Xattr) {
	for key, value := range h.PAXRecords {
		name, ok := strings.CutPrefix(key, xattrPrefix)
		own := strings.HasPrefix(name, "user.") && name != "user." && (h.Typeflag == tar.TypeReg || h.Typeflag == tar.TypeDir)
		if ok && len(name) <= maxName && (own || name == "security.capability" || name == "system.posix_acl_access" || name == "system.posix_acl_default") {
			kept = append(kept, Xattr{name, value})
		}
	}
	slices.SortFunc(kept, func(a, b Xattr) int { return strings.Compare(a.Name, b.Name) })
	return kept
}

// whiteout reads the special names.
func whiteout(e *Entry) (*Entry, error) {
	dir, base := path.Split(e.Path)
	removed, special := strings.CutPrefix(base, WhiteoutPrefix)
	switch {
	case strings.Contains("/"+dir, "/"+WhiteoutPrefix): // The bookkeeping of aufs, in old images.
		return nil, nil
	case !special:
		return e, nil
	case base == opaqueName:
		return &Entry{Path: strings.TrimSuffix(dir, "/"), Kind: Opaque}, nil
	case removed == "" || removed == "." || removed == "..":
		return nil, invalid("the whiteout %.200q names no file, and could lead out of the image", e.Path)
	}
	return &Entry{Path: dir + removed, Kind: Whiteout}, nil
}

// ParseID reads a uid or a gid that an image gives, as its files' owners are read.
func ParseID(text string) (uint32, bool) {
	n, err := strconv.ParseUint(text, 10, 32)
	if n > maxID {
		n = nobody
	}
	return uint32(n), err == nil
}
