// Package seccomp builds the system call filter of kernel sandboxes.
//
// The kernel's time to load a filter grows with its length, and is paid at every start. So the allowlist is
// compiled into a search over ranges of call numbers, not into one test for each call.
package seccomp

import (
	"encoding/binary"
	"fmt"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

type program = []bpf.Instruction

// Offsets in struct seccomp_data. Both architectures are little-endian.
const (
	numberOffset = 0
	archOffset   = 4
	argsOffset   = 16
)

var (
	allow = bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}
	deny  = fail(unix.EPERM)
	// absent makes programs fall back to an older call, as they would on an older kernel.
	absent = fail(unix.ENOSYS)
)

func fail(errno unix.Errno) bpf.Instruction {
	return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}

func low(arg uint32) bpf.Instruction  { return bpf.LoadAbsolute{Off: argsOffset + 8*arg, Size: 4} }
func high(arg uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: argsOffset + 8*arg + 4, Size: 4} }

// when returns verdict if the loaded word passes the test, and otherwise goes on.
func when(test bpf.JumpTest, value uint32, verdict bpf.Instruction) program {
	return program{bpf.JumpIf{Cond: test, Val: value, SkipFalse: 1}, verdict}
}

func join(parts ...any) program {
	var p program
	for _, part := range parts {
		switch part := part.(type) {
		case program:
			p = append(p, part...)
		case bpf.Instruction:
			p = append(p, part)
		}
	}
	return p
}

// protocols allows a socket whose protocol is one of these.
func protocols(numbers ...uint32) program {
	p := program{low(2)}
	for _, number := range numbers {
		p = append(p, when(bpf.JumpEqual, number, allow)...)
	}
	return append(p, fail(unix.EPROTONOSUPPORT))
}

// checked returns the rules of the calls whose arguments matter.
func checked(cloneKey [2]uint64) map[string]program {
	const namespaces = unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC |
		unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET
	netlink := protocols(unix.NETLINK_ROUTE, unix.NETLINK_SOCK_DIAG)
	return map[string]program{
		"clone":   join(low(0), when(bpf.JumpBitsSet, namespaces, deny), allow),
		"unshare": join(low(0), when(bpf.JumpBitsSet, namespaces|unix.CLONE_NEWTIME, deny), allow),
		// A filter can't read clone3's flags. Only the agent, which knows the key, may call it; libc falls back to clone.
		"clone3": join(
			low(2), when(bpf.JumpNotEqual, uint32(cloneKey[0]), absent), high(2), when(bpf.JumpNotEqual, uint32(cloneKey[0]>>32), absent),
			low(3), when(bpf.JumpNotEqual, uint32(cloneKey[1]), absent), high(3), when(bpf.JumpNotEqual, uint32(cloneKey[1]>>32), absent),
			allow),
		// Setting another process's limits would let root cripple the agent.
		"prlimit64": join(low(0), when(bpf.JumpEqual, 0, allow),
			low(2), when(bpf.JumpNotEqual, 0, deny), high(2), when(bpf.JumpNotEqual, 0, deny), allow),
		// Other families and protocols reach little-used kernel code, or, like vsock, ignore network namespaces.
		"socket": join(low(0), when(bpf.JumpEqual, unix.AF_UNIX, allow),
			bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.AF_NETLINK, SkipFalse: uint8(len(netlink))}, netlink,
			bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.AF_INET, SkipTrue: 2}, when(bpf.JumpNotEqual, unix.AF_INET6, fail(unix.EAFNOSUPPORT)),
			protocols(0, unix.IPPROTO_TCP, unix.IPPROTO_UDP, unix.IPPROTO_ICMP, unix.IPPROTO_ICMPV6)),
		"socketpair": join(low(0), when(bpf.JumpEqual, unix.AF_UNIX, allow), fail(unix.EAFNOSUPPORT)),
		// Its contexts come from one small pool for the whole host. Databases fall back to threads.
		"io_setup": {absent},
		// These type into a terminal as if its user had.
		"ioctl": join(low(1), when(bpf.JumpEqual, unix.TIOCSTI, deny), when(bpf.JumpEqual, unix.TIOCLINUX, deny), allow),
		// Asking, plain Linux, and no address randomisation, which debuggers and sanitizers want.
		"personality": join(low(0), when(bpf.JumpEqual, 0xffffffff, allow), when(bpf.JumpEqual, 0, allow), when(bpf.JumpEqual, 0x40000, allow), deny),
		// sync flushes every filesystem of the host. It reports success and does nothing; syncfs and fsync work.
		"sync": {fail(0)},
	}
}

// span is a run of call numbers, up to the next span's start, that share a rule.
type span struct {
	start uint32
	rule  program
}

// Filter returns the filter for a GOARCH, in the kernel's layout.
func Filter(goarch string, cloneKey [2]uint64) ([]byte, error) {
	p, err := compile(goarch, cloneKey)
	if err != nil {
		return nil, err
	}
	return assemble(p)
}

func assemble(p program) ([]byte, error) {
	raw, err := bpf.Assemble(p)
	if err != nil {
		return nil, err
	}
	return binary.Append(nil, binary.LittleEndian, raw)
}

func compile(goarch string, cloneKey [2]uint64) (program, error) {
	if goarch != "amd64" && goarch != "arm64" {
		return nil, fmt.Errorf("kernel sandboxes run on amd64 and arm64, not %s", goarch)
	}
	info, err := arch.GetInfo(goarch)
	if err != nil {
		return nil, err
	}
	rules := checked(cloneKey)
	for _, name := range allowed {
		rules[name] = program{allow}
	}
	// Numbers from 512 on, x32's among them, are the last span, and absent.
	var spans []span
	for number := range 513 {
		name, known := info.SyscallNumbers[number]
		rule := rules[name]
		if rule == nil {
			if rule = (program{deny}); !known {
				rule = program{absent}
			}
		}
		if last := len(spans) - 1; last < 0 || len(rule) > 1 || len(spans[last].rule) > 1 || spans[last].rule[0] != rule[0] {
			spans = append(spans, span{uint32(number), rule})
		}
	}
	return join(
		bpf.LoadAbsolute{Off: archOffset, Size: 4},
		when(bpf.JumpNotEqual, uint32(info.ID), bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS}),
		bpf.LoadAbsolute{Off: numberOffset, Size: 4},
		search(spans),
	), nil
}

// search returns a binary search for the loaded call number's rule.
func search(spans []span) program {
	if len(spans) == 1 {
		return spans[0].rule
	}
	half := len(spans) / 2
	below := search(spans[:half])
	if len(below) > 255 {
		panic("seccomp: the allowlist has outgrown BPF's conditional jump")
	}
	return join(bpf.JumpIf{Cond: bpf.JumpGreaterOrEqual, Val: spans[half].start, SkipTrue: uint8(len(below))}, below, search(spans[half:]))
}
