package vm

import (
	"fmt"
	"os"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/guest/call"
	"hutch.dev/hutch/nodefleet/guest/setup"
)

// renew answers OpRenew. The clock and the names in the reply are read back. Entropy can't be: the reply says
// only that the kernel accepted it.
func renew(in *call.Call) error {
	want := in.Renewal
	if want == nil || len(want.Entropy) != guestproto.EntropySize {
		return fault.New(fault.InvalidArgument, "a renewal needs %d bytes of entropy", guestproto.EntropySize)
	}
	// A machine that was killed in its first seconds has lost the files of its first renewal.
	if !want.Fresh && firstLine("/etc/machine-id") == guestproto.Placeholder.MachineID {
		want.Fresh = true
	}
	var s setup.Steps
	got := &guestproto.Renewal{Identity: guestproto.Identity{Fresh: want.Fresh}}
	s.Do("clock", func() error { return unix.ClockSettime(unix.CLOCK_REALTIME, new(unix.NsecToTimespec(want.Now))) })
	s.Do("entropy", func() (err error) {
		got.CreditedBits, err = reseed(want.Entropy)
		return err
	})
	s.Do("identity", func() error { return setup.SetIdentity(want.Identity) })
	s.Do("hostname", func() (err error) {
		got.Hostname, err = os.Hostname()
		return err
	})
	if want.Fresh {
		got.MachineID = firstLine("/etc/machine-id")
	}
	if s.Err != nil {
		return s.Err
	}
	got.Now = time.Now().UnixNano()
	in.Reply(guestproto.Reply{Renewal: got})
	return nil
}

// firstLine reads little and never waits, whatever the workload has put at name.
func firstLine(name string) string {
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	start := make([]byte, 128)
	n, _ := unix.Read(fd, start)
	line, _, _ := strings.Cut(string(start[:max(n, 0)]), "\n")
	return line
}

// reseed credits entropy to the kernel's pool, and returns how many bits that was. It also makes the generator take
// a new key from the pool, which it would otherwise do only within a minute.
func reseed(entropy []byte) (int, error) {
	random, err := unix.Open("/dev/urandom", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(random)
	// struct rand_pool_info, from random(4).
	pool := struct {
		bits, size int32
		data       [guestproto.EntropySize]byte
	}{8 * guestproto.EntropySize, guestproto.EntropySize, [guestproto.EntropySize]byte(entropy)}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(random), unix.RNDADDENTROPY, uintptr(unsafe.Pointer(&pool))); errno != 0 {
		return 0, fmt.Errorf("credit: %w", errno)
	}
	return int(pool.bits), unix.IoctlSetInt(random, unix.RNDRESEEDCRNG, 0)
}
