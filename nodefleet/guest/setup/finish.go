package setup

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// Finish leaves a build step's files as they are to be kept: with nothing writing them, and without Hutch's CAs.
func Finish() error {
	// Linux reports ESRCH once this process is alone. Another kernel may not, and its box is stopped next anyway.
	for range 200 {
		if errors.Is(unix.Kill(-1, unix.SIGKILL), unix.ESRCH) {
			break
		}
		time.Sleep(5 * time.Millisecond)
	}
	return distrust()
}
