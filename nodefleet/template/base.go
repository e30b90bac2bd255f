package template

import (
	"bufio"
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/safefile"
)

// Base is the name of the default template.
const Base = "base"

// MirrorVariable can name a Debian mirror, or a sources file, to build from instead of mmdebstrap's default.
const MirrorVariable = "HUTCH_DEBIAN_MIRROR"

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
	if _, err := exec.LookPath("mmdebstrap"); err != nil {
		return errors.New("mmdebstrap is missing: install it, or run `./task dev`, which does")
	}
	hook := filepath.Join(dir, "customize.sh")
	if err := os.WriteFile(hook, []byte(customize), 0o700); err != nil { //nolint:gosec // It is run.
		return err
	}
	args := append([]string{"--verbose", "--customize-hook=" + hook}, baseOptions...)
	args = append(args, filepath.Join(dir, "rootfs"))
	if mirror := os.Getenv(MirrorVariable); mirror != "" {
		args = append(args, mirror)
	}
	// In namespaces of its own, its mounts and children go when it does, however it ends.
	//nolint:gosec // The script is fixed, and the rest are its arguments.
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-c", `umask 022; mount -t proc proc /proc && mmdebstrap "$@"`, "sh"}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS, Cloneflags: unix.CLONE_NEWPID, Setsid: true}
	cmd.ExtraFiles = []*os.File{lock}
	cmd.Env = append(os.Environ(), "LC_ALL=C", "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	log, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return err
	}
	bar := newProgress(out)
	for lines := bufio.NewScanner(log); lines.Scan(); {
		bar.line(lines.Text())
	}
	_, _ = io.Copy(io.Discard, log)
	err = cmd.Wait()
	bar.finish(err)
	if err != nil {
		return fmt.Errorf("mmdebstrap: %w. It needs a Debian mirror, which %s can name. Its last words:\n%s",
			err, MirrorVariable, strings.Join(bar.recent, "\n"))
	}
	return nil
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
