package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
)

// origin is where a value is written.
type origin struct {
	file, variable string
	line           int
	commandLine    bool
}

func (o origin) String() string {
	if o.line > 0 {
		return fmt.Sprintf("%s:%d", o.file, o.line)
	}
	return o.file + o.variable
}

type problem struct {
	origin
	text string
}

func (p problem) Error() string {
	return strings.TrimPrefix(p.String()+": "+p.text, ": ")
}

// leaves undoes errors.Join.
func leaves(err error) (all []error) {
	joined, ok := err.(interface{ Unwrap() []error }) // What wraps a join is one error.
	if err == nil {
		return nil
	} else if !ok || errors.Join(joined.Unwrap()...).Error() != err.Error() {
		return []error{err}
	}
	for _, part := range joined.Unwrap() {
		all = append(all, leaves(part)...)
	}
	return all
}

// Of has err, and each that is joined in it, name a flag.
func Of(flag string, err error) error {
	all := leaves(err)
	for i, one := range all {
		all[i] = fmt.Errorf("--%s: %w", flag, one)
	}
	return errors.Join(all...)
}

var mention = regexp.MustCompile(`--[a-z][a-z0-9-]*|HUTCH_[A-Z_]+`)

// locate finds where the settings that an error names are written. It fails if one of them has been refused already.
func (s *Settings) locate(err error) (_ problem, ok bool) {
	p := problem{text: err.Error()}
	for _, name := range mention.FindAllString(p.text, -1) {
		if variable, ok := strings.CutPrefix(name, "HUTCH_"); ok {
			name = strings.TrimSuffix(variable, "_FILE") + fileSuffix
		}
		if name = spelt(name); s.unusable[name] {
			return p, false
		}
		p.origin = cmp.Or(p.origin, s.origins[name])
	}
	if p.origin == (origin{}) && s.File != nil {
		p.file = s.File.Path
	}
	return p, true
}

// Excuse has Err pass over what is said of a setting that is yet to be made.
func (s *Settings) Excuse(name string) { s.unusable[name] = true }

// Err lists what Load found, and the errors joined in checks, each under the place of the first flag that it names and that is set.
func (s *Settings) Err(checks error) error {
	all := slices.Clone(s.problems)
	for _, err := range leaves(checks) {
		if p, ok := s.locate(err); ok && !slices.Contains(all, p) {
			all = append(all, p)
		}
	}
	switch len(all) {
	case 0:
		return nil
	case 1:
		return all[0]
	}
	slices.SortStableFunc(all, func(a, b problem) int { return cmp.Or(a.line, math.MaxInt32) - cmp.Or(b.line, math.MaxInt32) })
	var list strings.Builder
	for _, p := range all {
		list.WriteString("\n  " + strings.ReplaceAll(p.Error(), "\n", "\n    "))
	}
	return fmt.Errorf("the configuration has %d problems:%s", len(all), &list)
}
