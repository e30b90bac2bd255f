package server

import (
	"errors"
	"net"
	"net/mail"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/controlplane/acme"
	"hutch.dev/hutch/internal/outbound"
	"hutch.dev/hutch/internal/secret"
)

// acmeFlags name a CA, and the way to prove to it who has the preview domain.
type acmeFlags struct {
	acme.Config
	dns string
}

func (f *acmeFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.Directory, "acme", "", "serve HTTPS with certificates from the ACME directory at this URL, and accept its CA's terms")
	flags.StringVar(&f.Email, "acme-email", "", "where that CA can reach you")
	flags.StringVar(&f.dns, "acme-dns", "", "what changes DNS, as the previews' wildcard needs: rfc2136:HOST[:PORT] with a TSIG key, or exec:PROGRAM")
}

// prepare completes Config. previews may be nil, and so is home if its URL is wrong.
func (f *acmeFlags) prepare(home, previews *url.URL, network *outbound.Network) error {
	if f.Directory, f.Email = strings.TrimSpace(f.Directory), strings.TrimSpace(f.Email); home != nil {
		f.Host = home.Hostname()
	}
	if previews != nil {
		f.PreviewDomain = previews.Hostname()
	}
	var badDNS error
	if f.dns != "" {
		f.DNS, badDNS = acme.ParseDNS(f.dns, secret.New(secretOf(acme.KeyVariable)), network)
	}
	u, badURL := url.Parse(f.Directory)
	address, badEmail := mail.ParseAddress(f.Email)
	return errors.Join(
		unless(badURL == nil && u.Scheme == "https" && u.Host != "", "--acme is %q, and takes the https URL of a CA's directory", f.Directory),
		unless(f.Email == "" || badEmail == nil && address.Address == f.Email, "--acme-email is %q, which is no email address", f.Email),
		unless(net.ParseIP(f.Host) == nil, "--acme needs a name to get a certificate for, and Hutch is at %s: give --public-url https://NAME", f.Host),
		unless(!strings.HasSuffix(f.PreviewDomain, ".localhost"), "no CA has certificates for %s: give --preview-url https://DOMAIN", f.PreviewDomain),
		unless(previews == nil || f.dns != "", "previews need a wildcard certificate, which a CA gives only for a change in DNS: give --acme-dns, or use --tls-cert"),
		of("acme-dns", badDNS),
	)
}
