package server

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/controlplane/mail"
	"hutch.dev/hutch/internal/secret"
)

const smtpPasswordVariable = "HUTCH_SMTP_PASSWORD" //nolint:gosec // A name.

type mailFlags struct{ server, from string }

func (f *mailFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.server, "smtp", "", "the mail server, as smtp://[USER@]HOST[:PORT] for STARTTLS or smtps://… for TLS")
	cmd.Flags().StringVar(&f.from, "mail-from", "", "the address that mail comes from")
}

// apply prints mail if dev is set and no server is named.
func (f *mailFlags) apply(config *controlplane.Config, dev bool) error {
	switch {
	case (f.server == "") != (f.from == ""):
		return errors.New("--smtp and --mail-from go together")
	case f.server != "":
		password := secret.New(strings.TrimRight(secretOf(smtpPasswordVariable), "\r\n"))
		mailer, err := mail.NewSMTP(f.server, password, f.from, config.Outbound)
		if err != nil {
			return fmt.Errorf("--smtp, --mail-from or %s: %w", smtpPasswordVariable, err)
		}
		config.Mail.Mailer = mailer
	case dev:
		config.Mail.Mailer = mail.Printer{Out: os.Stdout}
	}
	return nil
}
