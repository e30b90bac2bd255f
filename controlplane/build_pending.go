package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/image"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/plan"
	"hutch.dev/hutch/internal/secret"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// A pending build has its id, its name and its tags, and takes uploads until StartRecipe gives it its steps.

const shapeVersion = 1

// Shape is the size that a template's sandboxes have unless they ask for another. What is zero is not given.
type Shape struct {
	Version   int   `json:"version"`
	VCPU      int32 `json:"vcpu,omitempty"`
	MemoryMiB int32 `json:"memory_mib,omitempty"`
	DiskMiB   int32 `json:"disk_mib,omitempty"`
	// These are the most that its maker means them to ask for.
	MaxVCPU      int32 `json:"max_vcpu,omitempty"`
	MaxMemoryMiB int32 `json:"max_memory_mib,omitempty"`
}

func shapeOf(column []byte) (s Shape) {
	if json.Unmarshal(column, &s) != nil || s.Version != shapeVersion {
		return Shape{}
	}
	return s
}

// fitShape lowers a shape to what the bounds allow, as they do any default.
func (bs bounds) fitShape(s Shape) Shape {
	s.VCPU, s.MemoryMiB = bs.fit(s.VCPU, 1, plan.SandboxVCPU), bs.fit(s.MemoryMiB, limits.MinMemoryMiB, plan.SandboxMemoryMiB, plan.MemoryMiB)
	s.DiskMiB = bs.fit(s.DiskMiB, limits.MinDiskMiB, plan.SandboxDiskMiB)
	return s
}

// BuildOrder asks for a pending build.
type BuildOrder struct {
	Name string
	// Tags has one at least.
	Tags []string
	// Usual fills in Asked, as far as the org's limits allow.
	Asked, Usual Shape
}

func requestFor(name string, tags []string) *hutchv1.BuildTemplateRequest {
	return &hutchv1.BuildTemplateRequest{Name: name + ":" + tags[0], Tags: tags[1:]}
}

// PrepareBuild returns the id of a new pending build.
func (p *Plane) PrepareBuild(ctx context.Context, who Actor, order BuildOrder) (string, error) {
	var named buildPlan
	id, s, usual := ids.New(), order.Asked, who.bounds().fitShape(order.Usual)
	s.Version, s.VCPU, s.MemoryMiB = shapeVersion, cmp.Or(s.VCPU, usual.VCPU), cmp.Or(s.MemoryMiB, usual.MemoryMiB)
	s.DiskMiB = cmp.Or(s.DiskMiB, usual.DiskMiB)
	invalidOrder := cmp.Or(checkRange("the number of tags", len(order.Tags), 1, maxTags), checkSize(s.VCPU, s.MemoryMiB, cmp.Or(s.DiskMiB, limits.MinDiskMiB)),
		checkRange("the most vcpu", cmp.Or(s.MaxVCPU, s.VCPU), s.VCPU, limits.MaxVCPU),
		checkRange("the most memory_mib", cmp.Or(s.MaxMemoryMiB, s.MemoryMiB), s.MemoryMiB, limits.MaxMemoryMiB))
	if invalidOrder == nil {
		invalidOrder = named.readName(requestFor(order.Name, order.Tags))
	}
	return id, p.perform(ctx, who, action{
		name: "template.prepare_build", needs: TemplatesWrite, invalid: invalidOrder,
		inputs: details{"template": named.ref.name, "tags": named.tags, "build": id, "vcpu": s.VCPU, "memory_mib": s.MemoryMiB},
		limits: func(ctx context.Context) error {
			bs, err := p.boundsOf(ctx, who)
			if err != nil {
				return err
			} else if same, err := p.taggedSnapshots(ctx, who, SnapshotFilter{Name: named.ref.name}, firstOnly); err != nil || len(same) > 0 {
				return cmp.Or(err, nameTaken("snapshot", named.ref.name))
			}
			return bs.checkSize(s.VCPU, s.MemoryMiB, s.DiskMiB)
		},
		intend: func(ctx context.Context, q *db.Queries) error {
			shape, _ := json.Marshal(s)
			return q.InsertPendingBuild(ctx, db.InsertPendingBuildParams{
				ID: id, OrgID: who.orgID, Project: who.project, Name: named.ref.name, Tags: named.tags, Shape: shape, Kept: limits.PendingBuilds - 1,
			})
		},
	})
}

// DropPendingBuild ends one whose steps were refused. It is no error if there is none.
func (p *Plane) DropPendingBuild(ctx context.Context, who Actor, template, id string) error {
	return p.perform(ctx, who, action{
		name: "template.prepare_build", needs: TemplatesWrite, inputs: details{"template": clip(template), "build": id, "dropped": true},
		invalid: cmp.Or(checkText("template", template, limits.Name), checkText("the build's id", id, limits.Name)),
		intend: func(ctx context.Context, q *db.Queries) error {
			_, err := q.TakePendingBuild(ctx, db.TakePendingBuildParams{OrgID: who.orgID, Project: who.project, ID: id})
			return whenAbsent(err, nil)
		},
	})
}

func notPending(format string, args ...any) error {
	return fault.New(fault.TemplateNotFound, format, args...).
		Because("A build waits %d hours for its steps, and is started once.", limits.PendingBuildSeconds/3600).Remedy("Begin another.")
}

func (p *Plane) checkPending(ctx context.Context, who Actor, template string) error {
	pending, err := p.queries.ListPendingBuilds(ctx, db.ListPendingBuildsParams{OrgID: who.orgID, Project: who.project, Names: []string{template}})
	if err == nil && len(pending) == 0 {
		return notPending("no build of the template %q waits for files", template)
	}
	return err
}

// uploadAudience has the format's version.
const uploadAudience = "hutch-upload-1"

var filesHash = regexp.MustCompile(`^[0-9a-f]{64}$`)

func checkFilesHash(hash string) error {
	if !filesHash.MatchString(hash) {
		return invalid("%.80q is not a hash of files", hash).Remedy("Give a SHA-256, in lower-case hexadecimal digits.")
	}
	return nil
}

// filesMemo is the project's own, as a hash is only what an uploader says of its files.
func filesMemo(who Actor, hash string) string { return "files " + who.project + " " + hash }

// UploadOffer is what a client needs to give a build some files.
type UploadOffer struct {
	// Present means that the project has them already.
	Present bool
	URL     secret.String
}

// OfferUpload returns a URL that ends in a token for UploadOffered. Path is the door's, under the installation's URL.
func (p *Plane) OfferUpload(ctx context.Context, who Actor, template, hash, path string) (offer UploadOffer, err error) {
	ref, invalidRef := parseTemplate(template)
	err = p.perform(ctx, who, action{
		name: "template.prepare_build", needs: TemplatesWrite, inputs: details{"template": ref.name, "files": hash}, invalid: cmp.Or(invalidRef, checkFilesHash(hash)),
		prepare: func(ctx context.Context) error { return p.checkPending(ctx, who, ref.name) },
		act: func(ctx context.Context, _ details) error {
			org, err := p.store.Org(ctx, who.orgID)
			if err != nil {
				return err
			}
			object, err := org.Recall(ctx, filesMemo(who, hash))
			if err != nil {
				return err
			}
			h, until := p.holderOf(who), jwt.NewNumericDate(time.Now().Add(limits.UploadURLSeconds*time.Second))
			token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, passClaims{
				RegisteredClaims: jwt.RegisteredClaims{ID: hash, Subject: who.project + "/" + ref.name, Audience: []string{uploadAudience}, ExpiresAt: until},
				Org:              who.orgID, Credential: h.Credential, Secret: h.Secret,
			}).SignedString(p.passKey())
			offer = UploadOffer{object != "", secret.New(strings.TrimSuffix(p.config.PublicURL, "/") + path + token)}
			return err
		},
	})
	return offer, err
}

// Uploader is whoever shows the token of an offer. It is no Actor, as it can do nothing else.
type Uploader struct {
	who            Actor
	template, hash string
}

// UploaderOf checks the token of an offer, which ends with its maker's credential.
func (p *Plane) UploaderOf(ctx context.Context, token secret.String) (Uploader, error) {
	who, claims, err := p.makerOf(ctx, token, jwt.WithAudience(uploadAudience), jwt.WithExpirationRequired())
	template, same := strings.CutPrefix(claims.Subject, who.project+"/")
	if err != nil || !same {
		return Uploader{}, cmp.Or(err, unauthenticated())
	}
	return Uploader{who.AsAgent(), template, claims.ID}, nil
}

// UploadOffered stores an archive under the offer's hash, while a build of its template is pending.
func (p *Plane) UploadOffered(ctx context.Context, u Uploader, archive io.Reader) error {
	a := action{inputs: details{"template": u.template, "files": u.hash}, prepare: func(ctx context.Context) error { return p.checkPending(ctx, u.who, u.template) }}
	_, err := p.putUpload(ctx, u.who, a, archive, filesMemo(u.who, u.hash))
	return err
}

// uploaded returns what UploadOffered has stored.
func (b *build) uploaded(ctx context.Context, hash string) (image.Layer, error) {
	object, err := b.org.Recall(ctx, filesMemo(b.who, hash))
	if err != nil {
		return image.Layer{}, err
	} else if object == "" {
		return image.Layer{}, fault.New(fault.BuildFailed, "its files have not been uploaded").Because("The project has none with the hash %s.", hash)
	}
	return image.LoadLayer(ctx, b.org, object)
}
