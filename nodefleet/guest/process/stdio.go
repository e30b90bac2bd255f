package process

import (
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/nodefleet/guest/spawn"
)

// connect makes the command's standard streams. It returns the child's ends, for the caller to close,
// also with an error. They are given to the command's user, or /dev/stderr could not be opened.
func (c *command) connect(req *guestproto.Request, spec *spawn.Spec) (ends []int, err error) {
	if req.Terminal != nil {
		return c.connectTerminal(req.Terminal, spec)
	}
	for stream, own := range []**os.File{&c.input.file, &c.sources[0], &c.sources[1]} {
		if stream == 0 && len(req.Stdin) == 0 && !req.StdinOpen {
			spec.Stdio[0] = c.table.null
			continue
		}
		var pipe [2]int
		if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
			return ends, err
		}
		ours, theirs := pipe[0], pipe[1]
		if stream == 0 {
			ours, theirs = theirs, ours
		}
		_, err := unix.FcntlInt(uintptr(ours), unix.F_SETFL, unix.O_NONBLOCK)
		err = errors.Join(err, unix.Fchown(theirs, int(spec.UID), int(spec.GID)))
		*own, spec.Stdio[stream], ends = os.NewFile(uintptr(ours), "pipe"), theirs, append(ends, theirs)
		if err != nil {
			return ends, err
		}
	}
	return ends, nil
}

func (c *command) connectTerminal(size *guestproto.Terminal, spec *spawn.Spec) ([]int, error) {
	master, err := unix.Open("/dev/pts/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOSPC) {
		return nil, fault.New(fault.LimitExceeded, "the sandbox has no terminal left: its limit is %d", limits.Terminals)
	} else if err != nil {
		return nil, err
	}
	c.sources[0] = os.NewFile(uintptr(master), "terminal")
	c.input.file, c.input.terminal, c.outputs[1].closed = c.sources[0], true, true
	if err := errors.Join(unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0), c.resize(size)); err != nil {
		return nil, err
	}
	peer, err := openPeer(master)
	if err != nil {
		return nil, err
	}
	spec.Stdio = [3]int{peer, peer, peer}
	return spec.Stdio[:1], unix.Fchown(peer, int(spec.UID), -1)
}

func openPeer(master int) (int, error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, flags)
	if errno == 0 {
		return int(peer), nil
	} else if errno != unix.ENOTTY {
		return -1, errno
	}
	// gVisor has only the older way, by name.
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err != nil {
		return -1, err
	}
	return unix.Open("/dev/pts/"+strconv.Itoa(int(number)), flags, 0)
}

// disconnect closes the agent's ends of a command that never started.
func (c *command) disconnect() {
	for _, f := range []*os.File{c.input.file, c.sources[0], c.sources[1]} {
		f.Close()
	}
}

func (c *command) resize(size *guestproto.Terminal) error {
	raw, err := c.sources[0].SyscallConn()
	if err != nil {
		return err
	}
	// Control fails once the terminal is closed, and then there is nothing to resize.
	_ = raw.Control(func(fd uintptr) {
		err = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Col: size.Cols, Row: size.Rows})
	})
	return err
}

func closeAll(fds []int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}
