// Package box is what the node asks of a runtime. A box is one isolated computer with an agent in it;
// it becomes a sandbox when a tenant claims it.
package box

import (
	"context"
	"net"
	"os"

	"hutch.dev/hutch/internal/guestproto"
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
	// RootFS is the template's read-only tree.
	RootFS string
	Image  guestproto.Image
	// Disk is an ext4 image that holds all that the box writes. The runtime doesn't close it.
	Disk *os.File
	// Fresh is true for the disk's first boot.
	Fresh bool
}

// Info declares what a runtime is.
type Info struct {
	Name string
	// Tier is how strongly it isolates.
	Tier string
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
	// Dial connects to the agent, for one call.
	Dial(ctx context.Context) (net.Conn, error)
	// Alive reports whether the agent still exists.
	Alive() bool
	// Stop ends every process and frees everything but the disk and Dir. It can be repeated.
	Stop() error
	// Release lets go of the box and leaves it running.
	Release()
}
