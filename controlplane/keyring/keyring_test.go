package keyring

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"hutch.dev/hutch/internal/limits"
)

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func fields(path string) (file map[string]any) {
	must(0, json.Unmarshal(must(os.ReadFile(path)), &file))
	return file
}

func create(t *testing.T) (*Keyring, []Use) {
	path := filepath.Join(t.TempDir(), "keys.json")
	must(0, Create(path))
	k := must(Load(path))
	uses := []Use{{Number: 1, Fingerprint: k.Active().Fingerprint(), ActivatedAt: time.Now()}}
	must(0, k.Follow(uses))
	return k, uses
}

func rotate(k *Keyring, uses []Use) []Use {
	must(0, k.Add())
	next, _ := k.Next()
	uses = append(uses, Use{Number: next.Number, Fingerprint: next.Fingerprint(), ActivatedAt: time.Now()})
	must(0, k.Follow(uses))
	return uses
}

func TestPlaceholdersAreRefused(t *testing.T) {
	k, _ := create(t)
	counting := make([]byte, pepperSize)
	for i := range counting {
		counting[i] = byte(i)
	}
	zeroKey := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(make([]byte, 32))))})
	load := func(name string, value any) error {
		file, path := fields(k.path), filepath.Join(t.TempDir(), "changed")
		file[name] = value
		must(0, os.WriteFile(path, must(json.Marshal(file)), 0o600))
		_, err := Load(path)
		return err
	}
	must(0, load("pepper", newPepper()))
	refused(t, load("pepper", nil), "has no pepper")
	refused(t, load("pepper", newPepper()[:16]), "has 16 bytes")
	for _, pepper := range [][]byte{make([]byte, pepperSize), counting, []byte("replace this with a random pepper!")} {
		refused(t, load("pepper", pepper), "placeholder")
	}
	refused(t, load("authority", ""), "no certificate authority")
	refused(t, load("authority", string(zeroKey)), "placeholder")
	refused(t, load("version", 3), "has version 3")

	saved := append([]byte("\uFEFF"), bytes.ReplaceAll(must(os.ReadFile(k.path)), []byte("\n"), []byte("\r\n"))...)
	must(0, os.WriteFile(k.path, saved, 0o600))
	if !bytes.Equal(must(Load(k.path)).Active().Fingerprint(), k.Active().Fingerprint()) {
		t.Error("a file that an editor has saved has other keys")
	}
}

func TestTheFirstGenerationIsWhatAnOlderHutchDerives(t *testing.T) {
	k, uses := create(t)
	var old struct {
		Version int
		Pepper  []byte
	}
	must(0, json.Unmarshal(must(os.ReadFile(k.path)), &old))
	digest := func(purpose, data string) []byte {
		mac := hmac.New(sha256.New, old.Pepper)
		mac.Write([]byte(purpose + "\x00" + data))
		return mac.Sum([]byte{1})
	}
	if old.Version != 1 || !bytes.Equal(k.Digest("credential", []byte("a")), digest("credential", "a")) {
		t.Error("an older Hutch would not read the file, or would find another digest")
	}
	uses = rotate(k, uses)
	if !k.Matches(digest("credential", "a"), "credential", []byte("a")) || k.Matches(digest("credential", "b"), "credential", []byte("a")) {
		t.Error("an old digest is not told from a wrong one")
	}
	uses[0].RetiredAt = new(time.Now())
	must(0, k.Follow(uses))
	must(k.Prune())
	if k.Matches(digest("credential", "a"), "credential", []byte("a")) {
		t.Error("a retired digest matches")
	} else if !bytes.Equal(must(Load(k.path)).Salt(), digest("passphrase salt", "")) {
		t.Error("a passphrase would give another key")
	}
}

func TestOnlyAFileWithEveryGenerationInUseIsTaken(t *testing.T) {
	k, uses := create(t)
	first, stale := uses, filepath.Join(t.TempDir(), "stale.json")
	must(0, os.WriteFile(stale, must(os.ReadFile(k.path)), 0o600))
	replica := must(Load(k.path))
	uses = rotate(k, uses)
	refused(t, replica.Follow(uses), "out of date")
	must(0, replica.Reload(uses))

	// Another second generation, as from a rotation that was begun with a copy.
	other := must(Load(stale))
	must(0, other.Follow(first))
	rotate(other, first)
	refused(t, other.Follow(uses), "lacks generation 2")
	stranger, _ := create(t)
	refused(t, stranger.Follow(uses), "not the one that this database was set up with")

	good := must(os.ReadFile(k.path))
	for _, bad := range [][]byte{good[:len(good)/2], must(os.ReadFile(stale))} {
		must(0, os.WriteFile(k.path, bad, 0o600))
		if replica.Reload(uses) == nil || !bytes.Equal(replica.Active().Fingerprint(), uses[1].Fingerprint) {
			t.Error("a replica has taken a bad file")
		}
	}
	must(0, os.WriteFile(k.path, good, 0o600))

	retired := []Use{uses[0], uses[1]}
	retired[0].RetiredAt = new(time.Now())
	must(0, k.Follow(retired))
	before := fmt.Sprint(k.AuditKeys())
	kept := must(k.Prune())
	pruned := must(Load(k.path))
	refused(t, pruned.Follow(first), "the copy that `hutch admin retire-keys` kept")
	must(0, must(Load(kept)).Follow(first))
	if must(0, pruned.Follow(retired)); fmt.Sprint(pruned.AuditKeys()) != before || len(pruned.AuditKeys()) != 2 {
		t.Errorf("the audit keys were %s, and are %v", before, pruned.AuditKeys())
	}
	if pepper := fields(kept)["generations"].([]any)[0].(map[string]any)["pepper"].(string); bytes.Contains(must(os.ReadFile(k.path)), []byte(pepper)) {
		t.Error("the retired pepper is still in the file")
	}
}

func TestARotationKeepsTheFilesOwnerModeAndLinks(t *testing.T) {
	k, uses := create(t)
	link := k.path + ".link"
	must(0, os.Symlink(k.path, link))
	must(0, os.Chmod(k.path, 0o640))
	must(0, os.Chown(k.path, 0, 1234))
	linked := must(Load(link))
	must(0, linked.Follow(uses))
	for range limits.KeyGenerations - 1 {
		uses = rotate(linked, uses)
	}
	refused(t, linked.Add(), "retire-keys")
	must(0, k.Reload(uses))
	if info := must(os.Stat(k.path)); info.Mode() != 0o640 || info.Sys().(*syscall.Stat_t).Gid != 1234 {
		t.Errorf("the file is now %v", info)
	}
}
