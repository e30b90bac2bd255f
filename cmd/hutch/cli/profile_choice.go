package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	hutch "hutch.dev/hutch/sdk/go"
)

// defaultProfile is where a `hutch login` that names none keeps its token.
const defaultProfile = "default"

// namedProfile is --profile.
var namedProfile profileName

// profileName refuses an empty value, as from an unset variable, which would mean another installation.
type profileName string

func (p *profileName) String() string { return string(*p) }
func (*profileName) Type() string     { return "NAME" }

var profileForm = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,31}$`)

func (p *profileName) Set(text string) error {
	if !profileForm.MatchString(text) {
		return errors.New("a profile's name is up to 32 letters, digits, dots, dashes and underscores")
	}
	*p = profileName(text)
	return nil
}

// askedProfile returns the one that the command line or the environment names, if any.
func askedProfile() (string, error) {
	name := namedProfile
	if text := strings.TrimSpace(os.Getenv("HUTCH_PROFILE")); name == "" && text != "" {
		if err := name.Set(text); err != nil {
			return "", fmt.Errorf("HUTCH_PROFILE: %w", err)
		}
	}
	return string(name), nil
}

// meant returns the profile and the installation that a command is about. Named is the installation on its command line, if any.
func (l *logins) meant(named string) (name, address string, err error) {
	if name, err = askedProfile(); err != nil {
		return "", "", err
	}
	if address = normalURL(named); namedProfile == "" {
		address = cmp.Or(address, normalURL(os.Getenv("HUTCH_URL")))
	}
	if name == "" {
		if name = l.inUse(); address != "" && address != l.get(name, "").URL {
			name = defaultProfile
		}
	}
	own := l.get(name, address).URL
	if own != "" && address != "" && own != address {
		return "", "", fmt.Errorf("the profile %s is for %s, not %s: name another, or unset HUTCH_URL", name, own, address)
	}
	return name, cmp.Or(own, address), nil
}

func hasCredentialVariable() bool {
	return strings.TrimSpace(os.Getenv("HUTCH_API_KEY")+os.Getenv("HUTCH_TOKEN")) != ""
}

// configFor falls back on a stored credential if the environment has none. Only --profile overrides that.
func configFor(credential string) (hutch.Config, error) {
	asked, err := askedProfile()
	if err != nil {
		return hutch.Config{}, err
	} else if namedProfile == "" && hasCredentialVariable() {
		if asked != "" { // Either guess could act on the wrong org.
			return hutch.Config{}, errors.New("HUTCH_PROFILE is set, and so is HUTCH_API_KEY or HUTCH_TOKEN: unset one of them, or pass --profile")
		}
		return hutch.Config{APIKey: credential}, nil
	}
	l, err := readLogins()
	if err != nil {
		return hutch.Config{}, err
	}
	name, address, err := l.meant("")
	switch p := l.get(name, address); {
	case err != nil:
		return hutch.Config{}, err
	case p.Token != "" && p.URL != "":
		return hutch.Config{URL: p.URL, APIKey: p.Token}, nil
	case name == defaultProfile && asked == "":
		return hutch.Config{}, errors.New("run `hutch login URL`, or else HUTCH_URL and HUTCH_API_KEY must both be set: the console shows them beside a new key")
	case p.URL == "":
		return hutch.Config{}, noProfile(name)
	}
	return hutch.Config{}, fmt.Errorf("the profile %s is logged out: run `hutch login --profile %[1]s`", name)
}

func noProfile(name string) error {
	return fmt.Errorf("there is no profile %s: `hutch profile ls` lists them, and `hutch profile add` makes one", plain(name))
}

// KnowsInstallation reports whether a variable, a flag or a login names one for the client's commands, rightly or not.
func KnowsInstallation() bool {
	l, err := readLogins()
	if err != nil || hasCredentialVariable() {
		return true
	}
	name, address, err := l.meant("")
	return err != nil || name != defaultProfile || address != ""
}
