// Package registry runs a real registry server for tests and benchmarks, and puts images in it.
package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/crypto/bcrypt"
)

// Server is CNCF's distribution, as Debian packages it.
type Server struct {
	Address string
	dir     string
	cmd     *exec.Cmd
}

// Serve returns one that answers. With a password, it admits only the user "user".
func Serve(address, password string) (_ *Server, err error) {
	program, err := exec.LookPath("docker-registry")
	if err != nil {
		return nil, fmt.Errorf("%w: `./task test` installs it", err)
	}
	s := &Server{Address: address}
	if s.dir, err = os.MkdirTemp("/var/tmp", "hutch-registry-"); err != nil {
		return nil, err
	}
	config := fmt.Sprintf("version: 0.1\nlog: {level: error, accesslog: {disabled: true}}\nhttp: {addr: %q}\nstorage: {filesystem: {rootdirectory: %q}}\n", address, s.dir)
	if password != "" {
		hash, _ := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
		config += fmt.Sprintf("auth: {htpasswd: {realm: test, path: %q}}\n", filepath.Join(s.dir, "users"))
		err = os.WriteFile(filepath.Join(s.dir, "users"), fmt.Appendf(nil, "user:%s\n", hash), 0o600)
	}
	s.cmd = exec.CommandContext(context.Background(), program, "serve", filepath.Join(s.dir, "config.yml"))
	if err := errors.Join(err, os.WriteFile(s.cmd.Args[2], []byte(config), 0o600), s.cmd.Start()); err != nil {
		return nil, errors.Join(err, os.RemoveAll(s.dir))
	}
	for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(20 * time.Millisecond) {
		res, err := client.Get("http://" + address + "/v2/")
		if err == nil {
			return s, res.Body.Close()
		} else if time.Now().After(deadline) {
			return nil, errors.Join(err, s.Close())
		}
	}
}

var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// Close stops it, and removes its images.
func (s *Server) Close() error {
	_ = s.cmd.Process.Kill()
	_ = s.cmd.Wait()
	return os.RemoveAll(s.dir)
}
