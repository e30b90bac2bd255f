package process

import (
	"errors"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/guest/call"
)

// WarmUp answers OpWarmUp.
func (t *Table) WarmUp(in *call.Call) error {
	in.Request = guestproto.Request{Op: in.Op, Argv: []string{"true"}, MaxOutput: 1}
	if err := t.runUnseen(in); !fault.Is(err, fault.CommandNotFound) {
		return err
	}
	return nil
}

// Probe answers OpProbe.
func (t *Table) Probe(in *call.Call) error {
	if in.Port == 0 {
		return t.runUnseen(in)
	}
	exit := &guestproto.Exit{Code: 1}
	if listens(unix.AF_INET, &unix.SockaddrInet4{Port: int(in.Port), Addr: [4]byte{127, 0, 0, 1}}) ||
		listens(unix.AF_INET6, &unix.SockaddrInet6{Port: int(in.Port), Addr: [16]byte{15: 1}}) {
		exit.Code = 0
	}
	in.Reply(guestproto.Reply{Exit: exit})
	return nil
}

func (t *Table) runUnseen(in *call.Call) error {
	defer func(op guestproto.Op) { in.Op = op }(in.Op)
	// No caller's command has an empty id.
	in.Op, in.ProcessID = guestproto.OpExec, ""
	err := t.Run(in)
	if c, absent := t.find(""); absent == nil && err == nil {
		t.forget(c)
	}
	return err
}

func listens(family int, address unix.Sockaddr) bool {
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	if err := unix.Connect(fd, address); !errors.Is(err, unix.EINPROGRESS) {
		return err == nil
	}
	events := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}
	_, _ = unix.Poll(events, 1000)
	// A refused connection is writable too. Only one that was made has a peer.
	_, err = unix.Getpeername(fd)
	return err == nil && events[0].Revents == unix.POLLOUT
}
