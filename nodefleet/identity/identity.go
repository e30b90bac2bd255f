// Package identity keeps the key and the certificate of a node that has joined. No key leaves its directory.
package identity

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"hutch.dev/hutch/internal/pki"
	"hutch.dev/hutch/internal/safefile"
)

// File is the identity's, in a node's directory.
const File = "identity.pem"

// A key is on disk before anyone is asked to certify it, so that a node that is killed meanwhile asks for the same.
const (
	joinKey = "identity-join.key"
	nextKey = "identity-next.key"
)

// Keeper holds a node's present identity.
type Keeper struct {
	dir string
	// Changed, if set, is told when the node's name, address or ceiling has.
	Changed func(pki.Claims)

	writing sync.Mutex
	current atomic.Pointer[pki.Identity]
}

// Open reads the identity in dir, if there is one, and writes nothing.
func Open(dir string) (*Keeper, error) {
	k, path := &Keeper{dir: dir}, filepath.Join(dir, File)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return k, nil
	} else if err != nil {
		return nil, err
	}
	identity, err := pki.Parse(data)
	if err == nil {
		if _, ok := identity.Certificate().PrivateKey.(ed25519.PrivateKey); !ok {
			err = errors.New("its key is of a kind that no node makes")
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w: move it away, and join with a token that has --replace", path, err)
	}
	k.current.Store(&identity)
	return k, nil
}

// Identity returns nil until the node has joined.
func (k *Keeper) Identity() *pki.Identity { return k.current.Load() }

// ServerConfig gives each new connection the identity of that moment. The node must have one.
func (k *Keeper) ServerConfig() *tls.Config {
	config := k.Identity().ServerConfig()
	config.Certificates, config.SessionTicketsDisabled = nil, true
	config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return k.Identity().Certificate(), nil }
	return config
}

// pending returns the key in a file, which it makes unless there is one that has yet to be certified.
func (k *Keeper) pending(name string) (ed25519.PrivateKey, error) {
	k.writing.Lock()
	defer k.writing.Unlock()
	path := filepath.Join(k.dir, name)
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if block, _ := pem.Decode(data); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if key, ok := parsed.(ed25519.PrivateKey); ok && (k.Identity() == nil || !key.Equal(k.Identity().Certificate().PrivateKey)) {
			return key, nil
		}
	}
	_, key, _ := ed25519.GenerateKey(rand.Reader)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return key, safefile.Write(path, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}

// install makes identity the node's, unless it is no later than the one that it has. Its key was in the named file.
func (k *Keeper) install(identity pki.Identity, keyFile string) error {
	k.writing.Lock()
	defer k.writing.Unlock()
	var was pki.Claims
	if k.Identity() != nil {
		was = k.Identity().Claims()
	}
	now := identity.Claims()
	if keyFile == nextKey && (now.Enrolment != was.Enrolment || now.Generation <= was.Generation) {
		return errors.New("the node has a later certificate")
	}
	data, err := identity.PEM()
	if err == nil {
		err = safefile.Write(filepath.Join(k.dir, File), data)
	}
	if err != nil {
		return err
	}
	k.current.Store(&identity)
	_ = os.Remove(filepath.Join(k.dir, keyFile))
	if was.Generation = now.Generation; was != now && k.Changed != nil {
		k.Changed(now)
	}
	return nil
}
