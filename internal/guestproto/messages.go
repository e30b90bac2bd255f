package guestproto

// Op names an operation.
type Op string

// The operations, and what each answers before End.
const (
	OpConfigure Op = "configure" // Nothing.
	// OpTrust adds Request.Certificates to the CAs that the sandbox trusts.
	OpTrust Op = "trust" // Nothing.
	// OpWarmUp runs `true` and leaves no trace of it, so that a tenant's first command finds the caches filled.
	OpWarmUp Op = "warm_up" // As OpExec, or nothing.
	// OpRenew makes a sandbox unlike the others that were restored from its snapshot.
	OpRenew Op = "renew" // Reply.Renewal.
	// OpSync has a sandbox with its own kernel write all that it has cached to its disk.
	OpSync Op = "sync" // Nothing.
	// OpProbe connects to Request.Port, or else runs a command and leaves no trace of it.
	OpProbe Op = "probe" // As OpExec, or Reply.Exit.
	// OpFinish ends a build step: it kills every process, and undoes OpTrust.
	OpFinish Op = "finish" // Nothing.
	// OpChanges follows that in a virtual machine.
	OpChanges Op = "changes" // A layer as Data.

	// OpPark readies a sandbox for a snapshot: it takes Request.Lines off their connections, closes all others, and
	// writes out its cache. A virtual machine's commands stand still until OpUnpark.
	OpPark Op = "park" // Nothing.
	// OpUnpark ends the calls that have not been joined again.
	OpUnpark Op = "unpark" // Nothing.
	// OpOwn makes Request.Path a directory of the template's user.
	OpOwn Op = "own" // Nothing.
	// OpRetire kills every process, and leaves the volumes whole on their disks.
	OpRetire Op = "retire" // Nothing.

	// OpScan lists the directory Request.Path, as package tree says. With Request.Thorough, it reads every file.
	OpScan Op = "scan" // A listing as Data, then Reply.LeftOut.
	// OpFetch takes paths below that directory as Data.
	OpFetch Op = "fetch" // Their contents as Data.
	// OpFill replaces all in that directory, for the template's user.
	OpFill Op = "fill" // Takes entries and contents as Data. Nothing.

	// OpVolume is a call about a file that reaches nothing outside Request.Volume.
	OpVolume Op = "volume" // As that one's Op.

	// OpConnect connects to Request.Port, at 127.0.0.1 or else ::1. It has no pings.
	OpConnect Op = "connect" // An empty Reply, and then a Stream.

	OpExec      Op = "exec"      // Reply.Process, output once the command has ended, Reply.Exit.
	OpStream    Op = "stream"    // Reply.Process, output as it comes, Reply.Exit.
	OpStart     Op = "start"     // Reply.Process.
	OpAttach    Op = "attach"    // As OpStream.
	OpJoin      Op = "join"      // As Request.Joins, but it starts nothing.
	OpProcesses Op = "processes" // Reply.Process for each. With Request.Thorough, a running one has its Launch.
	OpSignal    Op = "signal"    // Nothing.
	OpStdin     Op = "stdin"     // Reply.Offset.
	OpResize    Op = "resize"    // Nothing.

	OpStat      Op = "stat"       // Reply.Files, of one.
	OpList      Op = "list"       // Reply.Files, in batches.
	OpMkdir     Op = "mkdir"      // As OpStat.
	OpMove      Op = "move"       // As OpStat.
	OpRemove    Op = "remove"     // Nothing.
	OpChange    Op = "change"     // Nothing.
	OpWatch     Op = "watch"      // Reply.Event, until cancelled.
	OpRead      Op = "read"       // Reply.Files, Offset and Length, then Data.
	OpWrite     Op = "write"      // Takes Data. As OpStat.
	OpReadTree  Op = "read_tree"  // Reply.Files, then a tar archive as Data.
	OpWriteTree Op = "write_tree" // Takes a tar archive as Data. As OpStat.
)

// Request opens a call. Which fields count depends on Op.
type Request struct {
	Version int `json:"v"`
	Op      Op  `json:"op"`

	// Env is the sandbox's variables for OpConfigure, and otherwise the command's.
	Env  map[string]string `json:"env,omitempty"`
	User string            `json:"user,omitempty"`

	ProcessID    string    `json:"process_id,omitempty"`
	Shell        string    `json:"shell,omitempty"`
	Argv         []string  `json:"argv,omitempty"`
	Cwd          string    `json:"cwd,omitempty"`
	Stdin        []byte    `json:"stdin,omitempty"`
	StdinOpen    bool      `json:"stdin_open,omitempty"`
	Terminal     *Terminal `json:"terminal,omitempty"`
	TimeoutMS    int64     `json:"timeout_ms,omitempty"`
	MaxOutput    int       `json:"max_output,omitempty"`
	StdoutOffset int64     `json:"stdout_offset,omitempty"`
	StderrOffset int64     `json:"stderr_offset,omitempty"`
	Signal       string    `json:"signal,omitempty"`
	Port         uint16    `json:"port,omitempty"`
	// WriteID is the same on each try of one OpStdin.
	WriteID string `json:"write_id,omitempty"`
	// Joins is OpExec, OpStream or OpStart.
	Joins Op `json:"joins,omitempty"`
	// FirstTry, in Unix nanoseconds, is set on the repeat of a request that may have arrived before.
	FirstTry int64 `json:"first_try,omitempty"`
	// Traceparent is the command's TRACEPARENT, unless Env has one. A repeat may have another.
	Traceparent string `json:"traceparent,omitempty"`

	Path        string  `json:"path,omitempty"`
	Destination string  `json:"destination,omitempty"`
	Mode        *uint32 `json:"mode,omitempty"`
	Recursive   bool    `json:"recursive,omitempty"`
	// ModifiedAt, in Unix nanoseconds, and Mode are what OpChange sets.
	ModifiedAt *int64 `json:"modified_at,omitempty"`
	// Offset is a position in a command's input, or in a file, where a negative one counts from the end.
	Offset *int64 `json:"offset,omitempty"`
	// Length bounds a read. Zero reads to the end.
	Length int64 `json:"length,omitempty"`

	Entry  *EntryCall  `json:"entry,omitempty"`
	Volume *VolumeCall `json:"volume,omitempty"`

	// Skip has the paths that OpChanges leaves out.
	Skip []string `json:"skip,omitempty"`

	Thorough bool `json:"thorough,omitempty"`
	// Lines has, by its id, how many bytes have been sent on each.
	Lines map[uint64]int64 `json:"lines,omitempty"`

	Renewal *Renewal `json:"renewal,omitempty"`
	// Certificates are PEM.
	Certificates string `json:"certificates,omitempty"`
}

// TrustPath leads, after OpTrust, to a file of all the CAs that the sandbox trusts.
const TrustPath = "/etc/hutch/ca-bundle.crt"

// OnTrustVariable is an image's, and names a program to run after OpTrust, for what keeps its CAs elsewhere.
const OnTrustVariable = "HUTCH_ON_TRUST"

// EntropySize is how many random bytes a renewal brings: twice what the kernel's generator holds.
const EntropySize = 64

// Renewal is what a sandbox is to take on and, in a reply, what it then found that it had.
type Renewal struct {
	Identity
	// Entropy is in a request, and CreditedBits in a reply.
	Entropy      []byte `json:"entropy,omitempty"`
	CreditedBits int    `json:"credited_bits,omitempty"`
	Now          int64  `json:"now"` // Unix nanoseconds.
}

// Reply is one answer of a call.
type Reply struct {
	Process *Process   `json:"process,omitempty"`
	Exit    *Exit      `json:"exit,omitempty"`
	Files   []FileInfo `json:"files,omitempty"`
	Event   *FileEvent `json:"event,omitempty"`
	Offset  int64      `json:"offset,omitempty"`
	Length  int64      `json:"length,omitempty"`
	Renewal *Renewal   `json:"renewal,omitempty"`
	LeftOut []string   `json:"left_out,omitempty"`
	// These two are from a node, before the layer of a built-in template.
	Image   *Image   `json:"image,omitempty"`
	Startup *Startup `json:"startup,omitempty"`
}

// Terminal is a terminal's size.
type Terminal struct {
	Cols uint16 `json:"cols"`
	Rows uint16 `json:"rows"`
}

// Process describes a command.
type Process struct {
	ID        string `json:"id"`
	PID       int32  `json:"pid"`
	Command   string `json:"command"`
	User      string `json:"user"`
	Terminal  bool   `json:"terminal,omitempty"`
	StartedAt int64  `json:"started_at"` // Unix nanoseconds.
	Exit      *Exit  `json:"exit,omitempty"`
	// Foreground means that a caller has asked to wait for it.
	Foreground bool `json:"foreground,omitempty"`
	// StdoutBytes and StderrBytes are how much it has written there so far. An older agent leaves them out.
	StdoutBytes *int64  `json:"stdout_bytes,omitempty"`
	StderrBytes *int64  `json:"stderr_bytes,omitempty"`
	Launch      *Launch `json:"launch,omitempty"`
}

// Launch is what a command was started with.
type Launch struct {
	Shell string            `json:"shell,omitempty"`
	Argv  []string          `json:"argv,omitempty"`
	Env   map[string]string `json:"env,omitempty"`
	Cwd   string            `json:"cwd,omitempty"`
}

// Size is about what it takes in memory.
func (l *Launch) Size() int {
	const header = 16
	size := len(l.Shell) + len(l.Cwd)
	for _, arg := range l.Argv {
		size += len(arg) + header
	}
	for name, value := range l.Env {
		size += len(name) + len(value) + 2*header
	}
	return size
}

// Exit says how a command ended.
type Exit struct {
	Code     int32  `json:"code"`
	Signal   string `json:"signal,omitempty"`
	TimedOut bool   `json:"timed_out,omitempty"`
	Limit    *Limit `json:"limit,omitempty"`
	// EndedAt is in Unix nanoseconds, and zero from an older agent.
	EndedAt int64 `json:"ended_at,omitempty"`
}

// Limit names what the sandbox ran out of.
type Limit struct {
	Resource    string `json:"resource"`
	Limit       int32  `json:"limit"`
	Message     string `json:"message"`
	Remediation string `json:"remediation"`
}

// FileInfo describes a file.
type FileInfo struct {
	Path       string `json:"path"`
	Type       string `json:"type"`
	Size       int64  `json:"size"`
	Mode       uint32 `json:"mode"`
	UID        uint32 `json:"uid"`
	GID        uint32 `json:"gid"`
	ModifiedAt int64  `json:"modified_at"` // Unix nanoseconds.
	Target     string `json:"target,omitempty"`

	Details FileDetails `json:"details,omitzero"`
	// AccessedAt and ChangedAt are only OpVolume's.
	AccessedAt int64 `json:"accessed_at,omitempty"`
	ChangedAt  int64 `json:"changed_at,omitempty"`
}

// FileEvent is a change under a watched path.
type FileEvent struct {
	Type string `json:"type"`
	Path string `json:"path,omitempty"`
	// File is set if EntryCall.Described is, and the file is still there.
	File *FileInfo `json:"file,omitempty"`
}

// OnlyJoin keeps a request from starting its command. An agent that can't promise that refuses it.
func (r *Request) OnlyJoin() {
	if r.Op != OpJoin {
		r.Op, r.Joins = OpJoin, r.Op
	}
}
