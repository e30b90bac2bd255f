package doctor

import (
	"io/fs"
	"path"
	"strings"

	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/node"
)

// The ways in which one sandbox's memory can reach another, or a disk.

func checkKSM(h Host) Finding {
	if node.KSMOn(h.Files) {
		return problem("ksm", node.ErrKSM.Error(), node.KSMFix, box.Firecracker)
	}
	return fine("ksm", "off")
}

func checkSwap(h Host) Finding {
	// After its heading, a line for each device.
	if _, devices, _ := strings.Cut(h.read("proc/swaps"), "\n"); devices != "" {
		return problem("swap", "on: sandboxes are kept out of it, but the node's memory, which holds their env, is not",
			"run `swapoff -a` and remove swap from /etc/fstab, or encrypt it")
	}
	return fine("swap", "off")
}

func checkMitigations(h Host) Finding {
	const check, fix = "cpu mitigations", "update the kernel and the CPU's microcode, and remove mitigations=off from the kernel's command line"
	files, _ := fs.Glob(h.Files, "sys/devices/system/cpu/vulnerabilities/*")
	if len(files) == 0 {
		return problem(check, "the kernel reports none", fix)
	}
	var open []string
	for _, file := range files {
		// Some mitigations end by naming a part that is left, as in "; BHI: Vulnerable". "SMT vulnerable" is checkSMT's.
		if state := h.read(file); strings.Contains(state, "Vulnerable") || strings.HasPrefix(state, "Unknown") {
			open = append(open, path.Base(file))
		}
	}
	if len(open) > 0 {
		return problem(check, "vulnerable, or not known not to be: "+strings.Join(open, ", "), fix)
	}
	return fine(check, "no known flaw is left open")
}

func checkSMT(h Host) Finding {
	if h.read("sys/devices/system/cpu/smt/active") == "1" {
		return problem("smt", "on, so two orgs' sandboxes can share a core", "boot with nosmt, or dedicate the node to one org")
	}
	return fine("smt", "off")
}
