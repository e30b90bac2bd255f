package controlplane

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/joining"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/pki"
)

// Join answers a node that has a token or, at its later starts, a certificate. The request is its only credential.
// One that proves neither leaves no record, and is counted against its address, which holds up no node there.
func (p *Plane) Join(ctx context.Context, request []byte) (joining.Answer, error) {
	stranger := true
	answer, err := p.join(ctx, request, func(id string) error {
		stranger = false
		return p.countAttempt(ctx, tally{"joins of one node", id, limits.JoinsByNode})
	})
	if stranger {
		err = cmp.Or(p.countAttempt(ctx, p.byAddress(ctx, "joins", limits.JoinsByAddress)), err)
	}
	return answer, err
}

// join calls known once the request has proved a token or an identity.
func (p *Plane) join(ctx context.Context, request []byte, known func(id string) error) (joining.Answer, error) {
	s, err := joining.Open(request)
	if authority := p.config.Keys.Authority.Authority(); err != nil {
		return joining.Answer{}, invalid("the request to join can't be read: %v", err)
	} else if !bytes.Equal(s.Authority, authority[:]) {
		return joining.Answer{}, fault.New(fault.JoinRefused, "the node's token, or its identity, is of another installation").
			Because("It names another certificate authority.").Remedy("Check the URL after --join.")
	}
	ctx, cancel := detached(ctx)
	defer cancel()
	if s.Token == nil {
		return joining.Answer{}, p.moveNode(ctx, s, known)
	}
	token, err := p.queries.FindJoinToken(ctx, p.config.Keys.Digests(joinTokenPurpose, s.Token))
	if err != nil {
		return joining.Answer{}, whenAbsent(err, tokenRefused("is unknown", "This installation has not made it, or it expired long ago."))
	} else if err := known("token " + token.ID); err != nil {
		return joining.Answer{}, err
	}
	return p.enrol(ctx, s, token)
}

func tokenRefused(what, cause string) error {
	return fault.New(fault.JoinRefused, "the join token %s", what).Because("%s", cause)
}

// byNode performs what a node has asked for, in the operator's trail.
func (p *Plane) byNode(ctx context.Context, name string, inputs details, change func(context.Context, *db.Queries) error) error {
	if from := clientOf(ctx).address; from.IsValid() {
		inputs["from"] = from.String()
	}
	return p.perform(ctx, system(p.starterOrg, DefaultProject), action{name: name, needs: SandboxManage, ofOrg: true, inputs: inputs, transact: change})
}

func (p *Plane) enrol(ctx context.Context, s joining.Statement, token db.JoinToken) (answer joining.Answer, _ error) {
	claims := pki.Claims{Enrolment: token.ID, Generation: 1, MaxTier: token.MaxTier, Address: token.Address}
	var badName, badAddress error
	if claims.Name, badName = optional("", cmp.Or(s.Name, token.UsedBy, token.Name, s.Suggested, "-"), joining.ParseName); badName == nil && claims.Name != cmp.Or(token.Name, claims.Name) {
		badName = fault.New(fault.JoinRefused, "the join token is for node %s, not %s", token.Name, claims.Name).Because("It fixes the name.")
	}
	if claims.Address == "" {
		claims.Address, badAddress = advertised(ctx, s.Address)
	}
	expires := time.Now().Add(p.config.certificateLifetime()).Truncate(time.Second)
	inputs := details{"token": token.ID, "name": claims.Name, "address": claims.Address, "max_tier": claims.MaxTier, "replace": token.Replaces}
	err := p.byNode(ctx, "node.join", inputs, func(ctx context.Context, q *db.Queries) error {
		locked, err := q.LockJoinToken(ctx, token.ID)
		if err == nil {
			err = cmp.Or(mayUse(ctx, q, locked, s, claims.Name), badName, badAddress)
		}
		if err != nil {
			return err
		}
		_, err = q.EnrolNode(ctx, db.EnrolNodeParams{
			Name: claims.Name, Address: claims.Address, Labels: token.Labels, OrgID: token.OrgID, MaxTier: token.MaxTier, Enrolment: token.ID,
			ExpiresAt: expires, AddressFixed: token.Address != "", Replaces: token.Replaces || locked.JoinToken.UsedAt != nil,
		})
		if err != nil {
			return whenAbsent(explainEnrolment(err), fault.New(fault.NameTaken, "there is a node %s already", claims.Name).
				Because("A node's sandboxes go with its name, so only a token that was made for that can take it.").
				Remedy("Give another --name, remove that node, or use a token from `hutch admin join-token --name %s --replace`.", claims.Name))
		} else if answer.Certificates, err = p.config.Keys.Authority.Certify(s.Key, claims, expires); err != nil {
			return err
		}
		return q.UseJoinToken(ctx, db.UseJoinTokenParams{ID: token.ID, UsedBy: claims.Name, UsedKey: s.Key})
	})
	if err != nil {
		return joining.Answer{}, err
	}
	return answer, nil
}

// mayUse lets the node that has used a token ask again, for as long as no replica has reached it: the answer may have been lost.
func mayUse(ctx context.Context, q *db.Queries, locked db.LockJoinTokenRow, s joining.Statement, name string) error {
	switch token := locked.JoinToken; {
	case token.UsedAt != nil:
		node, err := q.LockEnrolment(ctx, token.UsedBy)
		if err == nil && (!bytes.Equal(token.UsedKey, s.Key) || name != token.UsedBy || node.Enrolment != token.ID || node.Generation != 1) {
			return tokenRefused("has been used", "It works once. If no node of yours has used it, revoke the one that `hutch admin join-tokens` shows.")
		}
		return err
	case token.WithdrawnAt != nil:
		return tokenRefused("has been withdrawn", "The operator has ended it, or revoked its node.")
	case locked.Expired:
		return tokenRefused("has expired", "It worked until "+token.ExpiresAt.UTC().Format(time.RFC3339)+".")
	}
	return nil
}

func explainEnrolment(err error) error {
	switch refusal := violation(err); refusal.ConstraintName {
	case dedication:
		return fault.New(fault.JoinRefused, "%s", refusal.Message).Because("The token dedicates the node to another org.")
	case "nodes_labels_check":
		return fault.New(fault.JoinRefused, "the node would have more than %d labels", limits.NodeLabels).Because("The token's are added to those that it has.")
	}
	return err
}

// advertised returns an address that a node has given, unless replicas are not to dial it.
func advertised(ctx context.Context, text string) (string, error) {
	address, err := joining.ParseAddress(text)
	if literal, isName := netip.ParseAddrPort(address); err == nil && isName == nil {
		err = fleet.MayAdvertise(literal.Addr(), isThisHost(clientOf(ctx).address))
	}
	if err != nil {
		return "", invalid("replicas can't reach a node there: %v", err).Remedy("Give the node --listen, or --advertise, with an address that replicas reach.")
	}
	return address, nil
}

func isThisHost(addr netip.Addr) bool {
	own, _ := net.InterfaceAddrs()
	return addr.IsLoopback() || slices.ContainsFunc(own, func(a net.Addr) bool {
		prefix, _ := netip.ParsePrefix(a.String())
		return prefix.Addr().Unmap() == addr && addr.IsValid()
	})
}

// moveNode takes a node's word for its address, unless the operator has fixed that.
func (p *Plane) moveNode(ctx context.Context, s joining.Statement, known func(id string) error) error {
	ca := p.config.Keys.Authority
	leaf, err := s.Certificates.VerifyNode(ca.Authority())
	if err != nil || !s.Key.Equal(leaf.PublicKey) {
		return fault.New(fault.JoinRefused, "the request has no join token, and no node's certificate")
	}
	name := pki.ClaimsOf(leaf).Name
	// stands reports whether the node is to be moved.
	stands := func(node db.GetEnrolmentRow, err error) (bool, error) {
		if errors.Is(err, pgx.ErrNoRows) || err == nil && node.RevokedAt != nil {
			return false, fault.New(fault.JoinRefused, "node %s has been revoked", name).Because("The operator has shut it out, or the database is from before it joined.").
				Remedy("To bring it back, start it with a token from `hutch admin join-token --name %s --replace`.", name)
		} else if err != nil {
			return false, err
		} else if _, err := fleet.Recognize(s.Certificates, ca, node.Enrolment, node.Generation); err != nil {
			return false, fault.New(fault.JoinRefused, "this is no longer node %s: %v", name, err).Because("Another machine has its name or its key, or its disk is an old copy.").
				Remedy("To make it that node, start it with a token from `hutch admin join-token --name %s --replace`.", name)
		}
		address, _ := joining.ParseAddress(s.Address)
		return !node.AddressFixed && address != node.Address, nil
	}
	moves, err := stands(p.queries.GetEnrolment(ctx, name))
	if err != nil {
		return err
	} else if err := known("node " + name); err != nil || !moves {
		return err
	}
	address, badAddress := advertised(ctx, s.Address)
	return p.byNode(ctx, "node.move", details{"name": name, "address": address}, func(ctx context.Context, q *db.Queries) error {
		node, err := q.LockEnrolment(ctx, name)
		if moves, err := stands(db.GetEnrolmentRow(node), cmp.Or(err, badAddress)); !moves {
			return err
		}
		return q.MoveNode(ctx, db.MoveNodeParams{Name: name, Address: address})
	})
}
