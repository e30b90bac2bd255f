package config

import (
	"errors"
	"io/fs"
	"strings"

	"github.com/spf13/pflag"

	"hutch.dev/hutch/internal/secret"
)

// AddSecret lets the secret of the variable HUTCH_X come from a file too, which --x-file or HUTCH_X_FILE names.
func AddSecret(flags *pflag.FlagSet, variable, what string) {
	name := spelt(strings.TrimPrefix(variable, "HUTCH_")) + fileSuffix
	if flags.Lookup(name) == nil {
		flags.String(name, "", "a file with "+what+" (or set "+variable+")")
	}
	MarkPrivate(flags.Lookup(name))
	annotate(flags.Lookup(name), secretKey, variable)
}

// SecretVariable returns the variable whose secret a flag names the file of, or "".
func SecretVariable(flag *pflag.Flag) string { return strings.Join(flag.Annotations[secretKey], "") }

// Secret returns that of a variable which AddSecret was given. It may be empty.
func (s *Settings) Secret(variable string) secret.String { return s.secrets[variable] }

// chooseSecrets puts HUTCH_X and HUTCH_X_FILE over what the file says.
func (s *Settings) chooseSecrets(values map[string]given) {
	s.flags.VisitAll(func(flag *pflag.Flag) {
		variable, plain := SecretVariable(flag), strings.TrimSuffix(flag.Name, fileSuffix)
		if variable == "" {
			return
		}
		value, path := s.getenv(variable), strings.TrimSpace(s.getenv(variable+"_FILE"))
		named := values[flag.Name].variable
		if named == "" && path != "" {
			named = variable + "_FILE"
			values[flag.Name] = given{origin: origin{variable: named}, items: []string{path}}
		}
		switch {
		case flag.Changed:
		case value != "" && named != "":
			s.fail(origin{variable: named}, "%s is set too: unset one of them", variable)
		case value != "":
			delete(values, flag.Name)
			s.origins[flag.Name], s.secrets[variable] = origin{variable: variable}, secret.New(value)
		case named == "":
			if first, second := values[plain], values[flag.Name]; first.file != "" && second.file != "" {
				s.fail(second.origin, "%s and %s say the same thing: keep one", plain, flag.Name)
			}
			return
		}
		// A setting may have a form without its secret, as a proxy's URL does.
		if values[plain].file != "" {
			delete(values, plain)
		}
	})
}

func (s *Settings) readSecret(flag *pflag.Flag) {
	variable, path := SecretVariable(flag), flag.Value.String()
	if variable == "" || path == "" {
		return
	}
	at := s.origins[flag.Name]
	text, _, err := readText(path, MaxSecret)
	switch text = strings.TrimSpace(text); {
	case errors.Is(err, fs.ErrPermission):
		s.refuse(flag.Name, at, "%s names a file that this user may not read", flag.Name)
	case err != nil: // The path is not quoted, as it may be the secret.
		s.refuse(flag.Name, at, "%s: %v. It takes the path of a file, not the secret itself", flag.Name, err)
	case text == "":
		s.refuse(flag.Name, at, "%s: %s is empty", flag.Name, path)
	case strings.ContainsAny(text, "\r\n\x00"):
		s.refuse(flag.Name, at, "%s: %s has to hold one line of text, the secret alone", flag.Name, path)
	default:
		s.secrets[variable] = secret.New(text)
	}
}
