package builder

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"hutch.dev/hutch/controlplane/image"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/layer"
	"hutch.dev/hutch/internal/limits"
)

// A recipe is a list of instructions that come as data, so that no text of theirs is read as a Dockerfile's syntax.
// It makes a machine to log in to: one with an ordinary user, whose commands run in a login shell.

// The kinds of Instruction.
const (
	KindRun     = "RUN"
	KindCopy    = "COPY"
	KindEnv     = "ENV"
	KindWorkDir = "WORKDIR"
	KindUser    = "USER"
)

// Instruction is one of a recipe.
type Instruction struct {
	Kind string
	// Text is the command, the directory, the user, or the destination of a copy.
	Text string
	// User runs the command, or owns the copy. The default is the recipe's user so far.
	User string
	// Files names the upload that has what Source matched, and Mode is as chmod's.
	Files, Source, Mode string
	// Env has names and values in turn. They hold for later instructions and the start command, and not in sandboxes.
	Env []string
	// Fresh runs it, and all after it, whatever is cached.
	Fresh bool
}

// String leaves variables' values out.
func (in Instruction) String() string {
	words := []string{in.Kind, in.Source, in.Text}
	for pair := range slices.Chunk(in.Env, 2) {
		words = append(words, pair[0])
	}
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " ")
}

// Recipe is what Follow makes an image of.
type Recipe struct {
	Base *image.Image
	// Foreign means that Base is from a registry. It gets the usual programs, and its user and directory don't count.
	Foreign      bool
	Instructions []Instruction
	// Upload returns the one that an instruction's Files names.
	Upload func(ctx context.Context, files string) (image.Layer, error)
}

// The field of a recipe's error is FromField, or StepField and the number of its instruction, from 1.
const (
	FromField = "from"
	StepField = "steps."
)

// variablesLabel passes a recipe's variables on to those that build on its result.
const variablesLabel = "dev.hutch.build-env.v1"

// following is a stage that follows a recipe.
type following struct {
	*stage
	Recipe
	// own are the variables that instructions have set.
	own map[string]string
	// placed means that an instruction has chosen the directory, which until then is the user's home.
	placed bool
}

// Follow returns the image, which it has not saved, and a line of shell that gives a command the recipe's directory and variables.
func (b *Build) Follow(ctx context.Context, r Recipe) (_ *image.Image, preamble string, err error) {
	b.Dockerfile = &Dockerfile{escape: '\\'}
	f := &following{stage: newStage(b, r.Base), Recipe: r, own: map[string]string{}}
	if err := f.prepare(ctx); err != nil {
		return nil, "", Blame(err, FromField, "")
	}
	lasting := slices.Clone(f.Config.Env)
	var inherited map[string]string
	if label := f.Config.Labels[variablesLabel]; !r.Foreign && json.Unmarshal([]byte(label), &inherited) == nil {
		for _, name := range slices.Sorted(maps.Keys(inherited)) {
			if err := f.set(name, inherited[name]); err != nil {
				return nil, "", Blame(err, FromField, "")
			}
		}
	}
	for i, in := range r.Instructions {
		if err := f.follow(ctx, i+1, in); err != nil {
			first, _, _ := strings.Cut(in.String(), "\n")
			return nil, "", Blame(err, fmt.Sprint(StepField, i+1), fmt.Sprintf("step %d: %.120s: ", i+1, first))
		}
	}
	delete(f.Config.Labels, variablesLabel)
	if f.Config.Env = lasting; len(f.own) > 0 {
		encoded, _ := json.Marshal(f.own)
		f.SetLabel(variablesLabel, string(encoded))
	}
	return f.Image, f.preamble(), nil
}

const quotedWord = `('[^']*'|\\')+`

var (
	shellName    = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	preambleLine = regexp.MustCompile(`^cd ` + quotedWord + `(; export \w+=` + quotedWord + `)*\n`)
)

// preamble is never empty, so WithoutPreamble never takes a line of the command's own for it.
func (f *following) preamble() string {
	quote := func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
	parts := []string{"cd " + quote(f.abs("."))}
	for _, name := range slices.Sorted(maps.Keys(f.own)) {
		if shellName.MatchString(name) {
			parts = append(parts, "export "+name+"="+quote(f.own[name]))
		}
	}
	return strings.Join(parts, "; ") + "\n"
}

// WithoutPreamble returns a command without Follow's line, whose values no record may have.
func WithoutPreamble(command string) string { return command[len(preambleLine.FindString(command)):] }

// Blame says which part of a recipe an error is of.
func Blame(err error, field, prefix string) error {
	e, ok := errors.AsType[*fault.Error](err)
	if !ok {
		return err
	}
	blamed := *e // As other builds may share the error of a pull.
	blamed.Message = prefix + e.Message
	return blamed.On(field)
}

func (f *following) follow(ctx context.Context, number int, in Instruction) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	f.build.NoCache = f.build.NoCache || in.Fresh
	begun := false
	f.begin = func(cached bool) {
		if !begun {
			f.build.Host.Begin(number, in.String(), cached)
		}
		begun = true
	}
	defer f.begin(false)
	var err, errUser error
	if in.Kind != KindRun {
		in.Text, err = f.substitute(ctx, in.Text, true)
	}
	if in.User, errUser = f.substitute(ctx, in.User, true); err != nil || errUser != nil {
		return cmp.Or(err, errUser)
	}
	switch in.Kind {
	case KindRun:
		err = f.runAs(ctx, cmp.Or(in.User, f.Config.User), in.Text)
	case KindCopy:
		err = f.copyUpload(ctx, in)
	case KindEnv:
		err = f.setAll(ctx, in.Env)
	case KindWorkDir:
		f.Config.WorkingDir, f.placed = f.abs(in.Text), true
		err = f.makeWorkDir(ctx)
	case KindUser:
		err = f.become(ctx, in.Text)
	}
	return cmp.Or(err, f.Check())
}

func (f *following) runAs(ctx context.Context, user, text string) error {
	defer func(usual string) { f.Config.User = usual }(f.Config.User)
	f.Config.User = user
	return f.execute(ctx, Step{Shell: text}, nil)
}

// setAll gives each value the variables from before the instruction, as Docker does.
func (f *following) setAll(ctx context.Context, pairs []string) (err error) {
	pairs = slices.Clone(pairs)
	for i := 1; i < len(pairs) && err == nil; i += 2 {
		pairs[i], err = f.substitute(ctx, pairs[i], false)
	}
	for i := 1; i < len(pairs) && err == nil; i += 2 {
		err = f.set(pairs[i-1], pairs[i])
	}
	return err
}

func (f *following) set(name, value string) error {
	if name == "" || name[0] == '-' || strings.Contains(name, "=") {
		return failure("%.100q is not a variable's name", name)
	} else if f.setEnv(name, value); len(f.Config.Env) > limits.BuildVariables {
		return failure("the image would have over %d variables", limits.BuildVariables)
	}
	f.own[name] = value
	return nil
}

var reference = regexp.MustCompile(`\\\$|\$[A-Za-z_]\w*|\$\{[A-Za-z_]\w*(:?[-+][^{}]*)?\}`)

// substitute replaces variables and nothing else, so quotes and backslashes stay. In a name, so does a $WORD that is not set.
func (f *following) substitute(ctx context.Context, text string, isName bool) (string, error) {
	if !strings.Contains(text, "$") {
		return text, nil
	}
	vars := f.variables()
	home, err := f.home(ctx)
	vars["HOME"] = cmp.Or(vars["HOME"], home)
	expand := f.build.expander(vars, true)
	text = reference.ReplaceAllStringFunc(text, func(word string) string {
		if _, set := vars[word[1:]]; word == `\$` {
			return "$"
		} else if err == nil && (set || !isName || word[1] == '{') {
			word, err = expand(word)
		}
		return word
	})
	return text, err
}

// copyUpload copies a file, a link, or what a directory holds. The upload has only what the source matched, so
// for a pattern that is all below the part before its first wildcard.
func (f *following) copyUpload(ctx context.Context, in Instruction) error {
	chmod, err := parseMode(in.Mode)
	if err != nil {
		return err
	}
	upload, err := f.Upload(ctx, in.Files)
	if err != nil {
		return err
	}
	user := cmp.Or(in.User, f.Config.User)
	return f.step(ctx, []string{"COPY upload", upload.Digest, in.Source, in.Text, f.abs(in.Text), user, in.Mode}, func() (image.Layer, error) {
		files, err := image.OpenFiles(ctx, f.build.Org, upload)
		if err != nil {
			return image.Layer{}, err
		}
		n, name, wild := descend(files.Root, in.Source)
		if n == nil {
			return image.Layer{}, failure("the upload has no %.200q", in.Source)
		}
		return f.write(ctx, func(w *writer) (err error) {
			w.chmod, w.keepDirs = chmod, true
			if w.owner, err = findOwner(w.below, user); err != nil {
				return err
			}
			dest, found, err := w.resolve(f.abs(in.Text))
			switch {
			case err != nil:
				return err
			case wild:
				w.spareDirs = true
				if err := w.makeDirs(dest); err != nil {
					return err
				}
				return w.putAll(files, n, dest, "")
			case n.Kind != layer.Dir && (w.isDir(dest, found) || strings.HasSuffix(in.Text, "/") || path.Base(in.Text) == "."):
				dest = path.Join(dest, name)
			}
			return w.copy(files, n, dest)
		})
	})
}

// descend follows no link. It stops at the directory in which a part of the pattern is a wildcard, and no file's very name.
func descend(n *layer.Node, pattern string) (_ *layer.Node, name string, wild bool) {
	for part := range strings.FieldsFuncSeq(path.Clean("/"+pattern), func(r rune) bool { return r == '/' }) {
		if n.Children[part] == nil && strings.ContainsAny(part, `*?[{(\`) {
			return n, name, true
		} else if n, name = n.Children[part], part; n == nil {
			break
		}
	}
	return n, name, false
}
