package firecracker

import (
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"hutch.dev/hutch/internal/tier"
)

// Supported is the release that Hutch is tested with. It runs later ones of the same major version.
const Supported = "v1.16.1"

const oldestMinor = 16

// Programs are Firecracker's two, without symlinks: the jailer names its directories after the real file.
type Programs struct {
	VMM, Jailer, Version string
}

var versionPattern = regexp.MustCompile(`v(\d+)\.(\d+)\.\d+\S*`)

// FindPrograms returns those on PATH, if Hutch can use them.
func FindPrograms(ctx context.Context) (p Programs, err error) {
	if runtime.GOARCH != "amd64" {
		return p, errors.New("the firecracker runtime runs only on x86-64")
	}
	var jailerVersion string
	if p.VMM, p.Version, err = findProgram(ctx, "firecracker"); err == nil {
		p.Jailer, jailerVersion, err = findProgram(ctx, "jailer")
	}
	if err == nil && jailerVersion != p.Version {
		err = fmt.Errorf("firecracker is %s, but jailer is %s", p.Version, jailerVersion)
	}
	if err == nil && isDynamic(p.VMM) {
		err = fmt.Errorf("%s is not a static musl build, so it has no seccomp filter and can't run in a jail", p.VMM)
	}
	if err != nil {
		return p, fmt.Errorf("%w: put firecracker and jailer of Firecracker's release %s on PATH (docs/runtimes.md)", err, Supported)
	}
	return p, nil
}

func findProgram(ctx context.Context, name string) (path, version string, err error) {
	if path, err = exec.LookPath(name); err != nil {
		return "", "", fmt.Errorf("%s is not on PATH", name)
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return "", "", err
	}
	out, err := exec.CommandContext(ctx, path, "--version").Output()
	match := versionPattern.FindStringSubmatch(string(out))
	if err != nil || match == nil {
		return "", "", fmt.Errorf("%s does not tell its version", path)
	}
	if minor, _ := strconv.Atoi(match[2]); match[1] != "1" || minor < oldestMinor {
		return "", "", fmt.Errorf("%s is %s, and Hutch needs v1.%d or a later v1", path, match[0], oldestMinor)
	}
	return path, match[0], nil
}

func isDynamic(path string) bool {
	program, err := elf.Open(path)
	if err != nil {
		return true
	}
	defer program.Close()
	return slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}

// CheckKVM returns why /dev/kvm can't be used. That it can shows little: only a boot proves it.
func CheckKVM() error {
	kvm, err := os.OpenFile("/dev/kvm", os.O_RDWR, 0)
	if err != nil {
		return fmt.Errorf("%w: turn virtualization on in the firmware or for this VM, and load kvm_intel or kvm_amd", err)
	}
	return kvm.Close()
}

// Tier returns what virtual machines are worth on the host whose files are given. KVM counts as hardware only
// if a CPU maker's module drives it, and PVM, which does without the CPU's help, is not loaded.
func Tier(host fs.FS) string {
	loaded := func(module string) bool {
		_, err := fs.Stat(host, "sys/module/"+module)
		return err == nil
	}
	cpuinfo, _ := fs.ReadFile(host, "proc/cpuinfo")
	flags := strings.Fields(string(cpuinfo))
	if !loaded("kvm_pvm") && (loaded("kvm_intel") && slices.Contains(flags, "vmx") || loaded("kvm_amd") && slices.Contains(flags, "svm")) {
		return tier.HardwareKVM
	}
	return tier.PVM
}
