// Command run runs a program in the tests' world. HUTCH_TEST_FLAGS has the flags that a Hutch needs there, one on each line.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"hutch.dev/hutch/e2e/world"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: run PROGRAM [ARGUMENT]...")
		os.Exit(2)
	}
	world.Enter(func() error { return nil })
	w, err := world.Start()
	if err == nil {
		cmd := exec.CommandContext(context.Background(), os.Args[1], os.Args[2:]...)
		cmd.Env = append(os.Environ(), "HUTCH_TEST_FLAGS="+strings.Join(w.Flags(), "\n"))
		cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
		err = errors.Join(cmd.Run(), w.Close())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
