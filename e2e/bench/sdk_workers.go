package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	hutch "hutch.dev/hutch/sdk/go"
)

// python is the tests' own, which has the SDK and httpx.
const python = ".tools/venv/bin/python"

// worker is an SDK that has been loaded. It does a job, and returns its sandbox's id.
type worker struct {
	name string
	do   func(job ...string) (string, error)
	stop func() error
}

func (in *installation) goWorker(ctx context.Context) worker {
	var sb *hutch.Sandbox
	return worker{name: "Go", stop: func() error { return nil }, do: func(job ...string) (_ string, err error) {
		switch job[0] {
		case "create":
			if sb, err = in.createAndRun(ctx); sb == nil {
				return "", err
			}
		case "end":
			err = sb.Terminate(ctx)
		case "upload":
			err = upload(ctx, sb, job[1], job[2])
		case "download":
			err = download(ctx, sb, job[1], job[2])
		}
		return sb.ID, err
	}}
}

func upload(ctx context.Context, sb *hutch.Sandbox, local, path string) error {
	file, err := os.Open(local)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = sb.Files.Write(ctx, path, file, 0)
	return err
}

func download(ctx context.Context, sb *hutch.Sandbox, path, local string) error {
	file, err := os.Create(local)
	if err != nil {
		return err
	}
	defer file.Close()
	body, err := sb.Files.Open(ctx, path)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, body, make([]byte, 1<<20))
	return err
}

// startWorker runs a program that takes a job on each line.
func startWorker(ctx context.Context, name string, env []string, program string, args ...string) (worker, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Stderr = append(append(os.Environ(), "no_proxy=*"), env...), os.Stderr
	jobs, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	answers := bufio.NewScanner(out)
	return worker{
		name: name,
		do: func(job ...string) (string, error) {
			if _, err := fmt.Fprintln(jobs, strings.Join(job, " ")); err != nil || !answers.Scan() {
				return "", fmt.Errorf("the worker for %s has ended", name)
			}
			return answers.Text(), nil
		},
		stop: func() error {
			jobs.Close()
			return cmd.Wait()
		},
	}, cmd.Start()
}
