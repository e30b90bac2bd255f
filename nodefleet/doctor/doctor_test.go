package doctor

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func hostWith(files ...string) Host {
	tree := fstest.MapFS{}
	for i := 0; i < len(files); i += 2 {
		tree[files[i]] = &fstest.MapFile{Data: []byte(files[i+1] + "\n")}
	}
	return Host{Files: tree}
}

func TestEachCheckTellsGoodFromBad(t *testing.T) {
	const flaws, swaps = "sys/devices/system/cpu/vulnerabilities/", "Filename\tType\tSize\tUsed\tPriority"
	for _, c := range []struct {
		good, bad    Finding
		names, block string
	}{
		{judgeLinux("6.1.0-18-amd64"), judgeLinux("5.15.0-91-generic"), "5.19", "[kernel gvisor firecracker]"},
		{
			judgeKVM(hostWith("sys/module/kvm_amd/refcnt", "0", "proc/cpuinfo", "flags : svm")), judgeKVM(hostWith("sys/module/kvm_pvm/refcnt", "0")),
			"PVM", "[firecracker]",
		},
		{checkKSM(hostWith("sys/kernel/mm/ksm/run", "0")), checkKSM(hostWith("sys/kernel/mm/ksm/run", "1")), "echo 2", "[firecracker]"},
		{checkSwap(hostWith("proc/swaps", swaps)), checkSwap(hostWith("proc/swaps", swaps+"\n/swapfile file 1024 0 -2")), "swapoff", "[]"},
		{
			checkMitigations(hostWith(flaws+"mds", "Mitigation: Clear CPU buffers; SMT vulnerable", flaws+"l1tf", "Not affected")),
			checkMitigations(hostWith(flaws+"spectre_v2", "Mitigation: Enhanced IBRS; BHI: Vulnerable", flaws+"l1tf", "Not affected")),
			"be: spectre_v2 ", "[]",
		},
		{checkMitigations(hostWith(flaws+"l1tf", "Not affected")), checkMitigations(hostWith()), "reports none", "[]"},
		{checkSMT(hostWith("sys/devices/system/cpu/smt/active", "0")), checkSMT(hostWith("sys/devices/system/cpu/smt/active", "1")), "nosmt", "[]"},
		{judgeFreeDisk("/data", 100<<30), judgeFreeDisk("/data", 10<<30), "10.0 GiB", "[]"},
		{judgeFreeDisk("/data", 100<<30), judgeFreeDisk("/data", 4<<30), "too little", "[kernel gvisor firecracker]"},
		{checkDevice("d", "/dev/null", "load it", "x"), checkDevice("d", "/dev/nothing", "load it", "x"), "no such file", "[x]"},
		{checkPrograms("p", [][2]string{{"dash", "sh"}}), checkPrograms("p", [][2]string{{"some-package", "no-such-program"}}), "apt install some-package", "[]"},
	} {
		if c.good.Verdict != OK || c.good.Fix != "" || len(c.good.Blocks) > 0 {
			t.Errorf("the good host: %+v", c.good)
		}
		if c.bad.Verdict != Warning || c.bad.Fix == "" || !strings.Contains(c.bad.Detail+" "+c.bad.Fix, c.names) || fmt.Sprint(c.bad.Blocks) != c.block {
			t.Errorf("the bad host: %+v, want %q and %s", c.bad, c.names, c.block)
		}
	}
}

func TestWhatBlocksTheChosenRuntimeFails(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	h := hostWith()
	h.DataDir = t.TempDir() + "/not/yet"
	for runtime, want := range map[string]Verdict{"gvisor": Failed, "kernel": Warning} {
		report := Examine(t.Context(), h, runtime)
		f := report.Findings[slices.IndexFunc(report.Findings, func(f Finding) bool { return f.Check == "runsc" })]
		if f.Verdict != want || f.Detail != "runsc is not on PATH" || !strings.HasPrefix(f.Fix, "install") || slices.Contains(report.Usable, "gvisor") {
			t.Errorf("for %s: %+v, and %v are usable", runtime, f, report.Usable)
		}
	}
}
