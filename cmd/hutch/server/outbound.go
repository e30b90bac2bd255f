package server

import (
	"cmp"
	"os"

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
	flags.StringVar(&c.Proxy, "upstream-proxy", "", "a CONNECT proxy for all outbound traffic, as http://HOST:PORT; with a password, set "+proxyVariable+" instead")
	flags.StringVar(&c.NoProxy, "no-proxy", "", "the names, domains and ranges to reach directly, with commas between")
	flags.BoolVar(&c.ProxyResolves, "proxy-resolves", false, "give the proxy names, not addresses; it must then refuse internal addresses itself")
	flags.StringSliceVar(&c.Resolvers, "resolver", nil, "a DNS server to use instead of the host's, as IP[:PORT]")
	flags.StringArrayVar(&c.CAFiles, "extra-ca", nil, "a file of CAs that Hutch and sandboxes are to trust too")
}

func (f *outboundFlags) connect() (err error) {
	f.outbound.Proxy = cmp.Or(f.outbound.Proxy, os.Getenv(proxyVariable))
	if f.network, err = outbound.New(f.outbound); err == nil {
		debian.Env = f.network.Env()
	}
	return err
}

// withOutbound gives the flags to a command that only downloads from Debian.
func withOutbound(cmd *cobra.Command) *cobra.Command {
	var f outboundFlags
	f.addTo(cmd)
	cmd.PreRunE = func(*cobra.Command, []string) error { return f.connect() }
	return cmd
}
