package setup

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/nodefleet/guest/account"
)

// trustStores are where Debian and Alpine, Fedora, and SUSE keep their CAs. Anchors are what each rebuilds that from.
var trustStores = []struct{ bundle, anchors string }{
	{"/etc/ssl/certs/ca-certificates.crt", "/usr/local/share/ca-certificates"},
	{"/etc/pki/tls/certs/ca-bundle.crt", "/etc/pki/ca-trust/source/anchors"},
	{"/etc/ssl/ca-bundle.pem", "/etc/pki/trust/anchors"},
}

// Trust adds certificates to the sandbox's CAs, and points guestproto.TrustPath at those. It can be repeated.
func Trust(certificates string) error {
	store, bundle := trustStores[0], []byte(nil)
	for _, candidate := range trustStores {
		content, err := readSmall(candidate.bundle)
		if err == nil {
			store, bundle = candidate, content
			break
		} else if !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("%s: %w", candidate.bundle, err) // And it stays as it is.
		}
	}
	var s Steps
	t := &trust{bundle: store.bundle, anchors: store.anchors, certificates: certificates}
	if earlier := trusted.Load(); earlier != nil {
		t.made = slices.Clone(earlier.made)
	}
	for _, dir := range []string{path.Dir(store.bundle), store.anchors} {
		for ; errors.Is(unix.Access(dir, unix.F_OK), unix.ENOENT); dir = path.Dir(dir) {
			t.made = append(t.made, dir)
		}
	}
	trusted.Store(t)
	if !bytes.Contains(bundle, []byte(certificates)) {
		s.replace(store.bundle, func(temp string) error { return create(temp, slices.Concat(bundle, []byte("\n"+certificates))) })
	}
	s.replace(store.anchors+"/hutch.crt", func(temp string) error { return create(temp, []byte(certificates)) })
	s.replace(guestproto.TrustPath, func(temp string) error { return os.Symlink(store.bundle, temp) })
	return s.Err
}

// trust is what Trust was last asked to do.
type trust struct {
	bundle, anchors, certificates string
	// made has the directories that were missing, each before its parent.
	made []string
}

var trusted atomic.Pointer[trust]

// distrust undoes Trust, and what update-ca-certificates has made of it since.
func distrust() error {
	t := trusted.Load()
	if t == nil {
		return nil
	}
	var s Steps
	if bundle, _ := readSmall(t.bundle); bytes.Contains(bundle, []byte(t.certificates)) {
		bundle = bytes.ReplaceAll(bytes.ReplaceAll(bundle, []byte("\n\n"+t.certificates), []byte("\n")), []byte(t.certificates), nil)
		if len(bytes.TrimSpace(bundle)) == 0 {
			s.Do(t.bundle, func() error { return os.Remove(t.bundle) })
		} else {
			s.replace(t.bundle, func(temp string) error { return create(temp, bundle) })
		}
	}
	links, _ := filepath.Glob(path.Dir(t.bundle) + "/*.[0-9]")
	for _, link := range links {
		if target, _ := os.Readlink(link); target == "hutch.pem" {
			_ = os.Remove(link)
		}
	}
	for _, name := range []string{path.Dir(t.bundle) + "/hutch.pem", t.anchors + "/hutch.crt", guestproto.TrustPath, path.Dir(guestproto.TrustPath)} {
		_ = os.Remove(name)
	}
	for _, dir := range t.made {
		_ = unix.Rmdir(dir)
	}
	return s.Err
}

// readSmall reads only a regular file on the sandbox's disk, whatever the workload has put at name.
func readSmall(name string) ([]byte, error) {
	fd, err := account.Open(name, unix.O_NONBLOCK|unix.O_NOCTTY, unix.RESOLVE_NO_XDEV)
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), name)
	defer f.Close()
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() > 4*limits.MiB {
		return nil, errors.New("it is no regular file of up to 4 MiB")
	}
	return io.ReadAll(io.LimitReader(f, info.Size()))
}

// replace renames what is made over name, and so writes through no link that is there.
func (s *Steps) replace(name string, makeAt func(temp string) error) {
	s.Mkdir(path.Dir(name))
	s.Do(name, func() error {
		temp := name + ".hutch-new"
		_ = os.Remove(temp)
		defer os.Remove(temp)
		if err := makeAt(temp); err != nil {
			return err
		}
		return os.Rename(temp, name)
	})
}

func create(name string, content []byte) error {
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	return errors.Join(err, f.Close())
}
