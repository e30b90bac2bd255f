package gvisor

import (
	specs "github.com/opencontainers/runtime-spec/specs-go"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/cell"
	"hutch.dev/hutch/nodefleet/kernel/cgroup"
)

// flags are runsc's, for every sandbox.
var flags = []string{
	"--platform=systrap",
	// The host's overlay is the root, and nothing else writes it.
	"--overlay2=none", "--file-access=exclusive", "--file-access-mounts=exclusive",
	// gVisor's own network stack, with the interfaces of the cell's namespace.
	"--network=sandbox",
	// The cell has a cgroup already, and runsc starts in it.
	"--ignore-cgroups", "--host-settings=ignore",
	// For sudo, and for ping. Neither gives anything outside gVisor.
	"--allow-suid", "--net-raw",
	// A restored sandbox's connections to other hosts are closed, and it has other host uids.
	"--allow-live-tcp-migration=false", "--restore-spec-validation=ignore",
}

// agentCaps are what the agent starts with, inside gVisor. It gives up the last once it has used it.
var agentCaps = []string{
	"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL", "CAP_SETGID", "CAP_SETUID", "CAP_SETPCAP", "CAP_SETFCAP",
	"CAP_NET_BIND_SERVICE", "CAP_NET_RAW", "CAP_SYS_CHROOT", "CAP_AUDIT_WRITE", "CAP_SYS_RESOURCE", "CAP_SYS_ADMIN",
}

// bundle returns the OCI configuration of a sandbox whose host uids start at uid.
func bundle(spec box.Spec, uid int) *specs.Spec {
	var mounts []specs.Mount
	for i, volume := range spec.Volumes {
		mount := specs.Mount{Type: "bind", Source: cell.VolumeDir(i), Destination: guestproto.StagedVolume(i), Options: []string{"bind", "rw"}}
		if volume.ReadOnly {
			mount.Options[1] = "ro"
		}
		mounts = append(mounts, mount)
	}
	ids := []specs.LinuxIDMapping{{HostID: uint32(uid), Size: cell.UIDsEach}}
	return &specs.Spec{
		Version: specs.Version, Hostname: cell.Identity(spec).Hostname, Mounts: mounts,
		Root: &specs.Root{Path: cell.RootDir},
		Process: &specs.Process{
			Args: []string{"hutch-guest", guestproto.ArgSentry}, Env: cell.AgentEnv, Cwd: "/",
			Capabilities: &specs.LinuxCapabilities{Bounding: agentCaps, Permitted: agentCaps, Effective: agentCaps},
			Rlimits:      []specs.POSIXRlimit{{Type: "RLIMIT_NOFILE", Soft: 16384, Hard: 16384}},
		},
		Linux: &specs.Linux{
			UIDMappings: ids, GIDMappings: ids,
			Namespaces: []specs.LinuxNamespace{{Type: specs.UserNamespace}, {Type: specs.NetworkNamespace, Path: "/proc/self/ns/net"}},
		},
	}
}

// hostLimits are a backstop: the agent enforces the sandbox's own. They leave room for gVisor, which spends
// 1 to 2 MiB and four of the host's tasks on each process, and as much again on one that is forking.
func hostLimits(size box.Size) cgroup.Limits {
	return cgroup.Limits{VCPU: size.VCPU, MemoryMiB: size.MemoryMiB, Whole: &cgroup.Whole{
		MemoryMiB: size.MemoryMiB + size.MemoryMiB/64 + cgroup.AgentMemoryMiB + 1024,
		Tasks:     12 * (limits.Processes + limits.RescueProcesses),
	}}
}
