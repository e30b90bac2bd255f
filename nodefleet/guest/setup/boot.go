package setup

import (
	"errors"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/guest/gauge"
	"hutch.dev/hutch/nodefleet/guest/process"
)

// Config returns what every runtime's commands take from the boot message.
func Config(boot *guestproto.Boot) process.Config {
	config := process.Config{Image: boot.Image, Volumes: boot.Volumes, Gauge: &gauge.Gauge{MemoryMiB: boot.MemoryMiB, DiskMiB: boot.DiskMiB}}
	for _, cpu := range boot.CPUs {
		if !boot.Confined {
			config.CPUs.Set(cpu)
		}
	}
	return config
}

// Report tells the node how the start went, and closes the socket that the boot message came on.
func Report(socket int, err error) error {
	defer unix.Close(socket)
	message := guestproto.BootReady
	if err != nil {
		message = err.Error()
		// Closing on a message that was only peeked at would reset the socket, and lose this one.
		_, _, _ = unix.Recvfrom(socket, make([]byte, 1), unix.MSG_DONTWAIT)
	}
	_, writeErr := unix.Write(socket, []byte(message))
	return errors.Join(err, writeErr)
}
