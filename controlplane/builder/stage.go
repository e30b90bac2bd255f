package builder

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"hutch.dev/hutch/controlplane/image"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/layer"
	"hutch.dev/hutch/internal/limits"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// stage is an image under way.
type stage struct {
	*image.Image
	build *Build
	args  map[string]string
	// ownCmd means that CMD was given in this stage, and so outlasts an ENTRYPOINT.
	ownCmd bool
	// files are loaded by the first step that isn't cached.
	files *image.Files
	// begin announces the instruction, the first time.
	begin func(cached bool)
}

func newStage(b *Build, base *image.Image) *stage {
	s := &stage{Image: base.Clone(), build: b, args: map[string]string{}}
	if _, set := s.Guest().Env["PATH"]; !set {
		s.setEnv("PATH", defaultPath)
	}
	return s
}

func (s *stage) setEnv(name, value string) {
	env := slices.DeleteFunc(s.Config.Env, func(pair string) bool { return strings.HasPrefix(pair, name+"=") })
	s.Config.Env = append(env, name+"="+value)
}

// variables returns the ARGs, and over them the ENVs.
func (s *stage) variables() variables {
	all := maps.Clone(s.args)
	maps.Copy(all, s.Guest().Env)
	return all
}

func (s *stage) inShell(line instructions.ShellDependantCmdLine) []string {
	if !line.PrependShell {
		return line.CmdLine
	}
	shell := s.Config.Shell
	if len(shell) == 0 {
		shell = []string{"/bin/sh", "-c"}
	}
	return append(slices.Clone(shell), strings.Join(line.CmdLine, " "))
}

// abs returns a path as seen from WORKDIR.
func (s *stage) abs(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join("/", s.Config.WorkingDir, name)
}

func (s *stage) tree(ctx context.Context) (_ *image.Files, err error) {
	if s.files == nil {
		s.files, err = image.OpenFiles(ctx, s.build.Org, s.Layers...)
		return s.files, err
	}
	return s.files, s.files.Grow(s.Layers)
}

func (s *stage) apply(ctx context.Context, command instructions.Command, line int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	begun := false
	s.begin = func(cached bool) {
		if !begun {
			s.build.Host.Begin(line, fmt.Sprint(command), cached)
		}
		begun = true
	}
	defer s.begin(false)
	if err := s.expand(command); err != nil {
		return err
	}
	var err error
	switch c := command.(type) {
	case *instructions.RunCommand:
		err = s.run(ctx, c)
	case *instructions.CopyCommand:
		err = s.copy(ctx, copying{SourcesAndDest: c.SourcesAndDest, From: c.From, Chown: c.Chown, Chmod: c.Chmod, Exclude: c.ExcludePatterns, Parents: c.Parents})
	case *instructions.AddCommand:
		err = s.copy(ctx, copying{SourcesAndDest: c.SourcesAndDest, Chown: c.Chown, Chmod: c.Chmod, Exclude: c.ExcludePatterns, Add: true, Checksum: c.Checksum, Unpack: c.Unpack})
	case *instructions.WorkdirCommand:
		s.Config.WorkingDir = s.abs(c.Path)
		err = s.makeWorkDir(ctx)
	default:
		err = s.configure(command)
	}
	return cmp.Or(err, s.Check())
}

func (s *stage) expand(command instructions.Command) (err error) {
	if _, own := command.(*instructions.ArgCommand); own {
		return nil
	}
	expand, expandRaw := s.build.expander(s.variables(), false), s.build.expander(s.variables(), true)
	if c, ok := command.(instructions.SupportsSingleWordExpansion); ok {
		err = c.Expand(expand)
	}
	if c, ok := command.(instructions.SupportsSingleWordExpansionRaw); ok && err == nil {
		err = c.ExpandRaw(expandRaw)
	}
	if c, ok := command.(*instructions.ExposeCommand); ok {
		for i := 0; i < len(c.Ports) && err == nil; i++ {
			c.Ports[i], err = expand(c.Ports[i])
		}
	}
	if err != nil && !fault.Is(err, fault.BuildFailed) {
		return failure("%.300v", err)
	}
	return err
}

func addTo(set *map[string]struct{}, key string) {
	if *set == nil {
		*set = map[string]struct{}{}
	}
	(*set)[key] = struct{}{}
}

// configure does the instructions that change no file.
func (s *stage) configure(command instructions.Command) error {
	config := &s.Config
	switch c := command.(type) {
	case *instructions.ArgCommand:
		vars, env := s.variables(), s.Guest().Env
		for _, arg := range c.Args {
			if err := s.build.declare(arg, s.args, s.build.expander(vars, false)); err != nil {
				return err
			}
			_, hidden := env[arg.Key]
			if value, set := s.args[arg.Key]; set && !hidden {
				vars[arg.Key] = value
			}
		}
	case *instructions.EnvCommand:
		for _, pair := range c.Env {
			if s.setEnv(pair.Key, pair.Value); len(config.Env) > limits.BuildVariables {
				return failure("the image would have over %d variables", limits.BuildVariables)
			}
		}
	case *instructions.LabelCommand:
		for _, pair := range c.Labels {
			s.SetLabel(pair.Key, pair.Value)
		}
	case *instructions.UserCommand:
		config.User = c.User
	case *instructions.ShellCommand:
		config.Shell = c.Shell
	case *instructions.CmdCommand:
		config.Cmd, s.ownCmd = s.inShell(c.ShellDependantCmdLine), true
	case *instructions.EntrypointCommand:
		if config.Entrypoint = s.inShell(c.ShellDependantCmdLine); !s.ownCmd {
			config.Cmd = nil
		}
	case *instructions.ExposeCommand:
		for _, port := range strings.Fields(strings.ToLower(strings.Join(c.Ports, " "))) {
			if !strings.Contains(port, "/") {
				port += "/tcp"
			}
			addTo(&config.ExposedPorts, port)
		}
	case *instructions.VolumeCommand:
		for _, volume := range c.Volumes {
			addTo(&config.Volumes, volume)
		}
	case *instructions.StopSignalCommand:
		config.StopSignal = c.Signal
	case *instructions.OnbuildCommand:
		config.OnBuild = append(config.OnBuild, c.Expression)
	case *instructions.HealthCheckCommand:
		s.begin(false)
		s.build.Host.Note("HEALTHCHECK has no effect. A template has a ready check instead.")
	case *instructions.MaintainerCommand:
	default:
		return failure("Hutch doesn't know this instruction")
	}
	return nil
}

func digestsOf(layers []image.Layer) (digests []string) {
	for _, l := range layers {
		digests = append(digests, l.Digest)
	}
	return digests
}

// cacheVersion is raised when the same step would give other files.
const cacheVersion = 1

// step adds the layer that write returns, or the one that it did for the same layers and inputs before.
func (s *stage) step(ctx context.Context, inputs any, write func() (image.Layer, error)) (err error) {
	org := s.build.Org
	encoded, _ := json.Marshal([]any{cacheVersion, digestsOf(s.Layers), inputs})
	key := fmt.Sprintf("step %x", sha256.Sum256(encoded))
	var object string
	if !s.build.NoCache {
		if object, err = org.Recall(ctx, key); err != nil {
			return err
		}
	}
	var result image.Layer
	if object != "" {
		result, err = image.LoadLayer(ctx, org, object)
	}
	cached := object != "" && !fault.Is(err, fault.StoreDamaged)
	if s.begin(cached); !cached {
		if result, err = write(); err == nil {
			err = org.Remember(ctx, key, result.Object(org))
		}
	}
	if err == nil && result.Files > 0 {
		s.Layers = append(s.Layers, result)
	}
	return err
}

// makeWorkDir gives the directories that it has to make to USER, as BuildKit does.
func (s *stage) makeWorkDir(ctx context.Context) error {
	return s.step(ctx, []string{"WORKDIR", s.Config.WorkingDir, s.Config.User}, func() (image.Layer, error) {
		return s.write(ctx, func(w *writer) (err error) {
			at, found, err := w.resolve(s.Config.WorkingDir)
			if err != nil || found != nil && found.Kind == layer.Dir {
				return err
			}
			if w.owner, err = findOwner(w.below, s.Config.User); err != nil {
				return err
			}
			return w.makeDirs(at)
		})
	})
}
