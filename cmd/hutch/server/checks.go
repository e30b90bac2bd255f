package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"hutch.dev/hutch/cmd/hutch/config"
	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/controlplane/vault"
)

// Checks of settings. Each names its flag, which is how its error gets a file and a line.

// of has each error in err name a flag.
func of(flag string, err error) error { return config.Of(flag, err) }

// unless returns an error if ok is false.
func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func within(flag string, value, least, most int) error {
	return unless(value >= least && value <= most, "--%s is from %d to %d, not %d", flag, least, most, value)
}

// checkAddress is for one to listen on.
func checkAddress(flag, address string) error {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = net.DefaultResolver.LookupPort(context.Background(), "tcp", port)
	}
	return unless(err == nil, "--%s is %q, and takes HOST:PORT, or :PORT for every address", flag, address)
}

func checkDatabaseURLs(c controlplane.Config) error {
	check := func(variable, text string) error {
		_, err := pgxpool.ParseConfig(text) // Its error may quote the password.
		return unless(text == "" || err == nil, "the URL of %s is not a PostgreSQL connection string, or names a certificate that can't be read", variable)
	}
	return errors.Join(
		unless(c.DatabaseURL != "", "set %s to a PostgreSQL URL, or name a file that has one with --database-url-file; or run `hutch dev`, which brings its own", databaseVariable),
		check(databaseVariable, c.DatabaseURL), check(ownerVariable, c.OwnerURL))
}

// checkKeys reads the keyring and the wrapping keys. There is no default for the first, and a placeholder is refused.
func checkKeys(ctx context.Context, c controlplane.Config, path string, wrap wrapFlag) error {
	keys, err := keyring.Load(path)
	if err = of("keys", err); path == "" {
		err = errors.New("--keys is missing, and has no default: name the file that `hutch init` or `hutch admin create-keys` wrote")
	}
	for _, text := range wrap {
		if keys != nil || !strings.HasPrefix(text, "passphrase:") { // The keyring salts that.
			_, bad := vault.ParseWrapper(ctx, text, keys, c.Outbound)
			err = errors.Join(err, of("wrap-key", bad))
		}
	}
	return err
}

// listenerAt stands in for one that is not open yet, for the URL that it will have.
func listenerAt(address string) net.Addr {
	host, name, _ := net.SplitHostPort(address)
	port, _ := net.DefaultResolver.LookupPort(context.Background(), "tcp", name)
	if ip := net.ParseIP(host); ip != nil {
		return &net.TCPAddr{IP: ip, Port: cmp.Or(port, 1)}
	}
	return &net.TCPAddr{IP: net.IPv4zero, Port: cmp.Or(port, 1)}
}
