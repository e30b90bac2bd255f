package cell

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const logSize = 64 << 10

// Log takes what a runtime's programs print, to explain a start that fails. It can't grow: they keep it for
// the box's life, and a guest can make them print.
type Log struct{ *os.File }

// NewLog returns an empty log.
func NewLog() (Log, error) {
	fd, err := unix.MemfdCreate("log", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return Log{}, err
	}
	log := Log{os.NewFile(uintptr(fd), "log")}
	if err = log.Truncate(logSize); err == nil {
		_, err = unix.FcntlInt(log.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_SEAL|unix.F_SEAL_GROW|unix.F_SEAL_SHRINK)
	}
	if err != nil {
		return Log{}, errors.Join(err, log.Close())
	}
	return log, nil
}

// Explain adds the log's end to err.
func (l Log) Explain(err error) error {
	text := make([]byte, logSize)
	_, _ = l.ReadAt(text, 0)
	if text = bytes.TrimSpace(bytes.TrimRight(text, "\x00")); len(text) == 0 {
		return err
	}
	return fmt.Errorf("%w; its last words: %q", err, strings.ToValidUTF8(string(text[max(0, len(text)-3000):]), ""))
}
