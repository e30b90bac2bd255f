package server

import (
	"github.com/spf13/cobra"

	"hutch.dev/hutch/controlplane"
)

type mailFlags struct{}

func (f *mailFlags) addTo(*cobra.Command) {}

// apply prints mail if dev is set and no server is named.
func (f *mailFlags) apply(_ *controlplane.Config, dev bool) error { return nil }
