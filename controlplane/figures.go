package controlplane

import "hutch.dev/hutch/internal/metrics"

type figureCache struct{}

// Measure adds the replica's figures to a scrape.
func (p *Plane) Measure(s metrics.Sheet) {}
