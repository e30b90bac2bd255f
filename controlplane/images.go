package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/controlplane/image"
	"hutch.dev/hutch/controlplane/store"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/layer"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/internal/secret"
)

// imageCache spares a create the store. An object never changes, and its name is its org's alone.
type imageCache struct {
	mu       sync.Mutex
	byObject map[string]*stored
	bytes    int
}

const imageCacheBytes = 64 << 20

// storedImage returns the image that an org has under a name in the store.
func (p *Plane) storedImage(ctx context.Context, orgID, object string) (*stored, error) {
	c := &p.images
	c.mu.Lock()
	cached := c.byObject[object]
	c.mu.Unlock()
	if cached != nil {
		return cached, nil
	}
	org, err := p.store.Org(ctx, orgID)
	if err != nil {
		return nil, err
	}
	loaded, err := image.Load(ctx, org, object)
	if err != nil {
		return nil, err
	}
	s := newStored(org, loaded, false)
	encoded, _ := json.Marshal(loaded)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bytes += 2 * len(encoded); c.byObject == nil || c.bytes > imageCacheBytes {
		c.byObject, c.bytes = map[string]*stored{}, 2*len(encoded)
	}
	c.byObject[object] = s
	return s, nil
}

// templateImage returns a template as an image. A built-in one is copied from a node the first time that the org needs that,
// so what is built on it stays the same when the node's changes.
func (p *Plane) templateImage(ctx context.Context, who Actor, org *store.Org, ref templateRef) (found *image.Image, err error) {
	if builtin, err := p.isBuiltin(ctx, who.orgID, ref); err != nil {
		return nil, err
	} else if !builtin {
		row, err := p.findTemplate(ctx, p.queries, who.orgID, ref)
		if err != nil {
			return nil, err
		}
		return image.Load(ctx, org, row.Template.Object)
	} else if err := p.provideExtra(ctx, who.orgID, ref); err != nil {
		return nil, err
	}
	// Nodes may differ. The same one is asked each time, or no step would be cached. It meets the org's floor, as the copy is its word.
	place, err := p.fleet.Place(fleet.Need{OrgID: who.orgID, MinTier: p.floorFor(who, ref.name, "").tier, Template: ref.name, Capability: capabilityOf(ref.name), Steady: true})
	if err != nil {
		return nil, err
	}
	digest := place.Status.Templates[ref.name]
	memo := "built in " + digest
	err = org.Alone(ctx, org.Name(memo), func() error {
		if object, err := org.Recall(ctx, memo); err != nil {
			return err
		} else if object != "" {
			if found, err = image.Load(ctx, org, object); !fault.Is(err, fault.StoreDamaged) {
				return err
			}
		}
		if found, err = copyBuiltin(ctx, org, place.Node, digest); err != nil {
			return err
		}
		return org.Remember(ctx, memo, found.Object)
	})
	return found, err
}

func capabilityOf(template string) string {
	if template == dockerTemplate {
		return dockerTemplate
	}
	return ""
}

func copyBuiltin(ctx context.Context, org *store.Org, node *fleet.Node, digest string) (*image.Image, error) {
	var guest guestproto.Image
	var startup guestproto.Startup
	var files image.Layer
	err := image.Pipe(func(to io.Writer) (err error) {
		guest, startup, err = node.Builtin(ctx, digest, to)
		return err
	}, func(from io.Reader) (err error) {
		files, err = image.WriteLayer(ctx, org, func(add image.Adder) error { return layer.Scan(from, layer.AsChanges, add) })
		return err
	})
	if err != nil {
		return nil, err
	}
	copied := image.OfBuiltin(files, guest, startup)
	return copied, copied.Save(ctx, org)
}

// login is a secret for registries, or for a git remote.
type login struct {
	name   string
	policy *secretPolicy
	value  secret.String
}

// logins is openSecrets for registries.
func (p *Plane) logins(ctx context.Context, who Actor, names ...string) ([]login, error) {
	logins, err := p.openSecrets(ctx, who, names...)
	for _, l := range logins {
		if !strings.Contains(l.value.Reveal(), ":") {
			return nil, invalid("the secret %s is not of the form USER:PASSWORD", l.name).Remedy("Store the registry's user name, a colon and the password or token.")
		}
	}
	return logins, err
}

// openSecrets returns the vault's secrets of those names, if who may use them.
func (p *Plane) openSecrets(ctx context.Context, who Actor, names ...string) (logins []login, err error) {
	if len(names) == 0 {
		return nil, nil
	}
	rows, err := p.queries.ListSecrets(ctx, db.ListSecretsParams{OrgID: who.orgID, Project: who.project, Names: names})
	if err != nil {
		return nil, err
	}
	keys, err := p.vault.Org(ctx, who.orgID)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		id, err := choose(who, name, rows)
		if err != nil {
			return nil, err
		}
		l, row := login{name: name}, rows[slices.IndexFunc(rows, func(row db.Secret) bool { return row.ID == id })]
		if l.policy, err = policyOf(row); err != nil {
			return nil, err
		} else if l.value, err = keys.Open(valueLabel(row), row.Sealed); err != nil {
			return nil, err
		}
		logins = append(logins, l)
	}
	return logins, nil
}

// names reports whether the secret's hosts include an image's registry.
func (l login) names(ref image.Reference) bool {
	_, hosts, _ := netpolicy.ParseHosts(l.policy.Hosts)
	for _, address := range ref.Hosts() {
		host, port, err := net.SplitHostPort(address)
		if err != nil {
			host, port = address, "443"
		}
		number, _ := strconv.ParseUint(port, 10, 16)
		target := netpolicy.Target{Name: host, Port: uint16(number)}
		if number != 0 && slices.ContainsFunc(hosts, func(e netpolicy.Entry) bool { return e.Allows(target) }) {
			return true
		}
	}
	return false
}

// loginFor returns the secret that names the registry, else a delivered one, else nil.
// Only a request that names one image gets this far with a delivered one.
func loginFor(ref image.Reference, logins []login) *login {
	if i := slices.IndexFunc(logins, func(l login) bool { return l.names(ref) }); i >= 0 {
		return &logins[i]
	} else if i := slices.IndexFunc(logins, func(l login) bool { return l.policy.Mode == delivered }); i >= 0 {
		return &logins[i]
	}
	return nil
}

// pull is an action of its own, so that each use of a registry, and of a secret there, has a record.
// With insist, it is an error that none of the secrets is for the registry.
func (p *Plane) pull(ctx context.Context, who Actor, ref image.Reference, secrets []string, insist bool, note func(string)) (*image.Image, error) {
	return p.pullWith(ctx, who, image.Pull{Reference: ref, Note: note}, secrets, insist)
}

// pullWith is pull for a caller that may bring a login of its own.
func (p *Plane) pullWith(ctx context.Context, who Actor, want image.Pull, secrets []string, insist bool) (found *image.Image, err error) {
	ref, inputs := want.Reference, details{"image": want.Name(), "secrets": secrets}
	err = p.perform(ctx, who, action{
		name: "image.pull", needs: SandboxCreate, inputs: inputs, also: using(ref.Hosts()[0], secrets...), limits: p.addsToCaches(who),
		act: func(ctx context.Context, results details) error {
			logins, err := p.logins(ctx, who, secrets...)
			if err != nil {
				return err
			}
			if l := loginFor(ref, logins); l != nil {
				want.Login, results["secret"] = l.value, l.name
			} else if insist && len(logins) > 0 {
				return fault.New(fault.SecretForbidden, "the secret %s is not for the registry %s", logins[0].name, ref.Hosts()[0]).
					Because("Its hosts are: %s.", strings.Join(logins[0].policy.Hosts, ", ")).Remedy("Use a secret whose hosts include the registry or, if that has no name, a delivered one.")
			}
			policy, err := p.orgPolicy(ctx, who.orgID, latest)
			if err != nil {
				return err
			}
			p.config.Outbound.SetFleet(p.fleet.Addresses())
			want.Grants = policy.grantsTo(who.project)
			if want.Org, err = p.store.Org(ctx, who.orgID); err != nil {
				return err
			}
			if found, err = p.puller.Pull(ctx, want); err != nil {
				return err
			}
			results["digest"] = found.Digest
			return noteSize(ctx, p.queries, who.orgID, want.Org, found)
		},
	})
	return found, err
}

// noteSize lets an image count as storage while only a snapshot keeps it.
func noteSize(ctx context.Context, q *db.Queries, orgID string, org *store.Org, of *image.Image) error {
	return store.WhenCollected(q.NoteImageSize(ctx, db.NoteImageSizeParams{OrgID: orgID, Scope: org.Scope, Object: of.Object, Size: of.Size()}))
}

func checkSecretNames(field string, names ...string) error {
	err := checkRange("the number of "+field, len(names), 0, limits.LentSecrets)
	for _, name := range names {
		err = cmp.Or(err, checkSecretName(name))
	}
	return err
}
