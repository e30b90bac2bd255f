package faults

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/jackc/pgx/v5"
	"golang.org/x/sys/unix"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/osthread"
)

// database is PostgreSQL over TCP. The test's own way to it is never cut.
type database struct{ *service }

func (d database) url(role string) string {
	return fmt.Sprintf("postgres://%s@%s/postgres?sslmode=disable", role, d.address)
}

func (d database) start() {
	mountFilesystem(d.trial, d.dataDir())
	account := Must(user.Lookup("postgres"))
	uid, gid, cluster := Must(strconv.Atoi(account.Uid)), Must(strconv.Atoi(account.Gid)), filepath.Join(d.dataDir(), "cluster")
	program := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(slices.Max(Must(filepath.Glob("/usr/lib/postgresql/*/bin/"+name))), append([]string{"-D", cluster}, args...)...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr = "/", []string{"LC_ALL=C"}, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
		return cmd
	}
	check(os.Chown(d.dataDir(), uid, gid))
	if out, err := program("initdb", "--username=hutch", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync").CombinedOutput(); err != nil {
		d.fatalf("initdb: %v\n%s", err, out)
	}
	check(os.WriteFile(filepath.Join(cluster, "pg_hba.conf"), []byte("host all all 192.0.2.0/24 trust\n"), 0o600))
	d.forks = true
	d.command = func() (*exec.Cmd, error) {
		return program("postgres", "-k", "", "-h", d.address, "-c", "jit=off", "-c", "autovacuum_naptime=10s", "-c", "max_connections=300"), nil
	}
	d.answers = func() bool { return Err(d.try("SELECT 'up'")) == nil }
	d.service.start()
	d.cleanUp(func() { _ = d.stop(syscall.SIGINT) })
	d.awaitReady()
	d.query("CREATE ROLE hutch_app LOGIN")
}

func column(conn *pgx.Conn, sql string, args ...any) ([]string, error) {
	rows, _ := conn.Query(context.Background(), sql, args...)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

func (d database) with(use func(*pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, d.url("hutch"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return use(conn)
}

func (d database) try(sql string, args ...any) (rows []string, err error) {
	err = d.with(func(conn *pgx.Conn) (err error) {
		rows, err = column(conn, sql, args...)
		return err
	})
	return rows, err
}

// query is for when no fault is under way.
func (d database) query(sql string, args ...any) []string { return Must(d.try(sql, args...)) }

// dump keeps the tables that explain a failure.
func (d database) dump() {
	for _, table := range []string{"sandboxes", "snapshots", "nodes", "outages", "usage_windows", "audit_chain"} {
		rows, _ := d.try("SELECT to_json(t)::text FROM " + table + " t")
		check(os.WriteFile(d.path("logs", table+".jsonl"), []byte(strings.Join(rows, "\n")), 0o600))
	}
}

const bucket, storePrefix = "hutch", "store/"

// store is SeaweedFS.
type store struct{ *service }

func (s store) endpoint() string { return "http://" + s.address + ":8333" }

func (s store) client() *s3.Client {
	return s3.New(s3.Options{
		BaseEndpoint: new(s.endpoint()), UsePathStyle: true, Region: "us-east-1", RetryMaxAttempts: 1,
		Credentials: credentials.NewStaticCredentialsProvider("key", "secret", ""), HTTPClient: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}},
	})
}

func (s store) put(key string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	return Err(s.client().PutObject(ctx, &s3.PutObjectInput{Bucket: new(bucket), Key: &key, Body: strings.NewReader(strings.Repeat("x", 10_000))}))
}

func (s store) start() {
	mountFilesystem(s.trial, s.dataDir())
	identities := s.path("s3.json")
	check(os.WriteFile(identities, []byte(`{"identities": [
		{"name": "hutch", "credentials": [{"accessKey": "key", "secretKey": "secret"}], "actions": ["Admin", "Read", "Write", "List"]}]}`), 0o600))
	weed := Must(filepath.EvalSymlinks(Must(exec.LookPath("weed"))))
	s.command = func() (*exec.Cmd, error) {
		cmd := exec.Command(weed, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=0.0.0.0", "-s3", "-s3.config="+identities, "-s3.port.iceberg=0",
			"-volume.max=100", "-volume.minFreeSpace=0", "-master.volumeSizeLimitMB=1000", "-master.telemetry=false", "-master.peers=none")
		if cmd.Dir = s.dataDir(); strings.HasPrefix(weed, "/tmp/") {
			return cmd, nil
		} else if err := osthread.PrivateMounts(); err != nil {
			return nil, err
		}
		return cmd, unix.Mount("", "/tmp", "tmpfs", 0, "") // It has sockets there, which it would share with any other.
	}
	s.answers = func() bool { return s.put("answers") == nil }
	s.service.start()
	s.cleanUp(func() { _ = s.stop(syscall.SIGKILL) })
	s.await("there is a bucket", func() bool {
		err := Err(s.client().CreateBucket(context.Background(), &s3.CreateBucketInput{Bucket: new(bucket)}))
		return err == nil || strings.Contains(err.Error(), "BucketAlready")
	})
	s.awaitReady()
}

// objects returns Hutch's, but for the marker.
func (s store) objects() (keys []string) {
	pages := s3.NewListObjectsV2Paginator(s.client(), &s3.ListObjectsV2Input{Bucket: new(bucket), Prefix: new(storePrefix)})
	for pages.HasMorePages() {
		for _, object := range Must(pages.NextPage(context.Background())).Contents {
			if !strings.Contains(*object.Key, "/marker-") {
				keys = append(keys, *object.Key)
			}
		}
	}
	return keys
}
