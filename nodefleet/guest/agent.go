// Package guest is the agent that is PID 1 in every sandbox: it runs commands and moves files.
//
// Each sandbox pays for its own copy, so it stays lean: no net/http, no protobuf, one scheduler thread.
package guest

import (
	"errors"
	"io"
	"os"
	"runtime/debug"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/line"
	"hutch.dev/hutch/nodefleet/guest/call"
	"hutch.dev/hutch/nodefleet/guest/files"
	"hutch.dev/hutch/nodefleet/guest/process"
	"hutch.dev/hutch/nodefleet/guest/setup"
	"hutch.dev/hutch/nodefleet/guest/volume"
	"hutch.dev/hutch/nodefleet/guest/workspace"
)

// idleTime is how long after its last call the agent gives freed memory back to the host.
const idleTime = 5 * time.Second

type handler = func(*call.Call) error

// Agent answers calls.
type Agent struct {
	handlers map[guestproto.Op]handler
	disk     *files.Service
	// accept returns the next call's connection, or EAGAIN.
	accept func(listener int) (int, error)
	// linger keeps a connection open until its caller has closed it.
	linger bool
	// board is nil unless calls can be parked.
	board *switchboard
	// retired finishes OpRetire.
	retired func() error
}

// Option fits an agent to its runtime.
type Option func(*Agent)

// WithHandler adds an operation.
func WithHandler(op guestproto.Op, handle func(*call.Call) error) Option {
	return func(a *Agent) { a.handlers[op] = handle }
}

// WithAccept says how calls arrive. Accept returns a descriptor that doesn't block, or EAGAIN.
func WithAccept(accept func(listener int) (int, error)) Option {
	return func(a *Agent) { a.accept = accept }
}

// WithLinger is for vsock, which drops what a slow caller has not read some seconds after a close.
func WithLinger() Option { return func(a *Agent) { a.linger = true } }

// WithSync is for a sandbox whose page cache dies with it. A change to files is then on disk before its call ends.
func WithSync() Option { return func(a *Agent) { a.disk.Sync = true } }

// WithRetired says what is left to do for OpRetire once no process runs.
func WithRetired(finish func() error) Option { return func(a *Agent) { a.retired = finish } }

func accept(listener int) (int, error) {
	fd, _, err := unix.Accept4(listener, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
	return fd, err
}

// New returns an agent. It reaps this process's children from now on.
func New(config process.Config, options ...Option) *Agent {
	table := process.NewTable(config)
	disk := &files.Service{Users: config.Users, Gauge: config.Gauge}
	trees, volumes := workspace.New(config.Users), volume.New(config.Volumes)
	bounded := bound(limits.OpenCalls)
	a := &Agent{disk: disk, accept: accept, retired: func() error { return nil }}
	a.handlers = map[guestproto.Op]handler{
		// These never wait for the workload, so they are answered however many other calls are stuck.
		guestproto.OpConfigure: func(in *call.Call) error { table.SetEnv(in.Env); return nil }, //nolint:unparam // A handler's signature.
		guestproto.OpTrust:     func(in *call.Call) error { return setup.Trust(in.Certificates) },
		guestproto.OpFinish:    func(*call.Call) error { return setup.Finish(config.Gauge) },
		guestproto.OpRetire:    func(*call.Call) error { setup.KillAll(config.Gauge); return a.retired() },
		guestproto.OpOwn:       func(in *call.Call) error { return own(config.Users, in) },
		guestproto.OpProcesses: table.List,
		guestproto.OpSignal:    table.Signal,
		guestproto.OpResize:    table.Resize,

		guestproto.OpWarmUp: bounded(table.WarmUp),
		guestproto.OpProbe:  bounded(table.Probe),
		guestproto.OpExec:   bounded(table.Run),
		guestproto.OpStream: bounded(table.Run),
		guestproto.OpStart:  bounded(table.Start),
		guestproto.OpJoin:   bounded(table.Join),
		guestproto.OpAttach: bounded(table.Attach),
		guestproto.OpStdin:  bounded(table.Stdin),

		guestproto.OpConnect: bound(limits.Tunnels)(connect),
		guestproto.OpVolume:  bounded(volumes.Handle),

		guestproto.OpStat:      bounded(disk.Handler("stat", files.Stat)),
		guestproto.OpList:      bounded(disk.Handler("list", files.List)),
		guestproto.OpMkdir:     bounded(disk.Handler("make", files.MakeDir)),
		guestproto.OpMove:      bounded(disk.Handler("move", files.Move)),
		guestproto.OpRemove:    bounded(disk.Handler("remove", files.Remove)),
		guestproto.OpChange:    bounded(disk.Handler("change", files.Change)),
		guestproto.OpWatch:     bounded(disk.Handler("watch", files.Watch)),
		guestproto.OpRead:      bounded(disk.Handler("read", files.Read)),
		guestproto.OpWrite:     bounded(disk.Handler("write", files.Write)),
		guestproto.OpReadTree:  bounded(disk.Handler("read", files.ReadTree)),
		guestproto.OpWriteTree: bounded(disk.Handler("unpack into", files.WriteTree)),
		guestproto.OpEntry:     bounded(disk.Entries()),

		// A commit must get through however many calls are stuck. The control plane makes one at a time.
		guestproto.OpScan:  trees.Scan,
		guestproto.OpFetch: trees.Fetch,
		guestproto.OpFill: func(in *call.Call) error {
			if err := trees.Fill(in); err != nil || !disk.Sync {
				return err
			}
			unix.Sync()
			return nil
		},
	}
	for _, option := range options {
		option(a)
	}
	volumes.Sync = disk.Sync
	if renew := a.handlers[guestproto.OpRenew]; renew != nil {
		a.handlers[guestproto.OpRenew] = func(in *call.Call) error {
			defer table.Restored() // Once the clock is right.
			return renew(in)
		}
	}
	return a
}

// bound returns a wrapper whose handlers together take at most n calls at once.
func bound(n int) func(handler) handler {
	open := make(chan struct{}, n)
	return func(next handler) handler {
		return func(in *call.Call) error {
			select {
			case open <- struct{}{}:
				defer func() { <-open }()
				return next(in)
			default:
				return fault.New(fault.LimitExceeded, "the sandbox already has %d calls open", n).
					Remedy("Close streams and watches, or kill commands, that are no longer needed.")
			}
		}
	}
}

// Serve takes calls on a listening socket. It returns only if that breaks.
func (a *Agent) Serve(listener int) error {
	if err := unix.SetNonblock(listener, true); err != nil {
		return err
	}
	raw, err := os.NewFile(uintptr(listener), "listener").SyscallConn()
	if err != nil {
		return err
	}
	idle := time.AfterFunc(idleTime, debug.FreeOSMemory)
	idle.Stop()
	return raw.Read(func(uintptr) bool {
		for {
			fd, err := a.accept(listener)
			switch {
			case errors.Is(err, unix.EAGAIN):
				return false
			case err != nil:
				time.Sleep(10 * time.Millisecond) // Out of descriptors or memory, which passes.
			default:
				take := a.take(os.NewFile(uintptr(fd), "call"))
				go func() {
					// Not after a warm-up, which that would undo, nor in a box that waits in the pool.
					if op := take(); op != guestproto.OpWarmUp && op != guestproto.OpRenew {
						idle.Reset(idleTime)
					}
				}()
			}
		}
	})
}

// take notes a connection in the order of its arrival, and returns what serves it.
func (a *Agent) take(conn *os.File) func() guestproto.Op {
	if a.board == nil {
		return func() guestproto.Op { return a.answer(conn) }
	}
	a.board.loose.Add(1)
	return func() guestproto.Op { return a.board.connect(conn, a.answer) }
}

func (a *Agent) answer(conn line.Conn) guestproto.Op {
	defer conn.Close()
	in, err := call.Accept(conn)
	if err != nil {
		return ""
	}
	// The node waits for the end of a park, to know that no connection is left.
	if a.linger && in.Op != guestproto.OpPark {
		defer io.Copy(io.Discard, conn) //nolint:errcheck // However it ends.
	}
	// A bug in one call must not end the sandbox.
	defer func() {
		if p := recover(); p != nil {
			in.Finish(fault.New(fault.Internal, "the agent failed: %v", p))
		}
	}()
	if handle := a.handlers[in.Op]; handle != nil {
		in.Finish(handle(in))
	} else {
		in.Finish(fault.New(fault.AgentUnsupported, "the sandbox's agent speaks version %d, which has no %q", guestproto.Version, in.Op))
	}
	return in.Op
}
