// Package spool keeps lines on a node's disk until the control plane has them. A line survives the node's death once
// Append has returned. It may be read twice.
//
// A line's place is its offset in all that was ever written. Each file is named by the offset of its first.
package spool

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"hutch.dev/hutch/internal/limits"
)

const (
	fileSize = 4 * limits.MiB
	// readSize is more than any line has.
	readSize = 512 * limits.KiB
)

// ErrFull means that the control plane has not taken lines for so long that there is no room for more.
var ErrFull = errors.New("the spool is full")

// Spool is one directory of lines.
type Spool struct {
	dir  string
	most int64

	mu sync.Mutex
	// starts are the files' names, in order. Only the last can be open.
	starts     []int64
	file       *os.File
	taken, end int64
}

// Open takes over the lines in dir, and holds at most that many bytes.
func Open(dir string, most int64) (*Spool, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	s := &Spool{dir: dir, most: most}
	for _, entry := range entries {
		start, nameErr := strconv.ParseInt(entry.Name(), 10, 64)
		info, statErr := entry.Info()
		if nameErr != nil || statErr != nil {
			return nil, fmt.Errorf("%s is no part of the spool: move it away", filepath.Join(dir, entry.Name()))
		}
		s.starts, s.end = append(s.starts, start), start+info.Size()
	}
	if len(s.starts) > 0 {
		s.taken = s.starts[0]
	}
	return s, err
}

func (s *Spool) path(start int64) string { return filepath.Join(s.dir, fmt.Sprintf("%019d", start)) }

// Append adds a line, which ends with a newline.
func (s *Spool) Append(line []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.end-s.taken+int64(len(line)) > s.most {
		return ErrFull
	}
	if s.file == nil {
		file, err := os.OpenFile(s.path(s.end), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return err
		}
		s.file, s.starts = file, slices.Compact(append(s.starts, s.end))
	}
	n, err := s.file.Write(line)
	// Nothing follows a torn line in its file.
	if s.end += int64(n); err != nil || s.end-s.starts[len(s.starts)-1] >= fileSize {
		err = errors.Join(err, s.file.Close())
		s.file = nil
	}
	return err
}

// Pending reports whether there are lines that have not been acknowledged.
func (s *Spool) Pending() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.taken < s.end
}

// HalfFull reports whether lines that have not been acknowledged take half of the room.
func (s *Spool) HalfFull() bool { return s.Size() >= s.most/2 }

// Size returns the bytes of those lines.
func (s *Spool) Size() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.end - s.taken
}

// Read forgets the lines before acknowledged, and returns some of the oldest that are left, with where they end.
func (s *Spool) Read(acknowledged int64) (lines []byte, end int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if acknowledged <= s.end {
		s.taken = max(s.taken, acknowledged)
	}
	for s.taken < s.end {
		if len(s.starts) > 1 && s.starts[1] <= s.taken {
			if err := os.Remove(s.path(s.starts[0])); err != nil {
				return nil, 0, err
			}
			s.starts = s.starts[1:]
			continue
		}
		if lines, err = s.readFirst(); err != nil || len(lines) > 0 {
			return lines, s.taken + int64(len(lines)), err
		}
		// The host went down before the rest of this file was written.
		if s.taken = s.end; len(s.starts) > 1 {
			s.taken = s.starts[1]
		}
	}
	return nil, s.taken, nil
}

func (s *Spool) readFirst() ([]byte, error) {
	file, err := os.Open(s.path(s.starts[0]))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	lines := make([]byte, min(readSize, s.end-s.taken))
	n, err := file.ReadAt(lines, s.taken-s.starts[0])
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return lines[:bytes.LastIndexByte(lines[:n], '\n')+1], nil
}

// Close closes the file that is being written.
func (s *Spool) Close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file != nil {
		err = errors.Join(s.file.Sync(), s.file.Close())
		s.file = nil
	}
	return err
}
