package e2b

import (
	"github.com/go-chi/chi/v5"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

type volumeMount struct {
	Name string `json:"name"`
	Path string `json:"path"`
}

func (d *door) mountVolumes(chi.Router) {}

func (n *creation) planVolumes() error { return nil }

func volumeMounts(*hutchv1.Sandbox) []volumeMount { return nil }
