package setup

import (
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/guest/call"
)

// Renew answers OpRenew. Kernel is nil where the clock and the entropy are the host's.
// The clock and the names in the reply are read back. Entropy can't be: the reply says
// only that the kernel accepted it.
func Renew(in *call.Call, kernel func(*guestproto.Renewal) (int, error)) error {
	want := in.Renewal
	if want == nil || len(want.Entropy) != guestproto.EntropySize {
		return fault.New(fault.InvalidArgument, "a renewal needs %d bytes of entropy", guestproto.EntropySize)
	}
	// A machine that was killed in its first seconds has lost the files of its first renewal.
	if !want.Fresh && firstLine("/etc/machine-id") == guestproto.Placeholder.MachineID {
		want.Fresh = true
	}
	var s Steps
	got := &guestproto.Renewal{Identity: guestproto.Identity{Fresh: want.Fresh}}
	if kernel != nil {
		s.Do("kernel", func() (err error) {
			got.CreditedBits, err = kernel(want)
			return err
		})
	}
	s.Do("identity", func() error { return SetIdentity(want.Identity) })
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

func firstLine(name string) string {
	line, _, _ := strings.Cut(start(name, 128), "\n")
	return line
}

// start reads the first bytes of a file and never waits, whatever the workload has put at name.
func start(name string, most int64) string {
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	size, _ := unix.Seek(fd, 0, unix.SEEK_END)
	text := make([]byte, max(0, min(size, most)))
	n, _ := unix.Pread(fd, text, 0)
	return string(text[:max(n, 0)])
}
