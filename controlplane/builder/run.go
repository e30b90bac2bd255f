package builder

import (
	"cmp"
	"context"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"hutch.dev/hutch/controlplane/image"
	"hutch.dev/hutch/internal/layer"
)

// Step is one RUN.
type Step struct {
	// Image has its user, its directory and its variables. It is not saved.
	Image *image.Image
	Argv  []string
	// Shell is text for the sandbox's shell, in place of Argv.
	Shell   string
	Offline bool
	// SecretFiles and SecretEnv say where the placeholder of which secret is wanted.
	SecretFiles, SecretEnv map[string]string
	// Skip has the paths whose changes are not wanted.
	Skip []string
}

// mount is there for one RUN. Nothing is mounted for it: it is a layer of the step's own, and is left out of the result.
type mount struct {
	instructions.Mount
	// source is nil for an empty directory, or a secret.
	source *source
}

const (
	maxMounts = 32
	scriptDir = "/.hutch-script"
)

func (s *stage) run(ctx context.Context, c *instructions.RunCommand) error {
	if instructions.GetSecurity(c) == instructions.SecurityInsecure || len(instructions.GetDevices(c)) > 0 || instructions.GetNetwork(c) == instructions.NetworkHost {
		return failure("a step has none of the host's rights, devices or network")
	}
	step := Step{Offline: instructions.GetNetwork(c) == instructions.NetworkNone, SecretFiles: map[string]string{}, SecretEnv: map[string]string{}}
	mounts, err := s.mounts(ctx, c, &step)
	if err != nil {
		return err
	}
	line, script := withDocuments(c.ShellDependantCmdLine)
	if script != "" {
		line.CmdLine = []string{scriptDir + "/run"}
		mounts = append(mounts, mount{instructions.Mount{Target: line.CmdLine[0]}, new(s.build.inline(ctx, "run", script, 0o755))})
	}
	if step.Argv = s.inShell(line); len(step.Argv) == 0 {
		return failure("there is no command")
	}
	return s.execute(ctx, step, mounts)
}

// execute adds what a step changes, which it runs as the stage's user and with its variables.
func (s *stage) execute(ctx context.Context, step Step, mounts []mount) error {
	// Neither a start command nor dockerd runs in a build.
	step.Image = &image.Image{Layers: slices.Clone(s.Layers), Config: image.Config{User: s.Config.User, WorkingDir: s.Config.WorkingDir}}
	vars := s.variables()
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		step.Image.Config.Env = append(step.Image.Config.Env, name+"="+vars[name])
	}
	inputs := []any{"RUN", step.Image.Config, step.Argv, step.Offline, step.SecretEnv, s.build.Host.Conditions()}
	if step.Shell != "" {
		inputs = append(inputs, step.Shell)
	}
	for _, m := range mounts {
		if inputs = append(inputs, m.Mount); m.source != nil {
			inputs = append(inputs, m.source.key)
		}
	}
	return s.step(ctx, inputs, func() (result image.Layer, err error) {
		// They are no part of the step's key.
		for name, value := range s.build.Args {
			if _, set := vars[name]; !set && predefined(name) {
				step.Image.Config.Env = append(step.Image.Config.Env, name+"="+value)
			}
		}
		step.Skip = slices.Clone(layer.IdentityFiles)
		stubs, err := s.mount(ctx, &step, mounts)
		if err = cmp.Or(err, step.Image.Check()); err != nil {
			return result, err
		}
		err = s.build.Host.Run(ctx, step, func(changes io.Reader) (err error) {
			result, err = image.WriteLayer(ctx, s.build.Org, func(add image.Adder) error { return keep(changes, stubs, add) })
			return err
		})
		return result, err
	})
}

// withDocuments puts here-documents back for the shell. One that is the whole command is run itself, and is
// returned apart if it names its own interpreter.
func withDocuments(line instructions.ShellDependantCmdLine) (_ instructions.ShellDependantCmdLine, script string) {
	if len(line.Files) == 0 || len(line.CmdLine) != 1 {
		return line, ""
	}
	text := line.CmdLine[0]
	if first := line.Files[0]; parser.MustParseHeredoc(text) != nil {
		if text = first.Data; first.Chomp {
			text = parser.ChompHeredocContent(text)
		}
		if strings.HasPrefix(text, "#!") {
			return line, text
		}
	} else {
		for _, file := range line.Files {
			text += "\n" + file.Data + file.Name
		}
	}
	line.CmdLine = []string{text}
	return line, ""
}

func (s *stage) mounts(ctx context.Context, c *instructions.RunCommand, step *Step) (mounts []mount, err error) {
	if len(instructions.GetMounts(c)) > maxMounts {
		return nil, failure("it has over %d mounts", maxMounts)
	}
	for _, asked := range instructions.GetMounts(c) {
		m := mount{Mount: *asked}
		switch m.Type {
		case instructions.MountTypeSSH:
			return nil, failure("a step has no SSH agent").Remedy("Fetch over HTTPS, with a brokered secret.")
		case instructions.MountTypeSecret:
			id := cmp.Or(m.Source, m.CacheID, path.Base(m.Target))
			i := slices.IndexFunc(s.build.Secrets, func(name string) bool { return strings.EqualFold(name, id) })
			if i < 0 && m.Required {
				return nil, failure("the build was not given the secret %.128s", id).Remedy("Name it among the build's secrets.")
			} else if i < 0 {
				continue
			}
			if m.Source = s.build.Secrets[i]; m.Env != nil {
				if step.SecretEnv[cmp.Or(*m.Env, id)] = m.Source; m.Target == "" {
					continue
				}
			}
			m.Target = cmp.Or(m.Target, "/run/secrets/"+id)
		case instructions.MountTypeBind, instructions.MountTypeCache:
			if m.Type == instructions.MountTypeBind || m.From != "" {
				m.source = new(source)
				if *m.source, err = s.build.local(ctx, m.From, m.Source); err != nil {
					return nil, err
				}
			}
		}
		if m.Target == "" || s.abs(m.Target) == "/" {
			return nil, failure("a mount needs a target other than /")
		}
		m.Target = s.abs(m.Target)
		mounts = append(mounts, m)
	}
	// An outer one first.
	slices.SortStableFunc(mounts, func(a, b mount) int { return strings.Compare(a.Target, b.Target) })
	return mounts, nil
}

// mount adds a layer with the mounts to the step. It returns the directories that exist only to hold them.
func (s *stage) mount(ctx context.Context, step *Step, mounts []mount) (stubs map[string]bool, err error) {
	if len(mounts) == 0 {
		return nil, nil
	}
	stubs = map[string]bool{}
	own, err := s.write(ctx, func(w *writer) error {
		for _, m := range mounts {
			at, _, err := w.resolve(m.Target)
			if err == nil {
				err = w.makeDirs(path.Dir(at))
			}
			if err != nil {
				return err
			}
			for dir := path.Dir(at); dir != "."; dir = path.Dir(dir) {
				_, found, _ := w.resolve(dir)
				stubs[dir] = found == nil
			}
			if step.Skip = append(step.Skip, at); m.Type == instructions.MountTypeSecret {
				step.SecretFiles["/"+at] = m.Source
			} else if err := w.cover(m, at); err != nil {
				return err
			}
		}
		return nil
	})
	step.Image.Layers = append(step.Image.Layers, own)
	return stubs, err
}

// cover hides what the image has at a path behind a mount's files.
func (w *writer) cover(m mount, at string) error {
	n, from := layer.NewDir(0o755), w.below
	if m.source != nil {
		files, matches, err := m.source.open()
		if err != nil {
			return err
		} else if len(matches) != 1 {
			return failure("a mount's source must be one file or directory")
		}
		n, from, w.keepOwners = matches[0].Node, files, m.source.keepOwners
	} else if w.keepOwners = true; m.Type == instructions.MountTypeTmpfs {
		n.Mode = 0o1777
	} else {
		n.Mode, n.UID, n.GID = uint32(*cmp.Or(m.Mode, new(uint64(0o755)))), uint32(*cmp.Or(m.UID, new(uint64))), uint32(*cmp.Or(m.GID, new(uint64)))
	}
	if err := w.put(from, n, at); err != nil || n.Kind != layer.Dir {
		return err
	}
	if err := w.add(&layer.Entry{Path: at, Kind: layer.Opaque}, nil); err != nil {
		return err
	}
	return w.putAll(from, n, at, "")
}

// keep passes a step's changes on, without the stubs that it has left empty.
func keep(changes io.Reader, stubs map[string]bool, add image.Adder) error {
	var held []*layer.Entry
	return layer.Scan(changes, layer.AsChanges, func(e *layer.Entry, content io.Reader) error {
		held = slices.DeleteFunc(held, func(dir *layer.Entry) bool { return !strings.HasPrefix(e.Path, dir.Path+"/") })
		if e.Kind == layer.Dir && stubs[e.Path] {
			held = append(held, e)
			return nil
		}
		for _, dir := range held {
			if err := add(dir, nil); err != nil {
				return err
			}
		}
		held = nil
		return add(e, content)
	})
}
