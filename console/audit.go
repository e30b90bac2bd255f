package console

import "github.com/go-chi/chi/v5"

func (c *console) mountAudit(chi.Router) {}
