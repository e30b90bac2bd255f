package vm

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
)

// renewKernel sets the clock and reseeds the generator, and returns how many bits it has credited.
func renewKernel(want *guestproto.Renewal) (int, error) {
	if err := unix.ClockSettime(unix.CLOCK_REALTIME, new(unix.NsecToTimespec(want.Now))); err != nil {
		return 0, fmt.Errorf("clock: %w", err)
	}
	return reseed(want.Entropy)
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
