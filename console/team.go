package console

import (
	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/internal/fault"
)

func (c *console) mountTeam(router chi.Router) {
	c.mountCredentials(router)
	c.mountMembers(router)
	c.mountRoles(router)
	c.mountProjects(router)
	c.mountOrgs(router)
}

// refused shows a form's page again with the error, unless the visitor could not have opened that.
func (c *console) refused(v *visit, err error, path string, show func(*visit) error) error {
	v.frame.Path = path
	c.fail(v, err)
	if again := show(v); again != nil && !fault.From(again).Code.Describe().Retryable() {
		return err
	} else if again != nil {
		return again
	}
	return nil
}
