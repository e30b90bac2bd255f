// Package debian runs mmdebstrap, which fetches Debian's packages on any distribution and checks their signatures.
package debian

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// MirrorVariable can name a Debian mirror, or a sources file, to use instead of mmdebstrap's default.
const MirrorVariable = "HUTCH_DEBIAN_MIRROR"

// Env is added to mmdebstrap's environment. It is set once, before any build, to name a proxy.
var Env []string

// Bootstrap runs mmdebstrap with args, which end with the suite and the target, and shows each line of its log to see.
// It holds lock for as long as it runs, even if this process dies.
func Bootstrap(ctx context.Context, lock *os.File, see func(line string), args ...string) error {
	if _, err := exec.LookPath("mmdebstrap"); err != nil {
		return errors.New("mmdebstrap is missing: install it, or run `./task dev`, which does")
	}
	if mirror := os.Getenv(MirrorVariable); mirror != "" {
		args = append(args, mirror)
	}
	// In namespaces of its own, its mounts and children go when it does, however it ends.
	//nolint:gosec // The script is fixed, and the rest are its arguments.
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-c", `umask 022; mount -t proc proc /proc && mmdebstrap --verbose "$@"`, "sh"}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS, Cloneflags: unix.CLONE_NEWPID, Setsid: true}
	cmd.ExtraFiles = []*os.File{lock}
	cmd.Env = append(os.Environ(), "LC_ALL=C", "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	cmd.Env = append(cmd.Env, Env...)
	log, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return err
	}
	var recent []string
	for lines := bufio.NewScanner(log); lines.Scan(); {
		recent = append(recent[max(0, len(recent)-14):], lines.Text())
		see(lines.Text())
	}
	_, _ = io.Copy(io.Discard, log)
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("mmdebstrap: %w. It needs a Debian mirror, which %s can name. Its last words:\n%s",
			err, MirrorVariable, strings.Join(recent, "\n"))
	}
	return nil
}
