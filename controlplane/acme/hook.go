package acme

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/outbound"
)

// newHook runs `PROGRAM present NAME VALUE`, and later the same with cleanup.
func newHook(program string, network *outbound.Network) (DNS, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, add bool, _, name, value string) error {
		verb := "cleanup"
		if add {
			verb = "present"
		}
		var said tail
		cmd := exec.CommandContext(ctx, path, verb, name, value)
		// Hutch's own variables hold passwords that it has no use for.
		cmd.Env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "HUTCH_") }), network.Env()...)
		cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &said, &said, time.Second
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("%s %s: %w: %s", program, verb, err, strings.TrimSpace(string(said)))
		}
		return nil
	}, nil
}

// tail keeps the end of what is written.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	*t = append(*t, data...)
	*t = (*t)[max(0, len(*t)-limits.KiB):]
	return len(data), nil
}
