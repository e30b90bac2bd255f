package vmkernel

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cavaliergopher/cpio"
)

func TestAKernelFromDebianIsRecordedAndChecked(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Fatal("NOT TESTED: mmdebstrap needs root here. Run `./task test`.")
	}
	r := Guest
	r.Cache = filepath.Join(t.TempDir(), "with space")
	k, err := r.Ensure(t.Context(), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(k.Package, "cloud-amd64 6.12.") || len(k.SHA256["deb"]) != 64 {
		t.Errorf("the manifest has %v", k)
	}

	initramfs, _ := k.Initramfs()
	var modules []string
	for entries := cpio.NewReader(bytes.NewReader(initramfs)); ; {
		header, err := entries.Next()
		if err != nil {
			break
		}
		_, name, _ := strings.Cut(header.Name, "-")
		modules = append(modules, name)
	}
	if needed := slices.Index(modules, "vsock.ko"); needed < 0 || needed > slices.Index(modules, "vmw_vsock_virtio_transport.ko") {
		t.Errorf("a module comes before one that it needs: %v", modules)
	}

	for _, name := range []string{ImageFile, ModulesFile} {
		path := filepath.Join(k.Dir, name)
		whole, _ := os.ReadFile(path)
		for want, content := range map[bool][]byte{true: whole, false: append(whole[:len(whole):len(whole)], 0)} {
			if err := os.WriteFile(path, content, 0o444); err != nil {
				t.Fatal(err)
			}
			if _, err := r.Ensure(t.Context(), io.Discard); want != (err == nil) || !want && !strings.Contains(err.Error(), name+" does not have the digest") {
				t.Errorf("%s, whole is %t: %v", name, want, err)
			}
		}
		if err := os.WriteFile(path, whole, 0o444); err != nil {
			t.Fatal(err)
		}
	}
}
