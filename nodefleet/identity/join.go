package identity

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"os"

	"hutch.dev/hutch/internal/joining"
	"hutch.dev/hutch/internal/pki"
)

// Send takes an encoded request to the control plane.
type Send func(ctx context.Context, request []byte) (joining.Answer, error)

// Join gets the node an identity with a token. It can be repeated, also by a later process.
// A node that has one keeps its name, as its sandboxes go by that.
func (k *Keeper) Join(ctx context.Context, send Send, token joining.Token, s joining.Statement) error {
	if has := k.Identity(); has != nil {
		s.Name = has.Claims().Name
	}
	if err := os.MkdirAll(k.dir, 0o700); err != nil {
		return err
	}
	key, err := k.pending(joinKey)
	if err != nil {
		return err
	}
	answer, err := send(ctx, s.Sign(key, &token))
	if err != nil {
		return err
	}
	identity, err := pki.Assemble(key, answer.Certificates, token.Authority)
	if err != nil {
		return fmt.Errorf("the answer is not from the installation that made the token: %w", err)
	}
	return k.install(identity, joinKey)
}

// Announce tells the control plane where a node that has joined is now.
func (k *Keeper) Announce(ctx context.Context, send Send, address string) error {
	identity := k.Identity()
	authority, certificate := identity.Authority(), identity.Certificate()
	s := joining.Statement{Authority: authority[:], Address: address, Certificates: certificate.Certificate}
	_, err := send(ctx, s.Sign(certificate.PrivateKey.(ed25519.PrivateKey), nil))
	if k.Identity() != identity && err != nil {
		// It was renewed meanwhile, which outdates what it has signed.
		return k.Announce(ctx, send, address)
	}
	return err
}
