package controlplane

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/controlplane/image"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netpolicy"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// origin is what a sandbox is asked to start from: a template, an image in a registry, or a snapshot.
type origin struct {
	// requests are the digests by which an earlier try of a request with an idempotency key is known.
	requests [][]byte

	template templateRef
	image    image.Reference
	secrets  []string
	// stored is known once it has been looked up, and stays nil for a built-in template.
	stored *stored
	// snapshot is known likewise, and of is its sandbox.
	snapshot *db.Snapshot
	of       db.Sandbox
	// build is nil unless the sandbox is a build's.
	build *buildSandbox
	// extras are nil unless another protocol asks.
	extras *Extras
}

// buildSandbox is what a build decides, in place of a request.
type buildSandbox struct {
	floor floor
	// node is preferred.
	node  string
	rules *netpolicy.Layer
}

func parseOrigin(req *hutchv1.CreateSandboxRequest) (o origin, err error) {
	switch {
	case req.Image != "" && req.Template != "":
		return o, invalid("a sandbox starts from a template or from an image, not both")
	case req.Image == "" && req.RegistrySecret != "":
		return o, invalid("registry_secret is for an image, and the request names none")
	case req.Image == "" && req.Template == "" && req.Snapshot != "":
		return o, nil
	case req.Image == "":
		text := cmp.Or(req.Template, DefaultTemplate)
		if err := checkText("template", text, limits.ImageRef); err != nil {
			return o, err
		}
		o.template, err = parseKnown(text)
		return o, err
	case req.RegistrySecret != "":
		o.secrets = []string{req.RegistrySecret}
	}
	o.image, err = image.ParseReference(req.Image)
	return o, cmp.Or(err, checkSecretNames("registry secrets", o.secrets...))
}

func (o *origin) imageName() string {
	if o.image.Reference == nil {
		return ""
	}
	return strings.TrimSpace(o.image.String())
}

// findEarlier gives a repeated request the image of its first try, whatever its name stands for by now.
func (c *creation) findEarlier(ctx context.Context) error {
	if c.params.IdempotencyKey == nil || c.origin.stored != nil {
		return nil
	}
	row, err := c.queries.GetSandboxByIdempotencyKey(ctx, db.GetSandboxByIdempotencyKeyParams{
		OrgID: c.params.OrgID, Project: c.params.Project, IdempotencyKey: c.params.IdempotencyKey,
	})
	if errors.Is(err, pgx.ErrNoRows) || err == nil && (row.TemplateObject == "" || row.EndedAt != nil) {
		return nil
	} else if err == nil {
		c.origin.stored, err = c.storedImage(ctx, row.OrgID, row.TemplateObject)
	}
	return err
}

// pullImage comes before the create's own action, as it may take minutes.
func (c *creation) pullImage(ctx context.Context, who Actor) error {
	ctx, overRate := afterPrepay(ctx)
	if overRate != nil {
		return overRate
	}
	if err := c.findEarlier(ctx); err != nil || c.origin.stored != nil {
		return err
	}
	// No node for it would be as true afterwards.
	if _, err := c.fleet.Place(c.need()); err != nil {
		return c.floor.explain(err)
	}
	pulled, err := c.pull(ctx, who, c.origin.image, c.origin.secrets, true, nil)
	if err == nil {
		c.origin.stored, err = c.storedImage(ctx, who.orgID, pulled.Object)
	}
	return err
}

// findOwnTemplate looks up a template that is not built in.
func (c *creation) findOwnTemplate(ctx context.Context) error {
	if c.origin.stored != nil {
		return nil
	} else if builtin, err := c.isBuiltin(ctx, c.params.OrgID, c.origin.template); builtin || err != nil {
		return err
	} else if err := c.findEarlier(ctx); err != nil || c.origin.stored != nil {
		return err
	}
	row, err := c.findTemplate(ctx, c.queries, c.params.OrgID, c.origin.template)
	if err == nil {
		c.origin.stored, err = c.storedImage(ctx, c.params.OrgID, row.Template.Object)
	}
	return err
}

func (c *creation) need() fleet.Need {
	need := fleet.Need{OrgID: c.params.OrgID, MinTier: c.floor.tier, Labels: c.nodeLabels, VCPU: c.params.Vcpu, MemoryMiB: c.params.MemoryMib, DiskMiB: c.params.DiskMib}
	if s := c.origin.stored; s != nil {
		need.Image, need.ImageDigest = s.message, s.Digest
	}
	if need.Saves = c.params.Starting; c.origin.snapshot != nil {
		own := needOf(c.origin.of)
		need.Runtime, need.Digest = own.Runtime, own.Digest
		return need
	} else if c.vmOnly {
		need.Runtime = vmRuntime
	}
	if c.origin.build != nil {
		need.Prefer = c.origin.build.node
	}
	if s := c.origin.stored; s == nil {
		need.Template, need.Capability = c.params.Template, capabilityOf(c.params.Template)
	} else if s.NeedsDocker() {
		need.Capability = dockerTemplate
	}
	return need
}

// EntrypointID is the process that run_entrypoint starts.
const EntrypointID = "entrypoint"

// entrypoint returns what run_entrypoint runs.
func (o *origin) entrypoint() ([]string, error) {
	if o.stored == nil || len(o.stored.Command()) == 0 {
		return nil, invalid("run_entrypoint is set, and the image has neither ENTRYPOINT nor CMD")
	}
	return o.stored.Command(), checkCommand(&hutchv1.Command{Argv: o.stored.Command()})
}
