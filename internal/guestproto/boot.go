package guestproto

import "strconv"

// Image is what a template says about the commands that run in it.
type Image struct {
	User    string            `json:"user,omitempty"`
	WorkDir string            `json:"workdir,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	// Docker asks a virtual machine for what dockerd needs.
	Docker bool `json:"docker,omitempty"`
}

// Startup is what a template runs in each box, before that is a tenant's.
type Startup struct {
	Command Command `json:"command,omitzero"`
	// The box is ready once ReadyPort takes a connection and Ready exits with 0, where each is given.
	Ready        Command `json:"ready,omitzero"`
	ReadyPort    int32   `json:"ready_port,omitempty"`
	ReadySeconds int32   `json:"ready_seconds,omitempty"`
}

// Command has a shell string or argv, or neither if there is none.
type Command struct {
	Shell string   `json:"shell,omitempty"`
	Argv  []string `json:"argv,omitempty"`
}

// IsZero reports whether there is none.
func (c Command) IsZero() bool { return c.Shell == "" && len(c.Argv) == 0 }

// StartID is the process id of a template's start command.
const StartID = "start"

// The agent's argument says where it runs. A kernel sandbox's has none.
const (
	ArgSentry = "gvisor"
	ArgVM     = "vm"
)

// The descriptors that an agent outside a virtual machine starts with.
const (
	// FDBoot is a packet socket that brings one Boot, and takes back BootReady or an error's text.
	FDBoot = 3 + iota
	// FDListener takes calls. Under gVisor it is FDDoor instead.
	FDListener
	// FDProgram is the agent's own binary, which the sandbox's uids may have no path to.
	FDProgram
)

// FDDoor is a datagram socket, on which each call arrives as a descriptor. It is stdin, as runsc restores no other.
const FDDoor = 0

// Mount is where a volume goes.
type Mount struct {
	Path     string `json:"path"`
	ReadOnly bool   `json:"read_only,omitempty"`
}

// BootBadMount starts the answer of an agent whose template has something other than a directory at a Mount's path.
const BootBadMount = "a volume can't be at "

// StagedVolume is where runsc mounts a volume, for the agent to move: the host must not follow a path of the sandbox's.
func StagedVolume(i int) string { return "/dev/.volume" + strconv.Itoa(i) }

// The vsock ports of a virtual machine.
const (
	// PortBoot is the host's. It stands in for FDBoot.
	PortBoot = 1024
	// PortCalls is the agent's.
	PortCalls = 1025
)

// ModuleDir is where a virtual machine's initramfs has kernel modules, named in the order to load them.
const ModuleDir = "modules"

// DockerModuleDir has those that are loaded after them, for an image that asks.
const DockerModuleDir = "docker-modules"

// Identity is what tells a sandbox from the others of its template.
type Identity struct {
	Hostname  string `json:"hostname"`
	MachineID string `json:"machine_id"`
	// Fresh is false when the disk has been booted before, and its /etc is the workload's.
	Fresh bool `json:"fresh"`
	// Former is the hostname of the sandbox that a Fresh one is a copy of.
	Former string `json:"former,omitempty"`
}

// Placeholder is the identity in a template's snapshot. It is as long as a real one, which can so overwrite it in place.
var Placeholder = Identity{Hostname: "hutch-0000000000", MachineID: "00000000000000000000000000000000", Fresh: true}

// Network says how a virtual machine sets its NIC up.
type Network struct {
	Address [4]byte `json:"address"`
	Prefix  uint8   `json:"prefix"`
	Gateway [4]byte `json:"gateway"`
}

// SandboxNetwork is every sandbox's, as each is alone in its network namespace. A snapshot needs that.
// The gateway is also the resolver.
var SandboxNetwork = Network{Address: [4]byte{169, 254, 0, 22}, Prefix: 30, Gateway: [4]byte{169, 254, 0, 21}}

// BootReady is the answer of an agent whose sandbox has every layer in place.
const BootReady = "ready"

// Boot tells an agent how to set its sandbox up. For a kernel sandbox, descriptors travel beside it.
type Boot struct {
	Image Image `json:"image"`
	// Identity is empty for a virtual machine, which gets its own by OpRenew.
	Identity
	CPUs []int `json:"cpus"`
	// Confined leaves commands without an affinity, as the host moves them between CPUs. They are still shown as many.
	Confined  bool    `json:"confined,omitempty"`
	MemoryMiB int32   `json:"memory_mib"`
	DiskMiB   int32   `json:"disk_mib"`
	Network   Network `json:"network,omitzero"`
	// Build means that OpChanges will follow.
	Build bool `json:"build,omitempty"`
	// Volumes are a kernel sandbox's RoleVolume descriptors, or a virtual machine's further drives, in order.
	Volumes []Mount `json:"volumes,omitempty"`
	// Used means that the disk has been booted before, so that what is in a volume's way is the workload's.
	Used bool `json:"used,omitempty"`
	// Seccomp is a BPF program, in the kernel's layout.
	Seccomp []byte `json:"seccomp"`
	// CloneKey, as clone3's third and fourth argument, gets that call past the filter.
	CloneKey [2]uint64 `json:"clone_key"`
	// Files has the role of each descriptor, in order.
	Files []Role `json:"files"`
	// Omit names layers to leave out. Only a test can set it, to show what a layer stops.
	Omit []Layer `json:"omit,omitempty"`
}

// Role says what a descriptor that travels with Boot is for.
type Role string

// The roles.
const (
	RoleRoot   Role = "root"   // The root filesystem, a mount that is attached nowhere.
	RoleVolume Role = "volume" // Another such mount.
	// Where commands start: the `tasks` files of v1 cgroups, or the directory of a v2 one.
	RoleWorkTasks   Role = "work_tasks"
	RoleRescueTasks Role = "rescue_tasks"
	RoleWorkDir     Role = "work_dir"
	RoleRescueDir   Role = "rescue_dir"
	// Counters of the commands' cgroup.
	RoleMemoryEvents Role = "memory_events"
	RolePidsEvents   Role = "pids_events"
	RolePidsCurrent  Role = "pids_current"
)

// Layer is one of the guards that the agent sets up.
type Layer string

// The layers.
const (
	LayerMasks        Layer = "masks"
	LayerCapabilities Layer = "capabilities"
	LayerLandlock     Layer = "landlock"
	LayerSeccomp      Layer = "seccomp"
	LayerSignals      Layer = "signals"
	// These two are gVisor's.
	LayerLimits Layer = "limits"
	LayerWarden Layer = "warden"
)
