package vmkernel

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/cavaliergopher/cpio"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"hutch.dev/hutch/internal/guestproto"
)

// inflate takes the two formats that Debian compresses kernels and modules with.
func inflate(data []byte) ([]byte, error) {
	switch {
	case bytes.HasPrefix(data, []byte("\x28\xb5\x2f\xfd")):
		reader, err := zstd.NewReader(nil)
		if err != nil {
			return nil, err
		}
		defer reader.Close()
		return reader.DecodeAll(data, nil)
	case bytes.HasPrefix(data, []byte("\xfd7zXZ\x00")):
		reader, err := xz.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		return io.ReadAll(reader)
	}
	return data, nil
}

// extractImage returns the ELF kernel in a package's bzImage, whose header is that of Linux's x86 boot protocol.
func extractImage(tree fs.FS) ([]byte, error) {
	names, _ := fs.Glob(tree, "boot/vmlinuz-*")
	if len(names) != 1 {
		return nil, fmt.Errorf("the package has %d kernels", len(names))
	}
	image, err := fs.ReadFile(tree, names[0])
	if err != nil {
		return nil, err
	}
	if len(image) < 0x250 || string(image[0x202:0x206]) != "HdrS" {
		return nil, fmt.Errorf("%s is no bzImage", names[0])
	}
	start := (int(image[0x1f1])+1)*512 + int(binary.LittleEndian.Uint32(image[0x248:]))
	// The payload ends with its inflated size.
	end := start + int(binary.LittleEndian.Uint32(image[0x24c:])) - 4
	if end < start || end > len(image) {
		return nil, fmt.Errorf("%s is cut short", names[0])
	}
	kernel, err := inflate(image[start:end])
	if err == nil && !bytes.HasPrefix(kernel, []byte(elf.ELFMAG)) {
		err = errors.New("its compression is neither zstd nor xz")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", names[0], err)
	}
	return kernel, nil
}

func moduleName(file string) string {
	name, _, _ := strings.Cut(path.Base(file), ".ko")
	return strings.ReplaceAll(name, "-", "_")
}

// packModules returns an initramfs of the wanted modules and those that they need. The package has no modules.dep,
// which is made when it is installed.
func packModules(tree fs.FS, wanted []string, forDocker ...string) ([]byte, error) {
	files, have := map[string]string{}, map[string]bool{}
	err := fs.WalkDir(tree, ".", func(file string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "modules.builtin" {
			var list []byte
			list, err = fs.ReadFile(tree, file)
			for builtin := range strings.FieldsSeq(string(list)) {
				have[moduleName(builtin)] = true
			}
		} else if strings.Contains(path.Base(file), ".ko") {
			files[moduleName(file)] = file
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	dir := guestproto.ModuleDir
	entries := []Entry{{Name: dir, Mode: cpio.TypeDir | 0o755}}
	var add func(names []string) error
	add = func(names []string) error {
		for _, name := range names {
			if name = moduleName(name); have[name] {
				continue
			}
			have[name] = true
			if files[name] == "" {
				return fmt.Errorf("the package has no module %s", name)
			}
			code, needs, err := readModule(tree, files[name])
			if err == nil {
				err = add(needs)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			entries = append(entries, File(fmt.Sprintf("%s/%03d-%s.ko", dir, len(entries), name), code))
		}
		return nil
	}
	if err := add(wanted); err != nil {
		return nil, err
	}
	if dir = guestproto.DockerModuleDir; len(forDocker) > 0 {
		entries = append(entries, Entry{Name: dir, Mode: cpio.TypeDir | 0o755})
	}
	if err := add(forDocker); err != nil {
		return nil, err
	}
	return archive(entries)
}

func readModule(tree fs.FS, file string) (code []byte, needs []string, err error) {
	if code, err = fs.ReadFile(tree, file); err == nil {
		code, err = inflate(code)
	}
	if err != nil {
		return nil, nil, err
	}
	object, err := elf.NewFile(bytes.NewReader(code))
	if err != nil {
		return nil, nil, err
	}
	section := object.Section(".modinfo")
	if section == nil {
		return nil, nil, errors.New("it has no .modinfo")
	}
	info, err := section.Data()
	for field := range strings.SplitSeq(string(info), "\x00") {
		if list, ok := strings.CutPrefix(field, "depends="); ok && list != "" {
			needs = strings.Split(list, ",")
		}
	}
	return code, needs, err
}

// Entry is a file or a directory of an initramfs.
type Entry struct {
	Name string
	Mode cpio.FileMode
	Data []byte
}

// File returns the entry of a file that can be run.
func File(name string, data []byte) Entry { return Entry{name, cpio.TypeReg | 0o755, data} }

func archive(entries []Entry) ([]byte, error) {
	var out bytes.Buffer
	w := cpio.NewWriter(&out)
	for _, entry := range entries {
		if err := w.WriteHeader(&cpio.Header{Name: entry.Name, Mode: entry.Mode, Size: int64(len(entry.Data))}); err != nil {
			return nil, err
		}
		if _, err := w.Write(entry.Data); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return out.Bytes(), err
}

// Initramfs returns the build's modules together with more. Linux unpacks one archive after another.
func (k *Kernel) Initramfs(more ...Entry) ([]byte, error) {
	modules, err := os.ReadFile(filepath.Join(k.Dir, ModulesFile))
	if err != nil {
		return nil, err
	}
	rest, err := archive(more)
	return append(modules, rest...), err
}
