package setup

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/nodefleet/guest/gauge"
)

// Finish leaves a build step's files as they are to be kept: with nothing writing them, and without Hutch's CAs.
func Finish(g *gauge.Gauge) error {
	KillAll(g)
	return distrust()
}

// KillAll ends every other process, and waits up to a second for that.
func KillAll(g *gauge.Gauge) {
	// Linux reports ESRCH once this process is alone. gVisor doesn't.
	for try := range 200 {
		if errors.Is(unix.Kill(-1, unix.SIGKILL), unix.ESRCH) || try > 1 && g.Processes() == 0 {
			break
		}
		time.Sleep(5 * time.Millisecond)
	}
}
