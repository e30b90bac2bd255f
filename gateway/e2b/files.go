package e2b

import "github.com/go-chi/chi/v5"

func (d *door) mountFiles(chi.Router) {}

func (d *door) mountSignedURLs(chi.Router) {}
