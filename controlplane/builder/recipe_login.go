package builder

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"hutch.dev/hutch/controlplane/image"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/layer"
)

const usualUser = "user"

// prepare makes the base a machine to log in to.
func (f *following) prepare(ctx context.Context) error {
	f.begin, f.Config.OnBuild = func(bool) {}, nil
	if f.Foreign {
		f.Config.WorkingDir = "/"
		if err := f.installPrograms(ctx); err != nil {
			return err
		}
	}
	err := f.step(ctx, []string{"LOGIN", usualUser}, func() (image.Layer, error) {
		return f.write(ctx, func(w *writer) error {
			return cmp.Or(w.addUser(usualUser), w.putText("etc/sudoers.d/"+usualUser, usualUser+" ALL=(ALL:ALL) NOPASSWD: ALL\n", 0o440))
		})
	})
	if err != nil {
		return err
	} else if f.Foreign {
		return f.become(ctx, usualUser)
	}
	home, err := f.home(ctx)
	f.placed = f.Config.WorkingDir != home
	return err
}

// usualPrograms are each with their package.
var usualPrograms = [][2]string{{"bash", "bash"}, {"sudo", "sudo"}, {"curl", "curl"}, {"git", "git"}, {"pgrep", "procps"}}

var installers = [][2]string{
	{"apt-get", "apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends"},
	{"apk", "apk add --no-cache"}, {"dnf", "dnf install -y"}, {"pacman", "pacman -Syu --noconfirm --needed"},
}

// installPrograms lets the build go on if it fails, as the recipe didn't ask for them.
func (f *following) installPrograms(ctx context.Context) error {
	files, err := f.tree(ctx)
	if err != nil {
		return err
	}
	has := func(program [2]string) bool {
		return slices.ContainsFunc(strings.Split(defaultPath, ":"), func(dir string) bool {
			_, found, _ := files.Resolve(path.Join(dir, program[0]))
			return found != nil
		})
	}
	var packages []string
	for _, program := range usualPrograms {
		if !has(program) {
			packages = append(packages, program[1])
		}
	}
	missing, i := strings.Join(packages, " "), slices.IndexFunc(installers, has)
	if missing == "" {
		return nil
	} else if i < 0 {
		f.build.Host.Note(fmt.Sprintf("The image lacks these, and has no package manager that Hutch knows: %s.", missing))
		return nil
	}
	f.build.Host.Note(fmt.Sprintf("Installing what the image lacks: %s.", missing))
	err = f.runAs(ctx, "0", installers[i][1]+" ca-certificates "+missing)
	if fault.Is(err, fault.BuildFailed) || fault.Is(err, fault.PolicyBlocked) {
		f.build.Host.Note(fmt.Sprintf("Going on without them, as %s.", fault.From(err).Message))
		return nil
	}
	return err
}

var accountName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9._-]{0,31}$`)

// become makes a user the recipe's, and gives one that is new an account.
func (f *following) become(ctx context.Context, user string) error {
	if name, _, _ := strings.Cut(user, ":"); accountName.MatchString(name) {
		err := f.step(ctx, []string{KindUser, name}, func() (image.Layer, error) {
			return f.write(ctx, func(w *writer) error { return w.addUser(name) })
		})
		if err != nil {
			return err
		}
	}
	if f.Config.User = user; f.placed {
		return nil
	}
	home, err := f.home(ctx)
	f.Config.WorkingDir = home
	return err
}

// home is that of the recipe's user, or the root if there is none.
func (f *following) home(ctx context.Context) (string, error) {
	files, err := f.tree(ctx)
	if err != nil {
		return "", err
	}
	passwd, err := files.ReadFile("etc/passwd")
	name, _, _ := strings.Cut(cmp.Or(f.Config.User, "0"), ":")
	for _, row := range rowsOf(passwd) {
		if len(row) > 5 && (row[0] == name || row[2] == name) {
			if _, found, _ := files.Resolve(row[5]); found != nil && found.Kind == layer.Dir {
				return path.Join("/", row[5]), nil
			}
		}
	}
	return "/", err
}

func rowsOf(table []byte) (rows [][]string) {
	for line := range strings.Lines(string(table)) {
		if row := strings.Split(strings.TrimSpace(line), ":"); len(row) > 2 {
			rows = append(rows, row)
		}
	}
	return rows
}

// idFor returns a name's id in a table of users or groups, or else the first that is free.
func idFor(table []byte, name string) (id uint32, listed bool) {
	taken := map[string]bool{}
	for _, row := range rowsOf(table) {
		if id, ok := layer.ParseID(row[2]); ok && row[0] == name {
			return id, true
		}
		taken[row[2]] = true
	}
	for id = 1000; taken[strconv.Itoa(int(id))]; {
		id++
	}
	return id, false
}

// addUser does what useradd would, which an image may lack. A user that is there stays as it is.
func (w *writer) addUser(name string) error {
	passwd, errUsers := w.below.ReadFile("etc/passwd")
	groups, errGroups := w.below.ReadFile("etc/group")
	shadow, errShadow := w.below.ReadFile("etc/shadow")
	if len(passwd) == 0 {
		passwd = []byte("root:x:0:0:root:/root:/bin/sh\n")
	}
	if len(groups) == 0 {
		groups = []byte("root:x:0:\n")
	}
	uid, listed := idFor(passwd, name)
	if err := cmp.Or(errUsers, errGroups, errShadow); err != nil || listed {
		return err
	}
	with := func(table []byte, format string, args ...any) string {
		return strings.TrimSuffix(string(table), "\n") + "\n" + fmt.Sprintf(format, args...) + "\n"
	}
	gid, listed := idFor(groups, name)
	err := w.putText("etc/passwd", with(passwd, "%s:x:%d:%d::/home/%[1]s:%[4]s", name, uid, gid, shellOf(w.below)), 0o644)
	if err == nil && !listed {
		err = w.putText("etc/group", with(groups, "%s:x:%d:", name, gid), 0o644)
	}
	if err == nil && len(shadow) > 0 {
		err = w.putText("etc/shadow", with(shadow, "%s:*:::::::", name), 0o600)
	}
	if err != nil {
		return err
	}
	return w.addHome(name, owner{uid, gid})
}

func shellOf(files *image.Files) string {
	if _, found, _ := files.Resolve("bin/bash"); found != nil {
		return "/bin/bash"
	}
	return "/bin/sh"
}

func (w *writer) addHome(name string, of owner) error {
	home, found, err := w.resolve("home/" + name)
	if err != nil || found != nil && found.Kind != layer.Dir {
		return err
	} else if err := w.makeDirs(path.Dir(home)); err != nil {
		return err
	}
	w.owner = &of
	defer func() { w.owner = nil }()
	if err := w.put(w.below, layer.NewDir(0o755), home); err != nil {
		return err
	} else if _, skeleton, _ := w.below.Resolve("etc/skel"); skeleton != nil && found == nil {
		return w.putAll(w.below, skeleton, home, "")
	}
	return nil
}

// putText writes a file. One that is there keeps its owner and its mode.
func (w *writer) putText(name, text string, mode uint32) error {
	at, found, err := w.resolve(name)
	if err != nil {
		return err
	} else if err := w.makeDirs(path.Dir(at)); err != nil {
		return err
	}
	e := layer.Entry{Path: at, Kind: layer.File, Mode: mode, Size: int64(len(text)), Seconds: time.Now().Unix()}
	if found != nil && found.Kind == layer.File {
		e.Mode, e.UID, e.GID = found.Mode, found.UID, found.GID
	}
	w.written[at] = layer.File
	return w.add(&e, strings.NewReader(text))
}
