// Package config gives a command's flags their values from a file and from variables, and says where each wrong one is written.
// It knows no setting by name: whatever is a flag can be configured.
package config

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"hutch.dev/hutch/internal/nearest"
	"hutch.dev/hutch/internal/secret"
)

// Sources are where values come from. The command line, which has been parsed, overrides the variables, and they the file.
type Sources struct {
	// File may be nil.
	File *File
	// Sections are those of the file that count, each over the one before. The first names the variables, as in HUTCH_SERVE_LISTEN.
	Sections []string
	// Environ is as from os.Environ.
	Environ []string
	// Others are the names of settings that the sections may have for another command.
	Others []string
}

// Settings are a command's flags, with where each has its value from.
type Settings struct {
	Sources
	flags   *pflag.FlagSet
	origins map[string]origin
	secrets map[string]secret.String
	// unusable are the settings whose values could not be read, so that whatever else is said of them is beside the point.
	unusable map[string]bool
	problems []problem
	// Warnings would be problems, were there a file.
	Warnings []string
}

// given is a value as it was written.
type given struct {
	origin
	items []string
	// shape is "a list" or "a mapping", unless it is one value.
	shape string
}

// Load sets flags, and reads their secrets. Err has what was wrong.
func Load(flags *pflag.FlagSet, from Sources) *Settings {
	s := &Settings{Sources: from, flags: flags, origins: map[string]origin{}, secrets: map[string]secret.String{}, unusable: map[string]bool{}}
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			s.origins[flag.Name] = origin{commandLine: true}
		}
	})
	values := map[string]given{}
	s.fromFile(values)
	s.fromVariables(values)
	s.chooseSecrets(values)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if flag := flags.Lookup(name); !flag.Changed {
			s.origins[name], s.unusable[name] = values[name].origin, false
			if err := s.set(flag, values[name]); err != nil {
				s.refuse(name, values[name].origin, "%s %v", name, err)
			}
		}
	}
	flags.VisitAll(s.readSecret)
	flags.VisitAll(s.checkPrivate)
	return s
}

func (s *Settings) fail(at origin, format string, args ...any) {
	s.problems = append(s.problems, problem{at, fmt.Sprintf(format, args...)})
}

func (s *Settings) refuse(name string, at origin, format string, args ...any) {
	s.unusable[name] = true
	s.fail(at, format, args...)
}

func (s *Settings) names() []string {
	names := slices.Clone(s.Others)
	s.flags.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	return names
}

func (s *Settings) getenv(name string) string {
	for _, pair := range s.Environ {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

func (s *Settings) fromFile(values map[string]given) {
	if s.File == nil {
		return
	}
	s.problems = slices.Clone(s.File.problems)
	names := s.names()
	for _, section := range s.Sections {
		for _, e := range s.File.sections[section] {
			at := origin{file: s.File.Path, line: e.line}
			switch known := slices.Contains(names, e.key); {
			case !known && slices.Contains(names, e.key+fileSuffix):
				s.refuse(e.key+fileSuffix, at, "%s is a secret, and none is written here: put it in a file of its own, and name that with %[1]s%s", e.key, fileSuffix)
			case !known:
				// What follows may be a secret whose colon lacks its space.
				name := e.key[:strings.IndexAny(e.key+":", ":= ")]
				s.fail(at, "%s has no setting %.60q%s", section, name, nearest.Suggestion(name, names))
			case s.flags.Lookup(e.key) != nil:
				if value, err := fromNode(e.value, at); err != nil {
					s.refuse(e.key, at, "%s %v", e.key, err)
				} else {
					values[e.key] = value
				}
			}
		}
	}
}

// serviceLink matches the variables that Kubernetes makes for a service whose name starts with hutch-serve or hutch-node.
var serviceLink = regexp.MustCompile(`_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_\w+)?)$`)

// Variable returns the one that overrides a setting.
func Variable(section, name string) string {
	return "HUTCH_" + strings.ToUpper(strings.ReplaceAll(section+"-"+name, "-", "_"))
}

func (s *Settings) fromVariables(values map[string]given) {
	if len(s.Sections) == 0 {
		return
	}
	names := s.names()
	for _, pair := range slices.Sorted(slices.Values(s.Environ)) {
		variable, value, _ := strings.Cut(pair, "=")
		rest, ours := strings.CutPrefix(variable, Variable(s.Sections[0], ""))
		name, at := spelt(rest), origin{variable: variable}
		switch {
		case !ours || strings.TrimSpace(value) == "":
		case s.flags.Lookup(name) != nil:
			values[name] = given{origin: at, items: []string{value}}
		case slices.Contains(names, name) || serviceLink.MatchString(variable):
		case slices.Contains(names, name+fileSuffix):
			s.refuse(name+fileSuffix, at, "%s is a secret: name its file with %s_FILE", name, variable)
		case s.File == nil: // A script may have a variable of its own by that name.
			s.Warnings = append(s.Warnings, variable+" is ignored, as "+s.Sections[0]+" has no such setting")
		default:
			variables := make([]string, len(names))
			for i, name := range names {
				variables[i] = strings.TrimPrefix(Variable(s.Sections[0], name), Variable(s.Sections[0], ""))
			}
			s.fail(at, "%s has no such setting%s", s.Sections[0], nearest.Suggestion(rest, variables))
		}
	}
}

// Origin says where a setting has its value from, or is "" for its default.
func (s *Settings) Origin(name string) string {
	at, ok := s.origins[name]
	if !ok {
		return ""
	}
	return cmp.Or(at.String(), "the command line")
}
