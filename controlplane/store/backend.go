package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"hutch.dev/hutch/internal/outbound"
	"hutch.dev/hutch/internal/safefile"
)

// Backend keeps bytes, and is trusted with nothing. A location is written once.
type Backend interface {
	// Put returns once data is durable.
	Put(ctx context.Context, location string, data []byte) error
	// Get's error is fs.ErrNotExist if nothing is there.
	Get(ctx context.Context, location string) (io.ReadCloser, error)
	// Delete takes a location that is empty, too.
	Delete(ctx context.Context, location string) error
}

// ParseBackend takes a directory, or s3://BUCKET[/PREFIX]. It touches neither.
func ParseBackend(ctx context.Context, text string, network *outbound.Network) (Backend, error) {
	switch text = strings.TrimSpace(text); {
	case strings.HasPrefix(strings.ToLower(text), "s3://"):
		return newS3(ctx, text[len("s3://"):], network)
	case text == "" || strings.Contains(text, "://"):
		return nil, fmt.Errorf("the store is a directory or s3://BUCKET[/PREFIX], not %q", text)
	}
	dir, err := filepath.Abs(text)
	return Directory(dir), err
}

// Directory is a backend on a filesystem that all replicas share.
type Directory string

// Put implements Backend.
func (d Directory) Put(_ context.Context, location string, data []byte) error {
	path := filepath.Join(string(d), location)
	if err := makeDirs(filepath.Dir(path)); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return safefile.Sync(filepath.Dir(path))
}

// makeDirs is MkdirAll that waits for the disk.
func makeDirs(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeDirs(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return safefile.Sync(filepath.Dir(dir))
}

// Get implements Backend.
func (d Directory) Get(_ context.Context, location string) (io.ReadCloser, error) {
	return os.Open(filepath.Join(string(d), location))
}

// Delete implements Backend.
func (d Directory) Delete(_ context.Context, location string) error {
	if err := os.Remove(filepath.Join(string(d), location)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
