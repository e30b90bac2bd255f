package e2b

import "github.com/go-chi/chi/v5"

func (d *door) mountFiles(r chi.Router) {
	r.Get("/files", d.inSandbox(download))
	r.Post("/files", d.inSandbox(upload))
}

func (d *door) mountSignedURLs(chi.Router) {}
