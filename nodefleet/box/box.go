// Package box is what the node asks of a runtime. A box is one isolated computer with an agent in it;
// it becomes a sandbox when a tenant claims it.
package box

import (
	"context"
	"net"
	"os"
	"time"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/disk"
)

// Size is what a box may use.
type Size struct {
	VCPU      int32 `json:"vcpu"`
	MemoryMiB int32 `json:"memory_mib"`
	DiskMiB   int32 `json:"disk_mib"`
}

// Spec describes a box.
type Spec struct {
	// ID is unique on the host.
	ID string
	// Dir is the box's own directory, for whatever its runtime must find again after a restart.
	Dir  string
	Size Size
	// RootFS is a built-in template's read-only tree. A tenant's is Drive instead.
	RootFS string
	Drive  *Drive
	Image  guestproto.Image
	// Disk is an ext4 image that holds all that the box writes. The runtime doesn't close it.
	Disk *os.File
	// Disks is the pool that has Disk, under ID.
	Disks *disk.Pool
	// Fresh is true for the disk's first boot.
	Fresh bool
	// Name gives the box its hostname, and is ID by default. Former is set if Disk or Memory had another.
	Name, Former string
	// Memory is a directory of Disks that a Saver has written, to go on from. Its agent is left parked.
	Memory  string
	Volumes []Volume
	// Build is for a step of a build. Its disk's upper directory is then a layer, with no directory redirected.
	Build bool
	// Rare means that no other box like it is expected soon, so nothing is worth preparing for one.
	Rare bool
	// Aside runs a wait for another start, and lets further ones go ahead meanwhile.
	Aside func(wait func())
	// Confine, if set, has the box put in a cpuset, and is given that before anything runs in it.
	Confine func(Cpuset) error
}

// Cpuset says where a box runs, whatever affinity it asks for. Its errors are fs.ErrNotExist once the box has stopped.
type Cpuset interface {
	// Pin returns once the box has left all other CPUs.
	Pin(cpus []int) error
	Pinned() ([]int, error)
}

// Confined is a box that may have a cpuset.
type Confined interface {
	// Cpuset returns nil if it was started without one.
	Cpuset() Cpuset
}

// Volume is a further disk.
type Volume struct {
	guestproto.Mount
	// Image is like Spec.Disk, and in Spec.Disks under ID.
	Image *os.File
	ID    string
}

// Mounts returns where the box's volumes go.
func (s Spec) Mounts() (mounts []guestproto.Mount) {
	for _, volume := range s.Volumes {
		mounts = append(mounts, volume.Mount)
	}
	return mounts
}

// Drive is a tenant's template, as an EROFS image that the node has written.
type Drive struct {
	// Scope stands for its org. Name is its file in the disk pool, and always means the same bytes.
	Scope, Name string
	// Device is its loop device, on a node whose runtime has HostMounts.
	Device string
}

// The runtimes' names.
const (
	Kernel      = "kernel"
	GVisor      = "gvisor"
	Firecracker = "firecracker"
)

// Runtimes has every runtime's name.
var Runtimes = []string{Kernel, GVisor, Firecracker}

// What a runtime's sandboxes may be able to do. The conformance suite tries each, whether it is declared or not.
const (
	// Linux means that real Linux answers system calls, and not gVisor's likeness of it.
	Linux = "linux"
	// OwnKernel means that the host's kernel doesn't.
	OwnKernel = "own_kernel"
	// Mount means that root can mount filesystems.
	Mount = "mount"
	// Namespaces means that a command can make user namespaces, and others within them.
	Namespaces = "namespaces"
	// NetAdmin means that root can change the sandbox's interfaces and routes, and capture its packets.
	NetAdmin = "net_admin"
	// Docker means that dockerd runs, in a template that asks for it.
	Docker = "docker"
)

// Info declares what a runtime is.
type Info struct {
	Name string
	// Tier is how strongly it isolates, on this host.
	Tier         string
	Capabilities []string
	// MaxVCPU is the most that a box can have, if not zero.
	MaxVCPU int32
	// HostMounts means that only the host's kernel writes its boxes' disks, and so may mount them.
	HostMounts bool
	// MemoryFit is the same on hosts that can restore each other's memory images. It is empty if it saves none.
	MemoryFit string
}

// Runtime starts boxes. They outlive the process that started them.
type Runtime interface {
	Info() Info
	// Start returns once the agent takes calls. If it fails, nothing of the box is left but files in its Dir.
	Start(ctx context.Context, spec Spec) (Box, error)
	// Adopt returns the box that an earlier process started in dir.
	// If that is not running, Adopt frees what is left of it and returns nil.
	Adopt(dir string) (Box, error)
}

// Box is a started box.
type Box interface {
	// Dial connects to the agent, for one call. The error is ECONNREFUSED if the box is dying.
	Dial(ctx context.Context) (net.Conn, error)
	// Alive reports whether the box still runs.
	Alive() bool
	// Freeze stops all of the box from running, or lets it run again.
	Freeze(frozen bool) error
	// AwaitFrozen returns once a freeze has reached every process.
	AwaitFrozen() error
	// CPUTime returns what it has used of the host's.
	CPUTime() (time.Duration, error)
	// Memory returns the bytes that it holds of the host's, without the cache of files that the host can drop.
	Memory() (int64, error)
	// Stop ends every process and frees everything but the disk and Dir. It can be repeated.
	Stop() error
	// Release lets go of the box and leaves it running.
	Release()
}

// Saver is a box whose memory can be saved.
type Saver interface {
	// CanSave is false for one that an older Hutch started. Otherwise its agent has OpPark, which comes before Save.
	CanSave() bool
	// Save writes its memory to files in dir. Whether or not that fails, it stands still until Continue.
	Save(ctx context.Context, dir string) error
	// Continue can be repeated.
	Continue(ctx context.Context) error
}

// Networked is a box that sends through a network namespace of its own, which has no link to anywhere else.
// A box that isn't reaches nothing.
type Networked interface {
	// Network opens that namespace. The error is fs.ErrNotExist if the box has stopped.
	Network() (*os.File, error)
}

// Reachable is a box whose network stack is the host kernel's, so that the node connects to its ports without the agent.
type Reachable interface {
	// Socket returns a TCP socket in the box's network namespace, which doesn't block.
	Socket(family int) (int, error)
}

// Transparent is a box whose filesystem is the host kernel's, which therefore knows how full it is.
type Transparent interface {
	// DiskUsed returns the bytes in use.
	DiskUsed() (int64, error)
}

// Forgetful is a runtime that keeps something of the drives that it has started from.
type Forgetful interface {
	// Forget removes what it has of a scope's.
	Forget(disks *disk.Pool, scope string) error
}
