// Package tier orders the strengths of isolation.
package tier

import (
	"fmt"
	"slices"
	"strings"
)

// The tiers.
const (
	Kernel      = "kernel"
	GVisor      = "gvisor"
	PVM         = "pvm"
	HardwareKVM = "hardware-kvm"
)

// All has the weakest first.
var All = []string{Kernel, GVisor, PVM, HardwareKVM}

// Meets reports whether t is floor or stronger. An unknown tier meets no floor, and none meets an unknown floor.
func Meets(t, floor string) bool { return slices.Contains(All, floor) && Compare(t, floor) >= 0 }

// Compare orders tiers from weak to strong, with an unknown one below all.
func Compare(a, b string) int { return slices.Index(All, a) - slices.Index(All, b) }

// Check returns an error unless t is a tier.
func Check(t string) error {
	if !slices.Contains(All, t) {
		return fmt.Errorf("there is no tier %.30q: use one of %s", t, strings.Join(All, ", "))
	}
	return nil
}
