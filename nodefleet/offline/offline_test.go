package offline

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	. "hutch.dev/hutch/nodefleet/boxtest"
	"hutch.dev/hutch/nodefleet/template"
	"hutch.dev/hutch/nodefleet/vmkernel"
)

func TestMain(m *testing.M) { Main(m) }

func emptyHost(t *testing.T) Host {
	kernel := vmkernel.Guest
	kernel.Cache = t.TempDir()
	return Host{template.Cache(t.TempDir()), kernel}
}

func describe(dir string) string {
	return string(Must(exec.Command("sh", "-c", `cd "$1"; find . -mindepth 1 ! -path './dev*' -printf '%p %y %m %U %G %l' \( -type f -printf ' %n %s %Ts' -o -true \) -printf '\n' | sort`, "sh", dir).Output()))
}

func TestABuiltInTemplateGoesToAHostWithoutAMirror(t *testing.T) {
	// Part of base, under its manifest: all of it would take minutes under the race detector.
	from, to := emptyHost(t), emptyHost(t)
	dir, real := filepath.Join(string(from.Templates), Base.Digest), filepath.Dir(Base.RootFS)
	Must(0, os.Mkdir(dir, 0o700))
	Must(0, os.Symlink(Base.Digest, filepath.Join(string(from.Templates), template.Base)))
	Must(exec.Command("sh", "-ec", `cd "$1"; cp -a --parents template.json packages.txt rootfs/etc/alternatives rootfs/etc/shadow rootfs/home rootfs/dev \
		rootfs/usr/bin/sudo* rootfs/usr/bin/perl* "$2"`, "sh", real, dir).Output())
	Must(0, unix.Setxattr(dir+"/rootfs/usr/bin/sudo", "user.note", []byte("kept"), 0))
	var file bytes.Buffer
	Must(0, from.Export(t.Context(), template.Base, &file))

	flipped := bytes.Clone(file.Bytes())
	flipped[len(flipped)/2] ^= 1
	for _, bad := range [][]byte{flipped, file.Bytes()[:file.Len()-1], []byte("text")} {
		if _, err := to.Import(t.Context(), bytes.NewReader(bad)); err == nil || to.Templates.Current(template.Base) != nil {
			t.Errorf("a damaged file was installed: %v", err)
		}
	}
	t.Setenv(template.MirrorVariable, "file:///no/mirror")
	Must(to.Import(t.Context(), &file))
	got := Must(to.Templates.EnsureBase(t.Context(), os.Stderr))
	if got.Digest != Base.Digest || describe(got.RootFS) != describe(dir+"/rootfs") || !strings.Contains(describe(got.RootFS), "sudo f 4755") {
		t.Errorf("it arrived as %s:\n%s", got.Digest, describe(got.RootFS))
	}
	Must(unix.Getxattr(got.RootFS+"/usr/bin/sudo", "user.note", make([]byte, 4)))
}

func TestTheGuestKernelDoesToo(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("NOT TESTED: there is a guest kernel only for x86-64.")
	}
	from, to := Host{Kernel: vmkernel.Guest}, emptyHost(t)
	var file bytes.Buffer
	Must(0, from.Export(t.Context(), GuestKernel, &file))
	other := to
	other.Kernel.Modules = nil
	if _, err := other.Import(t.Context(), bytes.NewReader(file.Bytes())); err == nil || !strings.Contains(err.Error(), "another Hutch's") {
		t.Errorf("for another recipe: %v", err)
	}
	Must(to.Import(t.Context(), &file))
	if got, want := Must(to.Kernel.Find()), Must(from.Kernel.Find()); got.SHA256[vmkernel.ImageFile] != want.SHA256[vmkernel.ImageFile] {
		t.Errorf("it arrived as %v", got)
	}
}
