package template

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/safefile"
	"hutch.dev/hutch/nodefleet/debian"
)

// Base is the name of the default template.
const Base = "base"

// MirrorVariable can name a Debian mirror, or a sources file, to build from.
const MirrorVariable = debian.MirrorVariable

//go:embed customize.sh
var customize string

var (
	baseOptions = []string{
		"--mode=root", "--variant=minbase",
		"--include=bash,sudo,python3,python-is-python3,python3-pip,python3-venv,nodejs,npm,git,curl,ca-certificates," +
			"procps,netbase,less,xz-utils,unzip",
		"--dpkgopt=path-exclude=/usr/share/man/*", "--dpkgopt=path-exclude=/usr/share/locale/*",
		"--dpkgopt=path-exclude=/usr/share/doc/*", "--dpkgopt=path-include=/usr/share/doc/*/copyright",
		"bookworm",
	}

	baseImage = guestproto.Image{User: "user", Env: map[string]string{"LANG": "C.UTF-8"}}

	// hostIdentity is what mmdebstrap copies from the host, or what would be the same in every sandbox.
	hostIdentity = []string{"etc/hostname", "etc/hosts", "etc/resolv.conf", "etc/machine-id", "var/lib/dbus/machine-id"}
)

func digest(parts ...any) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendln(nil, parts...)))
}

// EnsureBase returns the base template, building it first if the cache lacks it or has one of an older recipe.
// A build shows its progress on out.
func (c Cache) EnsureBase(ctx context.Context, out *os.File) (*Template, error) {
	recipe := digest(runtime.GOARCH, baseOptions, customize, baseImage, hostIdentity)
	current := func() *Template {
		if t, err := c.Find(Base); err == nil && t.Recipe == recipe {
			return t
		}
		return nil
	}
	if t := current(); t != nil {
		return t, nil
	}
	// Private, as the trees hold setuid programs that get no updates.
	if err := os.MkdirAll(string(c), 0o700); err != nil {
		return nil, err
	}
	lock, err := safefile.Lock(ctx, filepath.Join(string(c), "build.lock"), time.Hour)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if t := current(); t != nil {
		return t, nil
	}

	dir := filepath.Join(string(c), "build")
	defer os.RemoveAll(dir)
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
		return nil, err
	}
	if err := bootstrap(ctx, dir, lock, out); err != nil {
		return nil, fmt.Errorf("build the base template: %w", err)
	}
	if err := c.publish(dir, recipe); err != nil {
		return nil, err
	}
	return c.Find(Base)
}

func bootstrap(ctx context.Context, dir string, lock, out *os.File) error {
	hook := filepath.Join(dir, "customize.sh")
	if err := os.WriteFile(hook, []byte(customize), 0o700); err != nil { //nolint:gosec // It is run.
		return err
	}
	args := append(append([]string{"--customize-hook=" + hook}, baseOptions...), filepath.Join(dir, "rootfs"))
	bar := newProgress(out)
	err := debian.Bootstrap(ctx, lock, bar.line, args...)
	bar.finish(err)
	return err
}

// publish gives a finished build its digest, and points the name at it.
func (c Cache) publish(dir, recipe string) error {
	for _, name := range hostIdentity {
		if err := os.RemoveAll(filepath.Join(dir, "rootfs", name)); err != nil {
			return err
		}
	}
	packages, err := os.ReadFile(filepath.Join(dir, "packages.txt"))
	if err != nil {
		return err
	}
	t := Template{Version: manifestVersion, Name: Base, Digest: digest(recipe, string(packages)), Image: baseImage, Recipe: recipe}
	manifest, _ := json.MarshalIndent(t, "", "  ")
	if err := safefile.Write(filepath.Join(dir, manifestFile), manifest); err != nil {
		return err
	}
	tree, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer tree.Close()
	if err := unix.Syncfs(int(tree.Fd())); err != nil {
		return err
	}
	if err := os.Rename(dir, filepath.Join(string(c), t.Digest)); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	link := filepath.Join(string(c), Base)
	return errors.Join(os.RemoveAll(link+".new"), os.Symlink(t.Digest, link+".new"), os.Rename(link+".new", link))
}
