package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// What follows is for a backup and a restore, which deal with a backend as a whole.

// MaxSealed is more than any object takes in a backend.
const MaxSealed = 2 * maxObject

// Marker returns the location and the content of what shows that a backend is the store of that id.
func Marker(id string) (location string, content []byte) {
	return "v1/marker-" + id, []byte("This is a Hutch installation's store.\n")
}

// Whole is a backend that can tell whether it is empty. Those of ParseBackend are.
type Whole interface {
	Backend
	// Any returns the location of something that it holds, or "".
	Any(ctx context.Context) (string, error)
}

// Any implements Whole.
func (d Directory) Any(context.Context) (found string, err error) {
	// The separator follows a link to the directory.
	err = filepath.WalkDir(string(d)+"/", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case entry != nil && entry.Name() == "lost+found":
			return fs.SkipDir
		case err != nil || entry.IsDir():
			return err
		}
		found, _ = filepath.Rel(string(d), path)
		return fs.SkipAll
	})
	return found, err
}

func (b bucket) Any(ctx context.Context) (string, error) {
	prefix := strings.TrimPrefix(b.prefix+"/", "/")
	pages := s3.NewListObjectsV2Paginator(b.client, &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: &prefix})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return "", err
		}
		for _, object := range page.Contents {
			if !strings.HasSuffix(*object.Key, "/") { // Which is how consoles make a folder.
				return strings.TrimPrefix(*object.Key, prefix), nil
			}
		}
	}
	return "", nil
}

// GiveToOwner lets replicas use what root has put in a directory that is their user's.
func (d Directory) GiveToOwner() error {
	top, err := os.Stat(string(d))
	if err != nil {
		return err
	}
	owner := top.Sys().(*syscall.Stat_t)
	if os.Geteuid() != 0 || owner.Uid == 0 {
		return nil
	}
	root, err := os.OpenRoot(string(d))
	if err != nil {
		return err
	}
	defer root.Close()
	return fs.WalkDir(root.FS(), "v1", func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return root.Lchown(path, int(owner.Uid), int(owner.Gid))
	})
}
