package firecracker

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	. "hutch.dev/hutch/nodefleet/boxtest"
)

func TestOnlyTheCPUsOwnVirtualizationIsHardware(t *testing.T) {
	for host, want := range map[string]string{
		"kvm_intel: fpu vmx sse":         "hardware-kvm",
		"kvm_amd: fpu svm":               "hardware-kvm",
		"kvm_pvm: fpu hypervisor":        "pvm",
		"kvm_pvm kvm_intel: fpu vmx":     "pvm",
		"kvm_intel kvm_amd: fpu svm_lck": "pvm",
		"pvm: vmx":                       "pvm",
	} {
		modules, flags, _ := strings.Cut(host, ":")
		files := fstest.MapFS{"proc/cpuinfo": {Data: []byte("flags\t:" + flags + "\n")}}
		for module := range strings.FieldsSeq(modules) {
			files["sys/module/"+module+"/refcnt"] = &fstest.MapFile{}
		}
		if got := Tier(files); got != want {
			t.Errorf("%s is %s, want %s", host, got, want)
		}
	}
}

func TestUnfitProgramsAreNamed(t *testing.T) {
	for want, versions := range map[string][]string{
		"firecracker is not on PATH":  nil,
		"jailer is not on PATH":       {"v1.16.1"},
		"is v1.9.0, and Hutch needs":  {"v1.9.0", "v1.9.0"},
		"but jailer is v1.17.0":       {"v1.16.1", "v1.17.0"},
		"does not tell its version":   {"unknown"},
		"is not a static musl build,": {"v1.16.1", "v1.16.1"},
	} {
		dir := t.TempDir()
		t.Setenv("PATH", dir)
		for i, version := range versions {
			Must(0, os.WriteFile(filepath.Join(dir, []string{"firecracker", "jailer"}[i]), []byte("#!/bin/sh\necho Program "+version), 0o755))
		}
		if _, err := FindPrograms(t.Context()); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), Supported+" on PATH") {
			t.Errorf("got %v, want %q and the fix", err, want)
		}
	}
}
