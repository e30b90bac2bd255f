package server

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"hutch.dev/hutch/cmd/hutch/config"
	"hutch.dev/hutch/internal/safefile"
	"hutch.dev/hutch/internal/securitytxt"
)

// The files that init writes, and who may read them.

// account is a user of this host.
type account struct {
	name string
	syscall.Credential
}

func (a *account) find() error {
	found, err := user.Lookup(a.name)
	if err != nil {
		return fmt.Errorf("this host has no user %q for the replica to run as: make one with `useradd --system --user-group %[1]s`, or name another with --user", a.name)
	}
	groups, _ := found.GroupIds()
	number := func(text string) uint32 {
		n, _ := strconv.ParseUint(text, 10, 32)
		return uint32(n)
	}
	a.Credential = syscall.Credential{Uid: number(found.Uid), Gid: number(found.Gid)}
	for _, group := range groups {
		a.Groups = append(a.Groups, number(group))
	}
	return nil
}

func (a *account) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = "/", []string{"PATH=" + os.Getenv("PATH")}, &syscall.SysProcAttr{Credential: &a.Credential}
	return cmd
}

// check runs the replica's own checks as its user, who can read less than root. A draft has to do without variables.
func (a *account) check(ctx context.Context, path string, draft bool) error {
	cmd := a.command(ctx, "/proc/self/exe", "serve", "--check", "--config", path)
	if !draft {
		cmd.Env = nil
	}
	if said, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("a replica would not start as the user %s: %s", a.name, cmp.Or(strings.TrimSpace(string(said)), err.Error()))
	}
	return nil
}

// makeDirs leaves those that it makes open to all, whatever the umask.
func makeDirs(dir string) error {
	if exists(dir) {
		return nil
	} else if err := makeDirs(filepath.Dir(dir)); err != nil {
		return err
	} else if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return os.Chmod(dir, 0o755)
}

// writeFile leaves the whole file or none, and it is root's alone until it is whole.
func writeFile(path string, data []byte, mode fs.FileMode) error {
	if err := safefile.Write(path, data); err != nil {
		return err
	}
	return os.Chmod(path, mode)
}

// hidden are the directories that the replica's unit doesn't see.
var hidden = []string{"/home", "/root", "/run/user", "/tmp", "/var/tmp"}

func isBelow(dir, path string) bool { return strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/") }

// adopt returns how the configuration is to name the nth file of a flag: where it is, if the replica can read it there, or else a copy.
func (in *installer) adopt(ctx context.Context, flag *pflag.Flag, nth int, path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil || isBelow(in.dir, path) {
		return strings.TrimPrefix(path, in.dir+"/"), err
	}
	target, _ := filepath.EvalSymlinks(path)
	unseen := slices.ContainsFunc(hidden, func(dir string) bool { return isBelow(dir, path) || isBelow(dir, target) })
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || !unseen && in.account.command(ctx, "test", "-r", path).Run() == nil {
		return path, nil //nolint:nilerr // A store's directory need not exist, and the rest has been checked.
	}
	name := strings.TrimSuffix(flag.Name, "-file")
	if nth > 1 {
		name += "-" + strconv.Itoa(nth)
	}
	name += cmp.Or(map[string]string{"keys": ".json", "tls-cert": ".pem", "tls-key": ".pem", "extra-ca": ".pem"}[flag.Name], filepath.Ext(path))
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	copied, mode := filepath.Join(in.dir, name), 0o644|info.Mode()&0o111
	if config.IsPrivate(flag) || bytes.Contains(data, []byte("PRIVATE KEY")) {
		mode = 0o640
	}
	if there, err := os.ReadFile(copied); err == nil && !bytes.Equal(there, data) && (flag.Name == "keys" || flag.Name == "wrap-key") {
		return "", fmt.Errorf("%s has other keys than %s, and `hutch init` overwrites none: move it away if nothing was ever stored under it", copied, path)
	} else if err := writeFile(copied, data, 0o600); err != nil {
		return "", err
	}
	in.notes = append(in.notes, fmt.Sprintf("The replica could not read %s, and uses a copy: write any newer one to %s.", path, copied))
	return name, in.share(copied, mode)
}

// share lets the replica read a file, and not change it.
func (in *installer) share(path string, mode fs.FileMode) error {
	return errors.Join(os.Chown(path, 0, int(in.account.Gid)), os.Chmod(path, mode))
}

// prepareFiles shares the secrets that are beside the configuration, and makes the store and security.txt.
func (in *installer) prepareFiles(serve *pflag.FlagSet) (err error) {
	serve.VisitAll(func(flag *pflag.Flag) {
		config.MapPaths(flag, func(path string) string {
			info, bad := os.Lstat(path)
			if bad == nil && info.Mode().IsRegular() && isBelow(in.dir, path) && info.Mode()&0o004 == 0 {
				err = errors.Join(err, in.share(path, 0o640|info.Mode()&0o100|info.Mode()&0o100>>3))
			}
			return path
		})
	})
	if path := valueOf(serve, "security-txt"); path != "" {
		if !exists(path) {
			err = errors.Join(err, writeFile(path, []byte(securitytxt.Template(valueOf(serve, "public-url"), time.Now())), 0o644))
		}
		if _, why := securitytxt.Read(path, time.Now()); why != nil {
			in.notes = append(in.notes, "Fill in "+path+", so that people know where to report a vulnerability.")
		}
	}
	if store := cmp.Or(valueOf(serve, "store"), defaultStore); !strings.Contains(store, "://") {
		err = errors.Join(err, in.prepareStore(store))
	}
	return err
}

func (in *installer) prepareStore(dir string) error {
	if err := makeDirs(filepath.Dir(dir)); err != nil {
		return err
	} else if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if dir != defaultStore {
		in.notes = append(in.notes, "The replica's unit writes only to "+defaultStore+": add ReadWritePaths="+dir+" with `systemctl edit hutch-serve`.")
	} else if err := os.Chmod(filepath.Dir(dir), 0o755); err != nil { // A node, or `hutch dev`, makes it for root alone. Their own directories stay so.
		return err
	}
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		return err
	}
	return os.Chown(dir, int(in.account.Uid), int(in.account.Gid))
}
