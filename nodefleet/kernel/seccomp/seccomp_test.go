package seccomp

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

var key = [2]uint64{0x1111222233334444, 0x5555666677778888}

const (
	eperm  = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	enosys = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
)

// eachArch runs each architecture's filter in an interpreter, which reads words big-endian.
func eachArch(t *testing.T, test func(t *testing.T, info *arch.Info, verdict func(id arch.AuditArch, number int, args ...uint64) uint32)) {
	for _, goarch := range []string{"amd64", "arm64"} {
		t.Run(goarch, func(t *testing.T) {
			p, err := compile(goarch, key)
			if err != nil {
				t.Fatal(err)
			}
			vm, err := bpf.NewVM(p)
			if err != nil {
				t.Fatal(err)
			}
			info, _ := arch.GetInfo(goarch)
			test(t, info, func(id arch.AuditArch, number int, args ...uint64) uint32 {
				data := make([]byte, 64)
				binary.BigEndian.PutUint32(data[numberOffset:], uint32(number))
				binary.BigEndian.PutUint32(data[archOffset:], uint32(id))
				for i, arg := range args {
					binary.BigEndian.PutUint64(data[argsOffset+8*i:], arg<<32|arg>>32)
				}
				result, err := vm.Run(data)
				if err != nil {
					t.Fatal(err)
				}
				return uint32(result)
			})
		})
	}
}

var forbidden = strings.Fields(`mount umount2 pivot_root fsopen fsmount move_mount open_tree mount_setattr setns
	ptrace process_vm_readv process_vm_writev pidfd_getfd init_module finit_module delete_module kexec_load reboot
	bpf io_uring_setup io_uring_enter io_uring_register userfaultfd keyctl add_key request_key perf_event_open
	clock_settime clock_adjtime settimeofday adjtimex open_by_handle_at swapon syslog acct`)

func TestOnlyTheAllowlistPasses(t *testing.T) {
	eachArch(t, func(t *testing.T, info *arch.Info, verdict func(arch.AuditArch, int, ...uint64) uint32) {
		for number := range 2000 {
			name := info.SyscallNumbers[number]
			passes := verdict(info.ID, number) == unix.SECCOMP_RET_ALLOW
			if checked(key)[name] == nil && passes != slices.Contains(allowed, name) {
				t.Errorf("call %d (%s) passes: %t", number, name, passes)
			}
		}
		for _, name := range forbidden {
			if number, known := info.SyscallNames[name]; !known || verdict(info.ID, number) != eperm {
				t.Errorf("%s is not refused", name)
			}
		}
		read := info.SyscallNames["read"]
		if verdict(arch.I386.ID, read) != unix.SECCOMP_RET_KILL_PROCESS || verdict(arch.ARM.ID, read) != unix.SECCOMP_RET_KILL_PROCESS {
			t.Error("another architecture's call is not fatal")
		}
		if verdict(info.ID, 0x40000000|read) != enosys {
			t.Error("an x32 call passes")
		}
	})
}

func TestArguments(t *testing.T) {
	eachArch(t, func(t *testing.T, info *arch.Info, verdict func(arch.AuditArch, int, ...uint64) uint32) {
		for _, c := range []struct {
			name            string
			passes, refused []uint64
		}{
			{"clone", []uint64{unix.CLONE_VM | unix.CLONE_THREAD}, []uint64{unix.CLONE_VM | unix.CLONE_NEWUSER}},
			{"unshare", []uint64{unix.CLONE_FILES}, []uint64{unix.CLONE_NEWTIME}},
			{"clone3", []uint64{0, 0, key[0], key[1]}, []uint64{0, 0, key[0], key[1] ^ 1<<63}},
			{"prlimit64", []uint64{0, 7, 1}, []uint64{1, 7, 1 << 32}},
			{"prlimit64", []uint64{1, 7, 0}, []uint64{1, 7, 1}},
			{"socket", []uint64{unix.AF_INET6}, []uint64{unix.AF_VSOCK}},
			{"socket", []uint64{unix.AF_NETLINK, 3, unix.NETLINK_ROUTE}, []uint64{unix.AF_NETLINK, 3, unix.NETLINK_NETFILTER}},
			{"socket", []uint64{unix.AF_INET, 1, unix.IPPROTO_TCP}, []uint64{unix.AF_INET, 1, unix.IPPROTO_SCTP}},
			{"socketpair", []uint64{unix.AF_UNIX}, []uint64{unix.AF_TIPC}},
			{"ioctl", []uint64{0, unix.TCGETS}, []uint64{0, 1<<32 | unix.TIOCSTI}},
			{"personality", []uint64{0xffffffff}, []uint64{0x400000}},
		} {
			number := info.SyscallNames[c.name]
			if verdict(info.ID, number, c.passes...) != unix.SECCOMP_RET_ALLOW || verdict(info.ID, number, c.refused...) == unix.SECCOMP_RET_ALLOW {
				t.Errorf("%s must pass %x and refuse %x", c.name, c.passes, c.refused)
			}
		}
	})
}

func TestEveryNameIsASystemCall(t *testing.T) {
	for _, name := range allowed {
		_, amd64 := arch.X86_64.SyscallNames[name]
		if _, arm64 := arch.AARCH64.SyscallNames[name]; !amd64 && !arm64 {
			t.Errorf("%s is no system call", name)
		}
	}
}
