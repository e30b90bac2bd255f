// Command run runs a program in the tests' world, and fails if it leaks. HUTCH_TEST_FLAGS has the flags that a Hutch
// needs there, one on each line, and HUTCH_TEST_DIR is for its data.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"hutch.dev/hutch/e2e/world"
	"hutch.dev/hutch/internal/testhost"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: run PROGRAM [ARGUMENT]...")
		os.Exit(2)
	}
	world.Enter(func() error { return nil })
	if err := testhost.Apart(run); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run() error {
	w, err := world.Start()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(context.Background(), os.Args[1], os.Args[2:]...)
	cmd.Env = append(os.Environ(), "HUTCH_TEST_FLAGS="+strings.Join(w.Flags(), "\n"), "HUTCH_TEST_DIR="+testhost.Dir())
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return errors.Join(cmd.Run(), w.Close())
}
