// Package builder turns a Dockerfile into an image, in an org's store. BuildKit's parser reads it.
//
// Only RUN needs a sandbox. Every other instruction works on the layers' indexes, so no file of a build is ever
// created on a replica.
package builder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"hutch.dev/hutch/controlplane/image"
	"hutch.dev/hutch/controlplane/store"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
)

// Host does what a build can't do in the store.
type Host interface {
	// Base returns the template or the image that FROM names.
	Base(ctx context.Context, ref string) (*image.Image, error)
	// Run runs a step in a sandbox and, if that succeeds, gives read what it has changed.
	Run(ctx context.Context, step Step, read func(changes io.Reader) error) error
	// Conditions returns all else that a step's result may only be used again under.
	Conditions() string
	// Download fetches what ADD names.
	Download(ctx context.Context, url string, to io.Writer) error
	// Begin is told of each instruction.
	Begin(line int, instruction string, cached bool)
	Note(text string)
}

// Build is one request.
type Build struct {
	Org        *store.Org
	Host       Host
	Dockerfile *Dockerfile
	// Context is the upload that COPY reads, or nil.
	Context *image.Layer
	Args    map[string]string
	// Secrets are the names of those that RUN may use.
	Secrets []string
	NoCache bool

	globals  map[string]string
	usedArgs map[string]bool
	// expanded counts the bytes of all the words so far.
	expanded int
	// built has nil for a stage that is under way.
	built   map[int]*stage
	bases   map[string]*image.Image
	context *image.Files
}

// Dockerfile is one that has been read.
type Dockerfile struct {
	escape  rune
	globals []instructions.ArgCommand
	stages  []instructions.Stage
	target  int
}

// Parse reads a Dockerfile, and finds the stage to build: the last, unless target names one.
func Parse(text, target string) (*Dockerfile, error) {
	// The parser takes CRLF itself, but would leave it in here-documents.
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\uFEFF"), "\r\n", "\n")
	if !strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	d := &Dockerfile{}
	parsed, err := parser.Parse(strings.NewReader(text))
	if err == nil {
		d.escape = parsed.EscapeToken
		d.stages, d.globals, err = instructions.Parse(parsed.AST, nil)
	}
	if err != nil {
		return nil, syntaxError(err)
	} else if len(d.stages) == 0 {
		return nil, fault.New(fault.BuildFailed, "the Dockerfile has no FROM").Because("It names no image to start from.").Remedy("Begin it with FROM base, or with an image.")
	}
	if len(parsed.AST.Children) > limits.Instructions {
		return nil, fault.New(fault.LimitExceeded, "the Dockerfile has %d instructions; the limit is %d", len(parsed.AST.Children), limits.Instructions)
	}
	d.target = len(d.stages) - 1
	if target != "" {
		var found bool
		if d.target, found = instructions.HasStage(d.stages, target); !found {
			return nil, fault.New(fault.InvalidArgument, "the Dockerfile has no stage %.100q", target)
		}
	}
	return d, nil
}

func syntaxError(err error) error {
	where, text := "", err.Error()
	if located, ok := errors.AsType[*parser.LocationError](err); ok && len(located.Locations) > 0 && lineOf(located.Locations[0]) > 0 {
		where = fmt.Sprintf("line %d: ", lineOf(located.Locations[0]))
	}
	if rest, ok := strings.CutPrefix(text, "dockerfile parse error on line "); ok {
		_, text, _ = strings.Cut(rest, ": ")
	}
	return fault.New(fault.BuildFailed, "%s%.500s", where, text).Because("The Dockerfile can't be read.").Remedy("Correct it. Nothing has been run.")
}

func lineOf(location []parser.Range) int {
	if len(location) == 0 {
		return 0
	}
	return location[0].Start.Line
}

func failure(format string, args ...any) *fault.Error {
	return fault.New(fault.BuildFailed, format, args...)
}

// atLine says where in the Dockerfile an error arose, unless it does so already.
func atLine(err error, line int, instruction string) error {
	e, ok := errors.AsType[*fault.Error](err)
	if !ok || strings.HasPrefix(e.Message, "line ") {
		return err
	}
	// A copy, as other builds may share the error of a pull.
	located := *e
	instruction, _, _ = strings.Cut(instruction, "\n")
	located.Message = fmt.Sprintf("line %d: %.120s: %s", line, instruction, e.Message)
	return &located
}

// Run returns the image, which it has not saved.
func (b *Build) Run(ctx context.Context) (*image.Image, error) {
	b.built, b.bases, b.usedArgs = map[int]*stage{}, map[string]*image.Image{}, map[string]bool{}
	b.globals = map[string]string{}
	for _, prefix := range []string{"BUILD", "TARGET"} {
		maps.Copy(b.globals, map[string]string{prefix + "PLATFORM": platform, prefix + "OS": "linux", prefix + "ARCH": runtime.GOARCH, prefix + "VARIANT": ""})
	}
	for _, command := range b.Dockerfile.globals {
		for _, arg := range command.Args {
			if err := b.declare(arg, b.globals, b.expander(b.globals, false)); err != nil {
				return nil, atLine(err, lineOf(command.Location()), command.String())
			}
		}
	}
	built, err := b.stage(ctx, b.Dockerfile.target)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(b.Args)) {
		if !b.usedArgs[name] && !predefined(name) {
			b.Host.Note(fmt.Sprintf("No ARG declares the build argument %s.", name))
		}
	}
	return built.Image, nil
}

// predefined reports whether a build argument reaches RUN without an ARG, as in Docker.
func predefined(name string) bool {
	return slices.Contains([]string{"http_proxy", "https_proxy", "ftp_proxy", "no_proxy", "all_proxy"}, strings.ToLower(name))
}

const platform = "linux/" + runtime.GOARCH

// declare gives an ARG the request's value, else its default, else the one that it has above the first FROM.
func (b *Build) declare(arg instructions.KeyValuePairOptional, into map[string]string, expand instructions.SingleWordExpander) (err error) {
	if b.usedArgs[arg.Key] = true; len(b.usedArgs) > limits.BuildVariables {
		return failure("the Dockerfile declares over %d ARGs", limits.BuildVariables)
	}
	if value, given := b.Args[arg.Key]; given {
		into[arg.Key] = value
	} else if arg.Value != nil {
		into[arg.Key], err = expand(*arg.Value)
	} else if value, global := b.globals[arg.Key]; global {
		into[arg.Key] = value
	}
	return err
}

// stage builds a stage and those that it needs, each once.
func (b *Build) stage(ctx context.Context, number int) (*stage, error) {
	if built, begun := b.built[number]; built != nil {
		return built, nil
	} else if begun {
		return nil, failure("the stages need each other")
	}
	b.built[number] = nil
	source := b.Dockerfile.stages[number]
	line := lineOf(source.Location)
	s, err := b.from(ctx, number)
	if err != nil {
		return nil, atLine(err, line, source.SourceCode)
	}
	triggers := s.Config.OnBuild
	if s.Config.OnBuild = nil; len(triggers) > limits.Instructions {
		return nil, atLine(failure("the image has over %d ONBUILD triggers", limits.Instructions), line, source.SourceCode)
	}
	for _, trigger := range triggers {
		command, err := parseTrigger(trigger)
		if err == nil {
			err = s.apply(ctx, command, line)
		}
		if err != nil {
			return nil, atLine(err, line, "ONBUILD "+trigger)
		}
	}
	for _, command := range source.Commands {
		if err := s.apply(ctx, command, lineOf(command.Location())); err != nil {
			return nil, atLine(err, lineOf(command.Location()), fmt.Sprint(command))
		}
	}
	b.built[number], s.files = s, nil
	return s, nil
}

func parseTrigger(text string) (instructions.Command, error) {
	parsed, err := parser.Parse(strings.NewReader(text))
	if err != nil || len(parsed.AST.Children) != 1 {
		return nil, failure("the image's trigger can't be read")
	}
	command, err := instructions.ParseCommand(parsed.AST.Children[0])
	if err != nil {
		return nil, failure("%.300v", err)
	}
	return command, nil
}

// from begins a stage. One that is built on another has that one's ARGs.
func (b *Build) from(ctx context.Context, number int) (*stage, error) {
	source, expand := b.Dockerfile.stages[number], b.expander(b.globals, false)
	name, err := expand(source.BaseName)
	if err != nil {
		return nil, err
	}
	if wanted, err := expand(source.Platform); err != nil {
		return nil, err
	} else if wanted != "" && !strings.HasPrefix(wanted+"/", platform+"/") {
		return nil, failure("sandboxes here are %s, not %.40s", platform, wanted)
	}
	if earlier, found := instructions.HasStage(b.Dockerfile.stages[:number], name); found && name != "" {
		base, err := b.stage(ctx, earlier)
		if err != nil {
			return nil, err
		}
		b.Host.Begin(lineOf(source.Location), source.SourceCode, false)
		s := newStage(b, base.Image)
		maps.Copy(s.args, base.args)
		return s, nil
	}
	b.Host.Begin(lineOf(source.Location), source.SourceCode, false)
	base, err := b.base(ctx, name)
	if err != nil {
		return nil, err
	}
	return newStage(b, base), nil
}

// base looks each name up once, so that a tag that moves meanwhile can't give a build two images.
func (b *Build) base(ctx context.Context, name string) (base *image.Image, err error) {
	switch {
	case name == "":
		return nil, failure("the image's name is empty").Remedy("Give the ARG that it uses a value, above the first FROM.")
	case name == "scratch":
		return &image.Image{}, nil
	case b.bases[name] == nil:
		b.bases[name], err = b.Host.Base(ctx, name)
	}
	return b.bases[name], err
}

// other returns what --from names: a stage, by name or by number, or else an image.
func (b *Build) other(ctx context.Context, name string) (*image.Image, error) {
	number, found := instructions.HasStage(b.Dockerfile.stages, name)
	if n, err := strconv.Atoi(name); err == nil && !found {
		if number, found = n, n >= 0 && n < len(b.Dockerfile.stages); !found {
			return nil, failure("there is no stage %d", n)
		}
	}
	if !found {
		return b.base(ctx, name)
	}
	s, err := b.stage(ctx, number)
	if err != nil {
		return nil, err
	}
	return s.Image, nil
}
