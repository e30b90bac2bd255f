package keyring

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"hutch.dev/hutch/internal/audit"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/safefile"
)

// What follows rewrites the file. Its caller has just called Reload, and keeps others from doing the same.

// Add gives the file a new generation, which is not active yet.
func (k *Keyring) Add() error {
	return k.rewrite(func(s *state, c *contents) error {
		if len(s.accepted) >= limits.KeyGenerations {
			return fmt.Errorf("%d generations of the keys are in use, which is the most: run `hutch admin retire-keys` first", len(s.accepted))
		}
		last := &c.Generations[len(c.Generations)-1]
		next := entry{Number: last.Number + 1, Pepper: newPepper()}
		last.Handover = new(audit.HandOver(last.generation().AuditKey(), next.auditKey()))
		c.Generations = append(c.Generations, next)
		return nil
	})
}

// Prune takes the peppers that are no longer accepted out of the file. As older backups need them, it first copies the file, and returns where to.
// That is "" if there are none.
func (k *Keyring) Prune() (kept string, err error) {
	s := k.now.Load()
	spent := func(e entry) bool { return e.Pepper != nil && e.Number < k.Steady().Number }
	if !slices.ContainsFunc(s.file.Generations, spent) {
		return "", nil
	}
	if kept, err = keepCopy(k.path, fmt.Sprint("before-", k.Steady().Number), s.file.raw); err != nil {
		return "", err
	}
	return kept, k.rewrite(func(s *state, c *contents) error {
		for i, e := range c.Generations {
			if spent(e) {
				c.Generations[i].Pepper, c.Generations[i].SignedUntil = nil, new(s.signedUntil(e))
			}
		}
		return nil
	})
}

// ReplaceAuthority gives the file a new certificate authority, which holds from the next Load. It first copies the file, and returns where to.
func (k *Keyring) ReplaceAuthority() (kept string, err error) {
	if kept, err = keepCopy(k.path, "former-authority", k.now.Load().file.raw); err != nil {
		return "", err
	}
	return kept, k.rewrite(func(_ *state, c *contents) (err error) {
		c.Authority, err = newAuthority()
		return err
	})
}

// keepCopy replaces no file.
func keepCopy(path, suffix string, data []byte) (string, error) {
	name := path + "." + suffix
	for n := 2; ; n++ {
		there, err := os.ReadFile(name)
		if errors.Is(err, os.ErrNotExist) {
			return name, safefile.Write(name, data)
		} else if err != nil || slices.Equal(there, data) {
			return name, err
		}
		name = fmt.Sprint(path, ".", suffix, "-", n)
	}
}

func (k *Keyring) rewrite(change func(*state, *contents) error) error {
	k.changing.Lock()
	defer k.changing.Unlock()
	s := k.now.Load()
	c := *s.file
	c.Version, c.Generations = fileVersion, slices.Clone(c.Generations)
	if err := change(s, &c); err != nil {
		return err
	}
	raw, _ := json.MarshalIndent(c, "", "  ")
	file, err := parse(k.path, raw)
	if err != nil {
		return err
	} else if err := replace(k.path, raw); err != nil {
		return fmt.Errorf("write the key file: %w", err)
	}
	return k.apply(file, s.uses)
}

// replace keeps a file's owner and mode, and any link to it, as replicas may run as another user.
func replace(path string, data []byte) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	old, err := os.Stat(path)
	if err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".new")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(data)
	owner := old.Sys().(*syscall.Stat_t)
	if err := errors.Join(err, temp.Chown(int(owner.Uid), int(owner.Gid)), temp.Chmod(old.Mode().Perm()), temp.Sync(), temp.Close()); err != nil {
		return err
	} else if err := os.Rename(temp.Name(), path); err != nil {
		return err
	}
	return safefile.Sync(filepath.Dir(path))
}
