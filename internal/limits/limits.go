// Package limits holds every bound that a caller can meet. docs/limits.md lists them.
package limits

// Units.
const (
	KiB = 1 << 10
	MiB = 1 << 20
	GiB = 1 << 30
)

// A sandbox.
const (
	DefaultVCPU           = 1
	MaxVCPU               = 64
	MinMemoryMiB          = 64
	DefaultMemoryMiB      = 1024
	MaxMemoryMiB          = 256 * 1024
	MinDiskMiB            = 64
	DefaultDiskMiB        = 4096
	MaxDiskMiB            = 256 * 1024
	DefaultTimeoutSeconds = 3600
	MaxTimeoutSeconds     = 30 * 24 * 3600
	// Processes counts threads too.
	Processes = 1024
	// RescueProcesses are set aside for commands that start while Processes are used up.
	RescueProcesses = 64
	Terminals       = 64

	MetadataEntries = 64
	MetadataKey     = 128
	MetadataValue   = KiB
	NodeLabels      = 16
	// TemplateFloors bounds the templates that one org gives a floor.
	TemplateFloors = 256
	EnvEntries     = 256
	EnvTotal       = 256 * KiB
)

// SharedMemoryMiB is the size of /dev/shm: half the memory, so that commands still start when it is full.
func SharedMemoryMiB(memoryMiB int32) int32 { return memoryMiB / 2 }

// A command.
const (
	// Argument bounds a shell string, one argument or one variable. Linux takes 128 KiB.
	Argument      = 120 * KiB
	ArgvTotal     = 512 * KiB
	Stdin         = 4 * MiB
	DefaultOutput = 8 * MiB
	MaxOutput     = 16 * MiB
	// Replay is how much of each stream of a streamed or background command is kept.
	Replay = 4 * MiB
	// KeptOutput is what all of a sandbox's commands keep together.
	KeptOutput      = 64 * MiB
	RunningCommands = 256
	// EndedCommands are remembered: this many background ones, and as many others.
	EndedCommands = 256
	// RememberedWrites is how many writes to one command a repeat can still find.
	RememberedWrites = 256
	// OpenCalls bounds the calls to one sandbox that can wait or stream.
	OpenCalls = 256
	// Tunnels bounds the connections from outside to one sandbox's ports.
	Tunnels = 2048
)

// Files.
const (
	Path             = 4095
	DirectoryEntries = 100_000
	WatchedDirs      = 8192
	// Listing bounds the paths of one directory listing together.
	Listing = 32 * MiB
)

// A sandbox's network.
const (
	// NetworkRules bounds one set of rules, and NetworkRule the bytes of each.
	NetworkRules = 512
	NetworkRule  = 512
	// HTTPRules bounds those of one set, and JudgedPath a path that they are to judge.
	HTTPRules  = 128
	JudgedPath = 8 * KiB
	// NetworkDefaults bounds the templates that one project gives default rules.
	NetworkDefaults = 64
	// Connections are open at once. A UDP flow is one.
	Connections = 512
	// ConnectionRate is for a second, after a burst of ConnectionBurst. A request that is recorded counts as one.
	ConnectionRate  = 200
	ConnectionBurst = 4000
	DNSRate         = 200
	DNSBurst        = 2000
	// Names is how many stand-in addresses a sandbox has before the oldest is used again.
	Names = 16384
	// DefaultMbit is the bandwidth in each direction, unless the operator sets another.
	DefaultMbit = 10_000
	// HTTPHeader bounds the head of a request or a response that Hutch reads.
	HTTPHeader = 64 * KiB
	// KeptConnections are a sandbox's latest records.
	KeptConnections = 10_000
	// Denials bounds those that a command's result lists.
	Denials = 32
)

// Secrets.
const (
	// Secrets bounds an org's, and LentSecrets a sandbox's.
	Secrets     = 1000
	LentSecrets = 32
	SecretValue = 16 * KiB
	// MinBrokered keeps ordinary text from being scrubbed.
	MinBrokered = 8
	// SecretPolicy bounds each of a secret's lists: hosts, headers, query parameters, keys and scopes.
	SecretPolicy = 32
)

// Images and templates.
const (
	// ImageBytes bounds all the layers of one image, unpacked, and an upload.
	ImageBytes  = 64 * GiB
	ImageLayers = 256
	// ImageFiles counts the entries of all layers, and ImageNames their paths, link targets and extended attributes.
	ImageFiles = 1_000_000
	ImageNames = 256 * MiB
	ImageDepth = 256
	// A compressed stream may unpack to ExpansionFloor, and Expansion times its own size on top.
	ExpansionFloor = 512 * MiB
	Expansion      = 100
	// ImageConfig bounds a manifest and a configuration. ImageEnv bounds the variables in that, as JSON.
	ImageConfig = 4 * MiB
	ImageEnv    = 96 * KiB
	ImageRef    = 512

	// TemplateVersions bounds the digests that an org keeps under all its names, and TemplateTags its tags.
	TemplateVersions = 10_000
	TemplateTags     = 10_000
	Dockerfile       = MiB
	Instructions     = 1000
	// BuildVariables bounds the ARGs of a Dockerfile, and the variables that ENV leaves.
	BuildVariables = 1024
	// Builds run at once for one org on one replica, and so do Pulls of layers and Uploads.
	Builds  = 8
	Pulls   = 8
	Uploads = 8

	DefaultBuildSeconds   = 3600
	MaxBuildSeconds       = 6 * 3600
	DefaultBuildMemoryMiB = 2048
	DefaultBuildDiskMiB   = 8192
	DefaultReadySeconds   = 60
	MaxReadySeconds       = 600
)

// Pauses, forks and snapshots.
const (
	DefaultIdleSeconds      = 600
	DefaultRetentionSeconds = 30 * 24 * 3600
	MaxRetentionSeconds     = 50 * 365 * 24 * 3600
	MinCheckpointSeconds    = 5
	// MaxLeaseSeconds bounds a node's lease, and so the wait for a restore.
	MaxLeaseSeconds = 24 * 3600
	// Checkpoints bounds those that one replica takes at once. One org has a quarter.
	Checkpoints = 16
	// Forks bounds one call's children, and ForkBudget those that a family makes from inside.
	Forks      = 100
	ForkBudget = 10_000
	// Snapshots, Workspaces and Volumes each bound a project's.
	Snapshots = 10_000
)

// Workspaces and volumes.
const (
	Workspaces = 10_000
	// WorkspaceEntries counts a revision's files, directories and symlinks, and WorkspaceNames their paths and targets.
	WorkspaceEntries = 500_000
	WorkspaceNames   = 64 * MiB
	WorkspaceDepth   = 256
	WorkspaceBytes   = 64 * GiB
	// LeftOut bounds the paths that a commit reports.
	LeftOut       = 100
	CommitMessage = 4 * KiB

	Volumes          = 10_000
	DefaultVolumeMiB = 10 * 1024
	MaxVolumeMiB     = 1024 * 1024
	// Mounts bounds a sandbox's volumes.
	Mounts = 8
)

// Requests.
const (
	Request         = 8 * MiB
	Name            = 128
	DefaultPageSize = 100
	MaxPageSize     = 1000
	Email           = 254
	MinPassword     = 10
	MaxPassword     = 1024
)
