package doctor

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/osthread"
	"hutch.dev/hutch/internal/tier"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/cell"
	"hutch.dev/hutch/nodefleet/egress/trap"
	"hutch.dev/hutch/nodefleet/firecracker"
	"hutch.dev/hutch/nodefleet/kernel/cgroup"
)

// What the host's kernel must offer.

func checkRoot() Finding {
	if os.Geteuid() != 0 {
		return problem("root", "this is not root, so some checks below can't see the host as a node would", "run it with sudo", box.Runtimes...)
	}
	return fine("root", "yes")
}

func checkLinux() Finding {
	var name unix.Utsname
	_ = unix.Uname(&name)
	return judgeLinux(unix.ByteSliceToString(name.Release[:]))
}

func judgeLinux(release string) Finding {
	var major, minor int
	if _, _ = fmt.Sscanf(release, "%d.%d", &major, &minor); major < 5 || major == 5 && minor < 19 {
		return problem("linux", release, "boot Linux 5.19 or later", box.Runtimes...)
	}
	return fine("linux", release)
}

func checkCgroups() Finding {
	switch version, err := cgroup.Version(); {
	case err != nil:
		return refusal("cgroups", err, box.Runtimes...)
	case version == 1:
		return problem("cgroups", "v1, where delayed writes escape the I/O limit and Firecracker restores slowly", "boot with systemd.unified_cgroup_hierarchy=1")
	}
	return fine("cgroups", "v2, with memory, cpu, pids and io")
}

func checkLandlock() Finding {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 || abi < 2 {
		return problem("landlock", "absent, or older than ABI 2", "boot Linux 5.19 or later with landlock in lsm=", box.Kernel)
	}
	return fine("landlock", fmt.Sprint("ABI ", abi))
}

func checkDevice(check, path, fix string, blocks ...string) Finding {
	device, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return problem(check, err.Error(), fix, blocks...)
	}
	defer device.Close()
	return fine(check, path+" opens")
}

func checkLoop() Finding {
	return checkDevice("loop devices", "/dev/loop-control", "run `modprobe loop`", box.Runtimes...)
}

// checkImageDrives blocks no runtime, as base needs no drive. On Firecracker, the guest's kernel reads them.
func checkImageDrives() Finding {
	fd, err := unix.Fsopen("erofs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return problem("images", "erofs can't be mounted ("+err.Error()+"), so kernel and gVisor sandboxes start only from base", "boot a kernel that has CONFIG_EROFS_FS")
	}
	_ = unix.Close(fd)
	return fine("images", "the kernel has erofs")
}

func checkTun() Finding {
	return checkDevice("tap devices", "/dev/net/tun", "run `modprobe tun`", box.Firecracker)
}

// checkNftables lays a sandbox's trap in a network namespace of its own, which ends with the check.
func checkNftables() Finding {
	err := osthread.Disposable(func() error {
		if err := cell.EnterNetwork(cell.FirstUID); err != nil {
			return fmt.Errorf("make a network namespace: %w", err)
		}
		namespace, err := os.Open("/proc/thread-self/ns/net")
		if err != nil {
			return err
		}
		defer namespace.Close()
		t, err := trap.Set(namespace)
		if err == nil {
			t.Close()
		}
		return err
	})
	if err != nil {
		return problem("nftables", err.Error(), "run `modprobe -a nft_tproxy nft_reject_ipv4`, or boot a kernel with CONFIG_NFT_TPROXY and CONFIG_NFT_REJECT_IPV4", box.Runtimes...)
	}
	return fine("nftables", "tproxy and reject work")
}

func checkKVM(h Host) Finding {
	if err := firecracker.CheckKVM(); err != nil {
		return refusal("kvm", err, box.Firecracker)
	}
	return judgeKVM(h)
}

func judgeKVM(h Host) Finding {
	if firecracker.Tier(h.Files) != tier.HardwareKVM {
		return problem("kvm", "PVM, not the CPU's own virtualization: the tier is pvm at best, and Debian's guest kernel doesn't boot on it",
			"use bare metal or a VM with nested virtualization, or --runtime gvisor here", box.Firecracker)
	}
	return fine("kvm", "the CPU's own virtualization")
}
