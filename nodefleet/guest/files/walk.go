package files

import (
	"errors"
	"io"
	"io/fs"
	"path"

	"golang.org/x/sys/unix"
)

// walk calls visit for all that is below dir, each directory before its contents, which fs.SkipDir leaves out.
// Unlike filepath.WalkDir it reads a directory in pieces, so a huge one costs no more memory than a small one.
func walk(dir string, visit func(name string, entry fs.DirEntry) error) error {
	f, err := open(dir, unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer f.Close()
	for {
		entries, err := f.ReadDir(64)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, entry := range entries {
			name := path.Join(dir, entry.Name())
			if name == "/proc" || name == "/sys" || name == "/dev" {
				continue
			}
			err := visit(name, entry)
			if err == nil && entry.IsDir() {
				err = walk(name, visit)
			}
			// What has been removed meanwhile is no error.
			if err != nil && !errors.Is(err, fs.SkipDir) && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
}
