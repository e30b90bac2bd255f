package e2b

import "github.com/go-chi/chi/v5"

func (d *door) mountTemplates(chi.Router) {}
