package server

import (
	"errors"
	"fmt"
	"net"
	"net/mail"
	"net/url"
	"os"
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
	flags.StringVar(&f.dns, "acme-dns", "", "what changes DNS, as the previews' wildcard needs: rfc2136:HOST[:PORT] with "+acme.KeyVariable+", or exec:PROGRAM")
}

// prepare completes Config. previews may be nil.
func (f *acmeFlags) prepare(home, previews *url.URL, network *outbound.Network) (err error) {
	f.Directory, f.Email, f.Host = strings.TrimSpace(f.Directory), strings.TrimSpace(f.Email), home.Hostname()
	if u, err := url.Parse(f.Directory); err != nil || u.Scheme != "https" || u.Host == "" {
		return fmt.Errorf("--acme is %q, and takes the https URL of a CA's directory", f.Directory)
	} else if address, err := mail.ParseAddress(f.Email); f.Email != "" && (err != nil || address.Address != f.Email) {
		return fmt.Errorf("--acme-email is %q, which is no email address", f.Email)
	} else if net.ParseIP(f.Host) != nil {
		return fmt.Errorf("--acme needs a name to get a certificate for, and Hutch is at %s: give --public-url https://NAME", f.Host)
	}
	if previews != nil {
		if f.PreviewDomain = previews.Hostname(); strings.HasSuffix(f.PreviewDomain, ".localhost") {
			return fmt.Errorf("no CA has certificates for %s: give --preview-url https://DOMAIN", f.PreviewDomain)
		} else if f.dns == "" {
			return errors.New("previews need a wildcard certificate, which a CA gives only for a change in DNS: give --acme-dns, or use --tls-cert")
		}
	}
	if f.dns != "" {
		if f.DNS, err = acme.ParseDNS(f.dns, secret.New(os.Getenv(acme.KeyVariable)), network); err != nil {
			return fmt.Errorf("--acme-dns: %w", err)
		}
	}
	return nil
}
