package keyring

import (
	"bytes"
	"crypto/hmac"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
)

// Use is what the database says of a generation that has been made active. In a list the oldest is first, and the last is active now.
type Use struct {
	Number      int
	Fingerprint []byte
	ActivatedAt time.Time
	RetiredAt   *time.Time
}

// Follow applies the database's account. It fails, and changes nothing, if a generation that is in use is not among these keys.
func (k *Keyring) Follow(uses []Use) error {
	k.changing.Lock()
	defer k.changing.Unlock()
	return k.apply(k.now.Load().file, uses)
}

// Reload is Follow with the file as it is now. The authority stays.
func (k *Keyring) Reload(uses []Use) error {
	k.changing.Lock()
	defer k.changing.Unlock()
	file := k.now.Load().file
	raw, err := os.ReadFile(k.path)
	if err == nil && !bytes.Equal(raw, file.raw) {
		file, err = parse(k.path, raw)
	}
	if err != nil {
		return err
	}
	return k.apply(file, uses)
}

func (k *Keyring) apply(file *contents, uses []Use) error {
	if len(uses) == 0 {
		return k.foreign()
	}
	s := &state{file: file, uses: uses}
	for _, use := range slices.Backward(uses) {
		if use.RetiredAt != nil {
			continue
		}
		e, ok := file.numbered(use.Number)
		if !ok || e.Pepper == nil || !hmac.Equal(e.generation().Fingerprint(), use.Fingerprint) {
			return k.lacks(file, use, uses)
		}
		s.accepted = append(s.accepted, e.generation())
	}
	if len(s.accepted) == 0 {
		return errors.New("the table key_generations has no generation that is not retired")
	}
	for _, e := range file.Generations {
		if e.Number > s.accepted[0].Number && e.Pepper != nil {
			s.accepted = append(s.accepted, e.generation())
		}
	}
	k.now.Store(s)
	return nil
}

func (c *contents) numbered(number int) (entry, bool) {
	if i := number - c.Generations[0].Number; i >= 0 && i < len(c.Generations) {
		return c.Generations[i], true
	}
	return entry{}, false
}

func (k *Keyring) foreign() error {
	return fmt.Errorf("the key file is not the one that this database was set up with, so no credential would work: use the original in place of %s", k.path)
}

func (k *Keyring) lacks(file *contents, wanted Use, uses []Use) error {
	if e, ok := file.numbered(wanted.Number); ok && e.Pepper == nil {
		return fmt.Errorf("generation %d of the keys has been retired from %s, and is in use here: use the copy that `hutch admin retire-keys` kept", wanted.Number, k.path)
	}
	related := slices.ContainsFunc(uses, func(use Use) bool {
		e, ok := file.numbered(use.Number)
		return ok && hmac.Equal(e.generation().Fingerprint(), use.Fingerprint)
	})
	if !related {
		return k.foreign()
	}
	return fmt.Errorf("%s is out of date: it lacks generation %d of the keys, so use the file that `hutch admin rotate-keys` wrote", k.path, wanted.Number)
}

// Uses returns the account that was last applied.
func (k *Keyring) Uses() []Use { return slices.Clone(k.now.Load().uses) }
