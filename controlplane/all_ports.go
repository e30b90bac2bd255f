package controlplane

// AllPorts are the terms on which every port of a sandbox is a preview.
type AllPorts struct{}
