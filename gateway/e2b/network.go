package e2b

import (
	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
)

type egressOptions struct{}

func (d *door) mountNetwork(chi.Router) {}

func (n *creation) planEgress() error { return nil }

func (c *call) describeEgress(*sandboxDetail, *controlplane.Inspection) error { return nil }
