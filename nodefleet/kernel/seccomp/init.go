package seccomp

import (
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// InitGuard returns a filter that drops SIGKILL and SIGSTOP on their way to PID 1, as Linux does and gVisor doesn't.
// It stops accidents, not malice: a signal to another of PID 1's threads gets through.
func InitGuard() ([]byte, error) {
	var p program
	// With the place of the signal among each call's arguments.
	for _, call := range [][2]uint32{
		{unix.SYS_KILL, 1}, {unix.SYS_TKILL, 1}, {unix.SYS_RT_SIGQUEUEINFO, 1}, {unix.SYS_TGKILL, 2}, {unix.SYS_RT_TGSIGQUEUEINFO, 2},
	} {
		rule := join(low(0), when(bpf.JumpNotEqual, 1, allow),
			low(call[1]), when(bpf.JumpEqual, uint32(unix.SIGKILL), fail(0)), when(bpf.JumpEqual, uint32(unix.SIGSTOP), fail(0)), allow)
		p = join(p, bpf.JumpIf{Cond: bpf.JumpEqual, Val: call[0], SkipFalse: uint8(len(rule))}, rule)
	}
	return assemble(join(bpf.LoadAbsolute{Off: numberOffset, Size: 4}, p, allow))
}
