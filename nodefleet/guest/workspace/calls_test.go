package workspace

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/tree"
	"hutch.dev/hutch/nodefleet/guest/account"
	"hutch.dev/hutch/nodefleet/guest/call"
)

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

func newService() *Service { return New(account.NewBook(guestproto.Image{User: "1234:4321"})) }

// ask runs the handler on this goroutine, and so in its thread's mount namespace.
func ask(handle func(*call.Call) error, req guestproto.Request, upload io.Reader) (answer *bufio.Reader, leftOut []string, err error) {
	fds := must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0))
	near, far := os.NewFile(uintptr(fds[0]), "near"), os.NewFile(uintptr(fds[1]), "far")
	defer near.Close()
	defer far.Close()
	var data bytes.Buffer
	done := make(chan error)
	go func() {
		if _, err := io.Copy(near, guestproto.Encode(&req, upload)); err != nil {
			_ = unix.Shutdown(fds[0], unix.SHUT_WR)
		}
		done <- guestproto.Receive(near, guestproto.Handlers{
			Data:  func(p []byte) error { data.Write(p); return nil },
			Reply: func(r *guestproto.Reply) error { leftOut = append(leftOut, r.LeftOut...); return nil },
		})
	}()
	in := must(call.Accept(far))
	in.Finish(handle(in))
	err = <-done
	return bufio.NewReader(&data), leftOut, err
}

func scan(s *Service, dir string, thorough bool) (entries []tree.Entry, leftOut []string, err error) {
	answer, leftOut, err := ask(s.Scan, guestproto.Request{Path: dir, Thorough: thorough}, nil)
	for r := tree.NewReader(answer); err == nil; {
		e, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		entries = append(entries, must(e, err))
	}
	return entries, leftOut, err
}

// scanned returns the paths that are listed, and then those that are left out.
func scanned(dir string) string {
	entries, leftOut, err := scan(newService(), dir, false)
	var paths []string
	for _, e := range must(entries, err) {
		paths = append(paths, e.Path)
	}
	return fmt.Sprint(paths, leftOut)
}

func fetch(dir string, paths ...string) (contents []string) {
	upload, _ := tree.Wanted(paths)
	answer, _, err := ask(newService().Fetch, guestproto.Request{Path: dir}, bytes.NewReader(upload))
	r := tree.NewContentReader(must(answer, err), new(tree.Tally))
	for range paths {
		var out strings.Builder
		if _, found, err := r.Next(&out); !must(found, err) {
			out.WriteString("gone")
		}
		contents = append(contents, out.String())
	}
	return contents
}

// file has as many "x" as its size.
func file(path string, mode uint32, size int) tree.Entry {
	return tree.Entry{Path: path, Type: tree.File, Mode: mode, Size: int64(size), SHA256: sha256.Sum256(bytes.Repeat([]byte("x"), size))}
}

func filling(entries ...tree.Entry) *bytes.Buffer {
	var out bytes.Buffer
	w := tree.NewEncoder(&out)
	for _, e := range entries {
		must(0, w.Encode(e))
		out.WriteString(strings.Repeat("x", int(e.Size)))
	}
	return must(&out, w.Close())
}

func fill(s *Service, dir string, upload io.Reader) error {
	_, _, err := ask(s.Fill, guestproto.Request{Path: dir}, upload)
	return err
}

func write(dir string, paths ...string) {
	for _, path := range paths {
		parent, _ := tree.Split(dir + "/" + path)
		must(0, os.MkdirAll(parent, 0o755))
		must(0, os.WriteFile(dir+"/"+path, []byte(path), 0o644))
	}
}
