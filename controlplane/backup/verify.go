package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/controlplane/vault"
	"hutch.dev/hutch/migrations"
)

// Backup is one that is open for reading. No other is taken into its directory meanwhile.
type Backup struct {
	*Manifest
	dir *directory
}

// Open reads a manifest, and refuses one that this Hutch can't restore.
func Open(dir string) (*Backup, error) {
	d, err := openToRead(dir)
	if err != nil {
		return nil, err
	}
	m, err := readManifest(dir)
	if err == nil && m.Schema > migrations.Latest() {
		err = fmt.Errorf("the backup's database is at version %d, and this Hutch knows %d: use a newer Hutch", m.Schema, migrations.Latest())
	}
	if err != nil {
		d.close()
		return nil, err
	}
	return &Backup{m, d}, nil
}

// Close frees its directory.
func (b *Backup) Close() { b.dir.close() }

// Verify reads every part, and fails at the first that is missing or has changed. It needs no keys.
func (b *Backup) Verify(ctx context.Context) error {
	check := func(name, want string) error {
		got, err := b.dir.hash(name)
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("the backup is damaged: %s is missing", name)
		} else if err == nil && got != want {
			return fmt.Errorf("the backup is damaged: %s has changed", name)
		}
		return errors.Join(err, ctx.Err())
	}
	for _, t := range b.Tables {
		if err := check(b.fileOf(t), t.SHA256); err != nil {
			return err
		}
	}
	if err := check(b.index(), b.IndexSHA256); err != nil {
		return err
	}
	return b.dir.eachObject(ctx, b.Manifest, func(_ context.Context, o object) error { return check(o.file(), o.sha256) })
}

// CheckKeys fails unless these are all the keys that it needs. It leaves keys as they were at its time.
func (b *Backup) CheckKeys(keys *keyring.Keyring, wrappers []vault.Wrapper) error {
	if err := keys.Follow(b.Keys); err != nil {
		return fmt.Errorf("these are not the backup's keys: %w", err)
	}
	all := vault.Expand(append(slices.Clone(wrappers), vault.FromKeyring(keys)))
	for _, id := range b.Wrappers {
		if !slices.ContainsFunc(all, func(w vault.Wrapper) bool { return w.ID() == id }) {
			return fmt.Errorf("the backup has secrets under the wrapping key %s, which is not among those given: add it with --wrap-key", id)
		}
	}
	return nil
}
