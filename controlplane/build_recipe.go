package controlplane

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"hutch.dev/hutch/controlplane/builder"
	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/image"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/internal/secret"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// Instruction is one step of a Recipe.
type Instruction = builder.Instruction

// The kinds of Instruction.
const (
	StepRun     = builder.KindRun
	StepCopy    = builder.KindCopy
	StepEnv     = builder.KindEnv
	StepWorkDir = builder.KindWorkDir
	StepUser    = builder.KindUser
)

// The field of a failed recipe's error says where it failed. StepField is followed by the step's number, from 1.
const (
	FromField  = builder.FromField
	StepField  = builder.StepField
	StartField = "start"
)

// Recipe is a build whose steps are data, in place of a Dockerfile.
type Recipe struct {
	// It starts from one of Image and Template. Builtin means Hutch's template, even if the org has its own of that name.
	Image, Template string
	Builtin         bool
	// Login is USER:PASSWORD for the image's registry. It is kept nowhere.
	Login   secret.String
	Steps   []Instruction
	NoCache bool
	// Start and Ready are shell text. Where they and ReadyPort are not given, those of the template hold.
	Start, Ready string
	ReadyPort    int32
}

// shapeLabel makes the same files at another size another version.
const shapeLabel = "dev.hutch.shape.v1"

func (r *Recipe) check() error {
	err := checkRange("the number of steps", len(r.Steps), 0, limits.Instructions)
	for _, in := range r.Steps {
		err = cmp.Or(err, checkText("a step", strings.Join(slices.Concat(in.Env, []string{in.Text, in.User, in.Source, in.Mode}), ""), limits.Dockerfile))
		if in.Kind == StepCopy {
			err = cmp.Or(err, checkFilesHash(in.Files))
		}
	}
	return err
}

// StartRecipe is StartBuild for a pending build.
func (p *Plane) StartRecipe(ctx context.Context, who Actor, template, id string, r Recipe) (*hutchv1.TemplateBuild, error) {
	var pending db.PendingBuild
	err := p.perform(ctx, who, action{
		name: "template.get", needs: TemplatesWrite, polls: true, invalid: checkText("the build's id", id, limits.Name),
		act: func(ctx context.Context, _ details) (err error) {
			pending, err = p.queries.GetPendingBuild(ctx, db.GetPendingBuildParams{OrgID: who.orgID, Project: who.project, ID: id})
			if err = whenAbsent(err, nil); err == nil && (pending.ID == "" || pending.Name != template) {
				return notPending("the template %.100q has no such build that waits to be started", template)
			}
			return err
		},
	})
	if err != nil {
		return nil, err
	}
	req, shape := requestFor(pending.Name, pending.Tags), shapeOf(pending.Shape)
	req.Image, req.Template, req.NoCache, req.ReadyPort, req.Vcpu = r.Image, r.Template, r.NoCache, r.ReadyPort, &shape.VCPU
	if shape.MemoryMiB > limits.DefaultBuildMemoryMiB {
		req.MemoryMib = &shape.MemoryMiB
	}
	if r.Start != "" {
		req.Start = &hutchv1.TemplateCommand{Shell: r.Start}
	}
	if r.Ready != "" {
		req.Ready = &hutchv1.TemplateCommand{Shell: r.Ready}
	}
	if r.Ready != "" || r.ReadyPort != 0 {
		req.ReadyTimeoutSeconds = new(int32(limits.RecipeReadySeconds))
	}
	return p.detach(ctx, &build{Plane: p, who: who, req: req, recipe: &r, pending: pending})
}

// openRules gives a recipe's steps the internet as far as the org's rules allow, on top of the package registries.
func (b *build) openRules(ctx context.Context, org *orgPolicy) error {
	o, err := b.overDefault(ctx, b.who, org, &sandboxFacts{template: b.ref.name}, nil, netpolicy.Rules{Allow: netpolicy.PackagePresets})
	if err == nil {
		b.rules, err = netpolicy.Compile(netpolicy.Sandbox, o.rules)
	}
	return err
}

func (b *build) describeRecipe(a *action) {
	if b.recipe != nil {
		a.inputs["network"], a.inputs["steps"] = rulesDetails(b.rules), len(b.recipe.Steps)
	}
}

// follow is make for a recipe.
func (b *build) follow(ctx context.Context) (base *image.Image, err error) {
	r := b.recipe
	if b.Begin(0, "FROM "+cmp.Or(r.Image, r.Template), false); r.Image != "" {
		base, err = b.pullWith(ctx, b.who, image.Pull{Reference: b.imageRef, Login: r.Login, Note: b.Note}, nil, true)
	} else {
		b.parentRef.ours = r.Builtin
		base, err = b.parent(ctx, b.parentRef)
	}
	if err != nil {
		return nil, builder.Blame(err, FromField, "")
	}
	built, preamble, err := (&builder.Build{Org: b.org, Host: b, NoCache: r.NoCache}).Follow(ctx, builder.Recipe{
		Base: base, Foreign: r.Image != "", Instructions: r.Steps, Upload: b.uploaded,
	})
	if err != nil {
		return nil, err
	}
	for _, c := range []*hutchv1.TemplateCommand{b.req.Start, b.req.Ready} {
		if c != nil {
			c.Shell = preamble + c.Shell
		}
	}
	built.SetLabel(shapeLabel, string(b.pending.Shape))
	return built, nil
}

// textOf returns a start command or its check as a policy and a record have it.
func (b *build) textOf(c guestproto.Command) string {
	if b.recipe != nil {
		c.Shell = builder.WithoutPreamble(c.Shell)
	}
	return c.Shell + strings.Join(c.Argv, " ")
}

// blameStart marks an error of a recipe's start command or its check.
func (b *build) blameStart(err error) error {
	if b.recipe == nil {
		return err
	}
	return builder.Blame(err, StartField, "")
}
