package gvisor

import (
	"bytes"
	"context"
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"hutch.dev/hutch/internal/safefile"
	"hutch.dev/hutch/nodefleet/cell"
)

// memoryFit names all that a checkpoint depends on: runsc reads only its own, and processes have seen the CPU's features.
func memoryFit(ctx context.Context, program string) (string, error) {
	version, err := exec.CommandContext(ctx, program, "--version").Output()
	if err != nil {
		return "", fmt.Errorf("runsc --version: %w", err)
	}
	// A build from source tells no version.
	if info, err := buildinfo.ReadFile(program); err == nil {
		version = fmt.Append(version, info.Main.Version, info.GoVersion)
	}
	cpu, err := cell.CPUModel()
	return fmt.Sprintf("gvisor %x, %s", sha256.Sum256(fmt.Append(version, flags)), cpu), err
}

// command returns a runsc command for the sandbox whose state is in dir.
func command(ctx context.Context, program, dir string, args ...string) *exec.Cmd {
	// Its state is by a short name, as it has a socket there and would fall back on /tmp.
	cmd := exec.CommandContext(ctx, program, append(append([]string{"--root=/proc/self/cwd"}, flags...), args...)...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, []string{}, &syscall.SysProcAttr{Setsid: true}
	return cmd
}

// control runs one. It holds a lock, so that the next node waits for what a killed one has begun.
func (b *sandbox) control(ctx context.Context, args ...string) error {
	dir := runscDir(b.Dir)
	lock, err := safefile.Lock(ctx, filepath.Join(dir, "control.lock"), 10*time.Minute)
	if err != nil {
		return err
	}
	defer lock.Close()
	cmd := command(ctx, b.program, dir, append(args, b.id)...)
	cmd.ExtraFiles = []*os.File{lock}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("runsc %s: %w: %.2000q", args[0], err, bytes.TrimSpace(out))
	}
	return nil
}

// Save implements box.Saver. A checkpoint alone would let the sandbox run on before its disk had been cloned.
func (b *sandbox) Save(ctx context.Context, dir string) error {
	if err := b.control(ctx, "pause"); err != nil {
		return err
	}
	return b.control(ctx, "checkpoint", "--leave-running", "--exclude-committed-zero-pages", "--image-path="+dir)
}

// Continue implements box.Saver.
func (b *sandbox) Continue(ctx context.Context) error {
	if err := b.control(ctx, "resume"); err != nil && !strings.Contains(err.Error(), "in state running") {
		return err
	}
	return nil
}
