package identity

import (
	"crypto/ed25519"
	"encoding/json"
	"io"
	"net/http"

	"hutch.dev/hutch/internal/joining"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/pki"
)

// Renewing adds to a node's handler the routes by which replicas renew its certificate. Serve it with ServerConfig.
func (k *Keeper) Renewing(node http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var err error
		switch {
		case r.Method == http.MethodPost && r.URL.Path == joining.KeyRoute:
			err = k.offerKey(w)
		case r.Method == http.MethodPut && r.URL.Path == joining.CertificateRoute:
			err = k.takeCertificate(r.Body)
		default:
			node.ServeHTTP(w, r)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
		}
	})
}

func (k *Keeper) offerKey(w io.Writer) error {
	key, err := k.pending(nextKey)
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(joining.NextKey{Key: key.Public().(ed25519.PublicKey)})
}

func (k *Keeper) takeCertificate(body io.Reader) error {
	var answer joining.Answer
	if err := json.NewDecoder(io.LimitReader(body, limits.JoinMessage)).Decode(&answer); err != nil {
		return err
	}
	key, err := k.pending(nextKey)
	if err != nil {
		return err
	}
	identity, err := pki.Assemble(key, answer.Certificates, k.Identity().Authority())
	if err != nil {
		return err
	}
	return k.install(identity, nextKey)
}
