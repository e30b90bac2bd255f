package server

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/internal/outbound"
	"hutch.dev/hutch/nodefleet/debian"
)

const proxyVariable = "HUTCH_UPSTREAM_PROXY"

// outboundFlags describe the network around Hutch, for every command that reaches out.
type outboundFlags struct {
	outbound outbound.Config
	// network is set by connect.
	network *outbound.Network
}

func (f *outboundFlags) addTo(cmd *cobra.Command) {
	flags, c := cmd.Flags(), &f.outbound
	flags.StringVar(&c.Proxy, "upstream-proxy", "", "a CONNECT proxy for all outbound traffic, as http://HOST:PORT; with a password, use --upstream-proxy-file instead")
	flags.StringVar(&c.NoProxy, "no-proxy", "", "the names, domains and ranges to reach directly, with commas between")
	flags.BoolVar(&c.ProxyResolves, "proxy-resolves", false, "give the proxy names, not addresses; it must then refuse internal addresses itself")
	flags.StringSliceVar(&c.Resolvers, "resolver", nil, "a DNS server to use instead of the host's, as IP[:PORT]")
	flags.StringArrayVar(&c.CAFiles, "extra-ca", nil, "a file of CAs that Hutch and sandboxes are to trust too")
}

// connect leaves a network even if it fails, for the checks that follow.
func (f *outboundFlags) connect() (err error) {
	f.outbound.Proxy = cmp.Or(f.outbound.Proxy, secretOf(proxyVariable))
	f.outbound.StoreTLS = minTLS()
	if f.network, err = outbound.New(f.outbound); err == nil {
		debian.Env = f.network.Env()
		return nil
	}
	f.network, _ = outbound.New(outbound.Config{})
	var problems []error
	try := func(source string, part outbound.Config) {
		if _, err := outbound.New(part); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", source, err))
		}
	}
	try("--upstream-proxy or "+proxyVariable, outbound.Config{Proxy: f.outbound.Proxy})
	for _, resolver := range f.outbound.Resolvers {
		try("--resolver", outbound.Config{Resolvers: []string{resolver}})
	}
	for _, path := range f.outbound.CAFiles {
		try("--extra-ca", outbound.Config{CAFiles: []string{path}})
	}
	return cmp.Or(errors.Join(problems...), err)
}

// withOutbound gives the flags to a command that only downloads from Debian.
func withOutbound(cmd *cobra.Command) *cobra.Command {
	var f outboundFlags
	f.addTo(cmd)
	cmd.PreRunE = func(*cobra.Command, []string) error { return f.connect() }
	return cmd
}
