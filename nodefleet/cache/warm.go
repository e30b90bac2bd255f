package cache

import (
	"maps"
	"path"
	"slices"
	"strings"

	"hutch.dev/hutch/internal/warmth"
)

// Warm returns warmth's keys of the layers that it has: of those that were used last, if there are more than most.
func (c *Cache) Warm(most int) (keys []uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	layers := slices.DeleteFunc(slices.Collect(maps.Values(c.layers)), func(l *cached) bool { return l.bytes == 0 })
	if len(layers) > most {
		slices.SortFunc(layers, func(a, b *cached) int { return b.lastUsed.Compare(a.lastUsed) })
		layers = layers[:most]
	}
	for _, l := range layers {
		keys = append(keys, warmth.Layer(scopeOf(l.name), strings.TrimSuffix(path.Base(l.name), layerSuffix)))
	}
	return keys
}
