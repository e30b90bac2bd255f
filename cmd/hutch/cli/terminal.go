package cli

import (
	"context"
	"os"
	"time"

	"golang.org/x/term"

	hutch "hutch.dev/hutch/sdk/go"
)

func terminalSize() *hutch.TerminalSize {
	cols, rows, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || cols == 0 || rows == 0 {
		cols, rows = 80, 24
	}
	return &hutch.TerminalSize{Cols: int32(cols), Rows: int32(rows)}
}

// rawTerminal passes keys through untouched, and returns the function that undoes that.
func rawTerminal() (restore func()) {
	fd := int(os.Stdin.Fd())
	state, err := term.MakeRaw(fd)
	if err != nil {
		return func() {} // Not a terminal.
	}
	return func() { _ = term.Restore(fd, state) }
}

// forwardResizes polls, as not every system has a signal for it.
func forwardResizes(ctx context.Context, p *hutch.Process) {
	ticker := time.NewTicker(200 * time.Millisecond)
	defer ticker.Stop()
	for last := terminalSize(); ; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if now := terminalSize(); now.Cols != last.Cols || now.Rows != last.Rows {
			_ = p.Resize(ctx, now.Cols, now.Rows)
			last = now
		}
	}
}
