package e2b

type portOptions struct{}

func (n *creation) planPorts() error { return nil }
