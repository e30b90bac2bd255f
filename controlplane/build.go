package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"hutch.dev/hutch/controlplane/builder"
	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/image"
	"hutch.dev/hutch/controlplane/store"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/plan"
	"hutch.dev/hutch/internal/pulse"
	"hutch.dev/hutch/internal/tier"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// build is one request for a template. It runs on the replica that took it.
type build struct {
	*Plane
	buildPlan
	who Actor
	req *hutchv1.BuildTemplateRequest
	org *store.Org
	// recipe is nil unless the steps are data. It is then that of the pending build.
	recipe  *Recipe
	pending db.PendingBuild
	// floor rises with those of the templates that it builds on.
	floor floor
	// These are the size of its sandboxes.
	vcpu, memoryMiB, diskMiB int32
	// node is the one that has the layers so far.
	node string
	// secretIDs are those of its secrets, and at says which line it has reached.
	secretIDs []string
	at        string

	row db.TemplateBuild
	log buildLog
	// started is nil unless the build is detached. It is called once the build is stored.
	started func()

	// mu lets one event go at a time.
	mu   sync.Mutex
	send func(*hutchv1.BuildEvent) error
	// midLine means that a step's output has not ended its last line.
	midLine atomic.Bool
}

// keepAlive is how long a build is silent at most, so that nothing between takes its call for dead.
const keepAlive = 15 * time.Second

// BuildTemplate makes a template, and passes its events to send, which must not keep an event's data.
func (p *Plane) BuildTemplate(ctx context.Context, who Actor, req *hutchv1.BuildTemplateRequest, send func(*hutchv1.BuildEvent) error) error {
	return (&build{Plane: p, who: who, req: req, send: send}).carry(ctx)
}

func (b *build) carry(ctx context.Context) error {
	who, req := b.who, b.req
	plan, invalidPlan := planBuild(req)
	b.buildPlan, b.floor = plan, b.floorFor(who, plan.ref.name, req.MinTier)
	if b.recipe != nil {
		invalidPlan = cmp.Or(invalidPlan, b.recipe.check())
	}
	if !who.Can(SandboxCreate) {
		invalidPlan = fault.New(fault.PermissionDenied, "a build starts sandboxes, so it also needs the permission %s", SandboxCreate)
	}
	return b.perform(ctx, who, action{
		name: "template.build", needs: TemplatesWrite, invalid: invalidPlan,
		inputs: details{
			"template": plan.ref.name, "tags": plan.tags, "source": plan.source, "build_args": names(req.BuildArgs),
			"secrets": plan.secrets, "network": rulesDetails(plan.asked), "min_tier": b.floor.tier,
		},
		also: widening(req.Network), prepare: b.admit, limits: b.checkPlan, transact: b.insert, resolve: b.describeRecipe,
		act: func(ctx context.Context, results details) error {
			built, err := b.attend(ctx)
			if results["build"] = b.row.ID; err != nil {
				return err
			}
			results["digest"] = built.Digest
			return b.emit(&hutchv1.BuildEvent{Event: &hutchv1.BuildEvent_Done{Done: built}})
		},
	})
}

// checkPlan gives the build a size and a time that fit, or refuses those that it has asked for.
func (b *build) checkPlan(ctx context.Context) error {
	bs, err := b.boundsOf(ctx, b.who)
	if err != nil {
		return err
	}
	seconds := valueOr(b.req.TimeoutSeconds, bs.fit(limits.DefaultBuildSeconds, 1, plan.SandboxSeconds))
	b.timeout = time.Duration(seconds) * time.Second
	b.vcpu, b.memoryMiB, b.diskMiB = bs.sizeFor(b.req.Vcpu, b.req.MemoryMib, b.req.DiskMib, limits.DefaultBuildMemoryMiB, limits.DefaultBuildDiskMiB)
	return cmp.Or(bs.checkEgress(b.asked, nil), bs.checkSize(b.vcpu, b.memoryMiB, b.diskMiB), bs.checkTimeout(seconds), b.addsToCaches(b.who)(ctx))
}

// admit checks the rules and the secrets at once, and even if every step turns out to be cached.
func (b *build) admit(ctx context.Context) error {
	policy, err := b.orgPolicy(ctx, b.who.orgID, latest)
	if err == nil && b.asked != nil {
		err = policy.ceilings(b.who.project).Admit(b.asked, nil)
	}
	if err == nil && b.recipe != nil {
		err = b.openRules(ctx, policy)
	}
	if err == nil {
		err = b.admitLogins(ctx)
	}
	if err != nil || len(b.secrets) == 0 {
		return err
	}
	rows, err := b.queries.ListSecrets(ctx, db.ListSecretsParams{OrgID: b.who.orgID, Project: b.who.project, Names: b.secrets})
	if err != nil {
		return err
	}
	for _, name := range b.secrets {
		id, err := choose(b.who, name, rows)
		if err != nil {
			return err
		}
		if policy, err := policyOf(rows[slices.IndexFunc(rows, func(row db.Secret) bool { return row.ID == id })]); err != nil {
			return err
		} else if policy.Mode != brokered {
			return fault.New(fault.SecretForbidden, "the secret %s is delivered, and a build can use only brokered ones", name).
				Because("A step could write its value into the template.").Remedy("Store it with the hosts that it is for.")
		}
		b.secretIDs = append(b.secretIDs, id)
	}
	return nil
}

func (b *build) admitLogins(ctx context.Context) error {
	logins, err := b.logins(ctx, b.who, b.req.RegistrySecrets...)
	for _, l := range logins {
		if l.policy.Mode == delivered && b.dockerfile != nil {
			return fault.New(fault.SecretForbidden, "the secret %s is delivered, so it names no registry", l.name).
				Because("It would go to every registry that the Dockerfile, or an ONBUILD of its base, names.").
				Remedy("Store it with its registry as its host. Or make a template of that one image, and build FROM the template.")
		}
	}
	return err
}

func (b *build) emit(event *hutchv1.BuildEvent) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if output := event.GetOutput(); event.Event != nil {
		b.midLine.Store(len(output) > 0 && output[len(output)-1] != '\n')
	}
	b.log.add(event)
	return b.send(event)
}

// Begin implements builder.Host. If the caller has gone, the build's context says so.
func (b *build) Begin(line int, instruction string, cached bool) {
	b.at = fmt.Sprintf(" at line %d", line)
	_ = b.emit(&hutchv1.BuildEvent{Event: &hutchv1.BuildEvent_Step{Step: &hutchv1.BuildStep{Line: int32(line), Instruction: clip(instruction), Cached: cached}}})
}

// Note implements builder.Host.
func (b *build) Note(text string) {
	if b.midLine.Load() {
		text = "\n" + text
	}
	_ = b.emit(&hutchv1.BuildEvent{Event: &hutchv1.BuildEvent_Output{Output: []byte(text + "\n")}})
}

func (b *build) run(ctx context.Context) (*hutchv1.Template, error) {
	defer pulse.Every(keepAlive, func() { _ = b.emit(&hutchv1.BuildEvent{}) })()
	done, err := b.builds.Take(ctx, b.who.orgID)
	if err != nil {
		return nil, err
	}
	defer done()
	if b.org, err = b.store.Org(ctx, b.who.orgID); err != nil {
		return nil, err
	}
	built, err := b.make(ctx)
	if err != nil {
		return nil, err
	}
	built, b.at = built.Clone(), ""
	if err := b.setStartup(built); err != nil {
		return nil, err
	} else if err := b.admitStartup(ctx, built.Startup()); err != nil {
		return nil, b.blameStart(err)
	}
	if err := built.Save(ctx, b.org); err != nil {
		return nil, err
	}
	version := templateRef{name: b.ref.name, digest: built.Digest}
	if _, err := b.findTemplate(ctx, b.queries, b.who.orgID, version); fault.Is(err, fault.TemplateNotFound) {
		if err := b.try(ctx, built); err != nil {
			return nil, b.blameStart(err)
		}
	}
	var published *hutchv1.Template
	err = b.perform(ctx, b.who, action{
		name: "template.publish", needs: TemplatesWrite, inputs: details{"template": version.String(), "tags": b.tags},
		transact: func(ctx context.Context, q *db.Queries) (err error) {
			if err = q.LockTemplates(ctx, b.who.orgID); err == nil {
				err = b.claimPublishing(ctx, q, built.Digest)
			}
			if err == nil {
				err = q.InsertTemplate(ctx, db.InsertTemplateParams{
					ID: b.row.ID, OrgID: b.who.orgID, Name: version.name, Digest: built.Digest, Scope: b.org.Scope, Object: built.Object, Size: built.Size(),
					Shape: b.pending.Shape,
				})
			}
			if err == nil {
				err = noteSize(ctx, q, b.who.orgID, b.org, built)
			}
			if err == nil {
				published, err = b.setTags(ctx, q, b.who.orgID, version, b.row.ID, b.tags...)
			}
			return store.WhenCollected(err)
		},
	})
	return published, err
}

func (b *build) make(ctx context.Context) (*image.Image, error) {
	if b.recipe != nil {
		return b.follow(ctx)
	} else if b.req.Template != "" {
		return b.parent(ctx, b.parentRef)
	} else if b.req.Image != "" {
		return b.pull(ctx, b.who, b.imageRef, b.req.RegistrySecrets, true, b.Note)
	}
	var upload *image.Layer
	if id := cmp.Or(b.req.Archive, b.req.Context); id != "" {
		found, err := image.FindUpload(ctx, b.org, id)
		if err != nil {
			return nil, err
		}
		upload = &found
		defer pulse.Every(store.Grace/4, func() { _, _ = b.org.Has(ctx, found.Object(b.org)) })()
	}
	if b.req.Archive != "" {
		return image.Import(ctx, b.org, *upload)
	}
	return (&builder.Build{
		Org: b.org, Host: b, Dockerfile: b.dockerfile, Context: upload, Args: maps.Clone(b.req.BuildArgs), Secrets: b.secrets, NoCache: b.req.NoCache,
	}).Run(ctx)
}

func (b *build) parent(ctx context.Context, ref templateRef) (*image.Image, error) {
	found, err := b.templateImage(ctx, b.who, b.org, ref)
	if own := b.floorFor(b.who, ref.name, ""); err == nil && tier.Compare(own.tier, b.floor.tier) > 0 {
		b.floor = own
	}
	return found, err
}

// Base implements builder.Host. A template goes before an image of the same name, unless it is the one being built.
func (b *build) Base(ctx context.Context, name string) (*image.Image, error) {
	ref, notTemplate := parseTemplate(name)
	itself := ref.name == b.ref.name && ref.digest == "" && slices.Contains(b.tags, cmp.Or(ref.tag, defaultTag))
	isImage := false
	if name == fromPython {
		ref = templateRef{name: pythonTemplate, ours: true}
	} else if ref.name == pythonTemplate {
		var err error
		if isImage, err = b.isBuiltin(ctx, b.who.orgID, ref); err != nil {
			return nil, err
		} else if isImage {
			b.Note(fmt.Sprintf("Using the image %s. For the template that has kernels, write FROM %s.", name, fromPython))
		}
	}
	if notTemplate == nil && !itself && !isImage {
		found, err := b.parent(ctx, ref)
		if err == nil {
			b.Note(fmt.Sprintf("Using the template %s.", ref))
		}
		if ref.builtin() || !fault.Is(err, fault.TemplateNotFound) {
			return found, err
		}
	}
	remote, err := image.ParseReference(name)
	if err != nil {
		return nil, err
	}
	found, err := b.pull(ctx, b.who, remote, b.req.RegistrySecrets, false, b.Note)
	if e, ok := errors.AsType[*fault.Error](err); ok && notTemplate == nil && itself {
		return nil, new(*e).Because("%s It was taken for an image, as it is the name that is being built. For the template, name another tag or a digest.", e.Cause)
	} else if ok && notTemplate == nil {
		return nil, new(*e).Because("%s The org has no template of that name either.", e.Cause)
	}
	return found, err
}

// Conditions implements builder.Host. What ran in a weaker sandbox, or with other secrets, is not used again.
func (b *build) Conditions() string { return b.floor.tier + " " + strings.Join(b.secretIDs, " ") }

func (b *build) setStartup(built *image.Image) error {
	req, startup := b.req, built.Startup()
	if req.Start != nil || req.StartEntrypoint {
		if startup = (guestproto.Startup{Command: commandOf(req.Start)}); req.StartEntrypoint {
			if startup.Command.Argv = built.Command(); len(startup.Command.Argv) == 0 {
				return invalid("start_entrypoint is set, and the image has neither ENTRYPOINT nor CMD")
			}
		}
	}
	if req.Ready != nil || req.ReadyPort != 0 {
		startup.Ready, startup.ReadyPort = commandOf(req.Ready), req.ReadyPort
	}
	startup.ReadySeconds = valueOr(req.ReadyTimeoutSeconds, startup.ReadySeconds)
	built.SetStartup(startup)
	return nil
}

// admitStartup keeps the commands that each sandbox will run from being a way round a rule on commands.
func (b *build) admitStartup(ctx context.Context, startup guestproto.Startup) error {
	for _, c := range []guestproto.Command{startup.Command, startup.Ready} {
		if c.IsZero() {
			continue
		}
		inputs := details{"command": b.textOf(c), "starts_template": b.ref.name}
		if err := b.perform(ctx, b.worker(), action{name: "process.exec", needs: ProcessExec, inputs: inputs}); err != nil {
			return err
		}
	}
	return nil
}

func commandOf(c *hutchv1.TemplateCommand) guestproto.Command {
	return guestproto.Command{Shell: c.GetShell(), Argv: c.GetArgv()}
}
