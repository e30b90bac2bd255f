package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	hutch "hutch.dev/hutch/sdk/go"
)

const loginsVersion = 1

// logins is the file in which `hutch login` keeps its tokens.
type logins struct {
	path    string
	Version int `json:"version"`
	// Current is the installation that is meant when none is named.
	Current string `json:"current"`
	// Tokens are by installation, so that none is sent to another.
	Tokens map[string]string `json:"tokens"`
}

func normalURL(address string) string { return strings.TrimRight(strings.TrimSpace(address), "/") }

func readLogins() (*logins, error) {
	l := &logins{Version: loginsVersion, Tokens: map[string]string{}}
	dir, err := os.UserConfigDir()
	if err != nil { // Nothing can have been stored.
		return l, nil
	}
	l.path = filepath.Join(dir, "hutch", "logins.json")
	data, err := os.ReadFile(l.path)
	switch {
	case errors.Is(err, os.ErrNotExist):
	case err != nil:
		return nil, err
	case json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), l) != nil || l.Tokens == nil:
		return nil, fmt.Errorf("%s is damaged: remove it, and run `hutch login`", l.path)
	case l.Version != loginsVersion:
		return nil, fmt.Errorf("%s has version %d, and this hutch reads %d", l.path, l.Version, loginsVersion)
	}
	return l, nil
}

// meant returns the installation that a command is about.
func (l *logins) meant(named string) string {
	return cmp.Or(normalURL(named), normalURL(os.Getenv("HUTCH_URL")), l.Current)
}

// save replaces the file whole. Only its owner can read it, from its first byte.
func (l *logins) save() error {
	if l.path == "" {
		return errors.New("there is nowhere to keep the token: set HOME or XDG_CONFIG_HOME")
	} else if err := os.MkdirAll(filepath.Dir(l.path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(l.path), "logins-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(json.NewEncoder(file).Encode(l), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), l.path)
}

// configFor falls back on the stored token if the environment has no credential.
func configFor(credential string) (hutch.Config, error) {
	if credential != "" || strings.TrimSpace(os.Getenv("HUTCH_API_KEY")+os.Getenv("HUTCH_TOKEN")) != "" {
		return hutch.Config{APIKey: credential}, nil
	}
	l, err := readLogins()
	if err != nil {
		return hutch.Config{}, err
	}
	address := l.meant("")
	if l.Tokens[address] == "" {
		return hutch.Config{}, errors.New("run `hutch login URL`, or else HUTCH_URL and HUTCH_API_KEY must both be set: the console shows them beside a new key")
	}
	return hutch.Config{URL: address, APIKey: l.Tokens[address]}, nil
}
