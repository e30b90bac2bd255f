package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"hutch.dev/hutch/controlplane/keyring"
)

// The database that init makes in this machine's PostgreSQL. The owner is not called hutch, as the user of that name could then be it without a password.
const localDatabase, localOwner, localRole = "hutch", "hutch_owner", "hutch_app"

const elsewhere = "or name another's URLs with --database-url-file and --database-owner-url-file"

// asPostgres runs statements as the superuser, and returns what they print. On its input, they stay out of the list of processes.
func asPostgres(ctx context.Context, statements string) (string, error) {
	postgres := account{name: "postgres"}
	if _, err := exec.LookPath("psql"); err != nil || postgres.find() != nil {
		return "", errors.New("this host has no PostgreSQL: run `apt install postgresql`, " + elsewhere)
	}
	var complaints strings.Builder
	cmd := postgres.command(ctx, "psql", "--no-psqlrc", "--no-password", "--quiet", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1", "--set=VERBOSITY=terse")
	cmd.Stdin, cmd.Stderr = strings.NewReader("SET log_min_error_statement = panic; SET log_statement = none;\n"+statements), &complaints
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("this host's PostgreSQL did not do as asked: see that it runs, with `systemctl start postgresql`, %s. It said: %s",
			elsewhere, strings.TrimSpace(complaints.String()))
	}
	return strings.TrimSpace(string(out)), nil
}

// prepareLocalDatabase adds its URLs' files to values. A password is on disk before its role exists, and no role that exists is changed.
func (in *installer) prepareLocalDatabase(ctx context.Context, values map[string]string) error {
	files := map[string]string{localRole: "database-url", localOwner: "database-owner-url"}
	// One that is there and names another database is the operator's own.
	if kept := in.readURL(files[localRole]); kept != nil && (kept.User.Username() != localRole || kept.Hostname() != "127.0.0.1") {
		for _, name := range files {
			if exists(filepath.Join(in.dir, name)) {
				values[name+"-file"] = name
			}
		}
		return nil
	}
	facts, err := asPostgres(ctx, fmt.Sprintf(`SHOW server_version_num; SHOW port;
		SELECT rolname FROM pg_roles WHERE rolname IN ('%s', '%s');
		SELECT 'another''s' FROM pg_database WHERE datname = '%s' AND pg_get_userbyid(datdba) <> '%[1]s';`, localOwner, localRole, localDatabase))
	if err != nil {
		return err
	}
	found := append(strings.Fields(facts), "", "")
	if version, _ := strconv.Atoi(found[0]); version < 15_0000 {
		return fmt.Errorf("this host's PostgreSQL is at version %d, and Hutch needs 15 or later: upgrade it, %s", version/1_0000, elsewhere)
	} else if strings.Contains(facts, "another's") {
		return fmt.Errorf("this host's PostgreSQL has a database %s that `hutch init` did not make: rename it, %s", localDatabase, elsewhere)
	}
	for role, name := range files {
		if strings.Contains(facts, role) && in.readURL(name) == nil {
			return fmt.Errorf("this host's PostgreSQL has the role %s already, and %s lacks its URL in %s: restore that file, %s", role, in.dir, name, elsewhere)
		}
	}
	var statements strings.Builder
	for role, name := range files {
		address := in.readURL(name)
		if address == nil {
			address = &url.URL{Scheme: "postgres", User: url.UserPassword(role, rand.Text()), Host: "127.0.0.1:" + found[1], Path: localDatabase}
			if err := writeFile(filepath.Join(in.dir, name), []byte(address.String()+"\n"), 0o600); err != nil {
				return err
			}
		}
		if values[name+"-file"] = name; !strings.Contains(facts, role) {
			password, _ := address.User.Password()
			fmt.Fprintf(&statements, "CREATE ROLE %s LOGIN PASSWORD '%s';\n", role, strings.ReplaceAll(password, "'", "''"))
		}
	}
	fmt.Fprintf(&statements, `SELECT 'CREATE DATABASE %[1]s OWNER %[2]s TEMPLATE template0 ENCODING UTF8 LOCALE "C"'
		WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = '%[1]s') \gexec
		REVOKE ALL ON DATABASE %[1]s FROM PUBLIC; GRANT CONNECT ON DATABASE %[1]s TO %[3]s;`, localDatabase, localOwner, localRole)
	_, err = asPostgres(ctx, statements.String())
	return err
}

// readURL returns nil unless a file beside the configuration has one.
func (in *installer) readURL(name string) *url.URL {
	text, err := os.ReadFile(filepath.Join(in.dir, name))
	if err != nil {
		return nil
	}
	address, err := url.Parse(strings.TrimSpace(string(text)))
	if err != nil {
		return new(url.URL) // A connection string of another form.
	}
	return address
}

// prepareKeys makes new ones only for a database that has never had any.
func (in *installer) prepareKeys(ctx context.Context, path string) error {
	if exists(path) {
		return nil
	}
	settings, err := pgx.ParseConfig(secretOf(databaseVariable))
	if err != nil || secretOf(databaseVariable) == "" { // err may quote the password.
		return fmt.Errorf("%s needs database-url-file under serve, naming a file with a PostgreSQL URL", in.path)
	}
	conn, err := pgx.ConnectConfig(ctx, settings)
	if err != nil {
		return fmt.Errorf("the database can't be reached: %w", err)
	}
	defer conn.Close(ctx)
	var used bool
	const undefinedTable = "42P01"
	err = conn.QueryRow(ctx, "SELECT EXISTS (SELECT FROM installation)").Scan(&used)
	if e, ok := errors.AsType[*pgconn.PgError](err); err != nil && (!ok || e.Code != undefinedTable) {
		return fmt.Errorf("the database can't be read: %w", err)
	} else if used {
		return fmt.Errorf("the database has an installation, which new keys would not open: copy its keys to %s, from another replica or from your backup", path)
	}
	return keyring.Create(path)
}
