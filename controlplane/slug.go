package controlplane

import (
	"regexp"
	"strings"

	"hutch.dev/hutch/internal/fault"
)

// slug is the name of a project or a role. None can pass for another.
var slug = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,39}$`)

func normalName(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

func checkSlug(name string) error {
	if name == "" {
		return invalid("the name is missing").On("the name")
	} else if !slug.MatchString(name) {
		return invalid("%.60q can't be used as the name", name).On("the name").Remedy("Use up to 40 letters, digits, hyphens and underscores.")
	}
	return nil
}

func noProject(name string) error {
	return fault.New(fault.ProjectNotFound, "there is no project %.60q", name).On("the project")
}
