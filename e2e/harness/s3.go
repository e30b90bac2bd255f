package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// StartS3 starts SeaweedFS with the key "key" and the secret "secret", and returns its endpoint without waiting for it.
// It takes four ports from the first. No two packages may share them: it also has sockets in /tmp that are named by port.
func StartS3(t testing.TB, first int) (endpoint string, kill func()) {
	weed, err := exec.LookPath("weed")
	if err != nil {
		fmt.Printf("SKIPPED, NOT TESTED: %s, as SeaweedFS's weed is not on PATH. `./task test` installs it where micromamba is.\n", t.Name())
		t.Skip()
	}
	dir := t.TempDir()
	OK(t, os.WriteFile(filepath.Join(dir, "s3.json"), []byte(`{"identities": [
		{"name": "hutch", "credentials": [{"accessKey": "key", "secretKey": "secret"}], "actions": ["Admin", "Read", "Write", "List"]}]}`), 0o600))
	server := exec.Command(weed, "server", "-dir="+dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-volume.max=100",
		"-master.volumeSizeLimitMB=64", "-master.telemetry=false", "-s3", "-s3.config="+dir+"/s3.json")
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		server.Args = append(server.Args, fmt.Sprintf("-%s.port=%d", part, first+i))
	}
	server.Dir = dir
	OK(t, server.Start())
	kill = func() { _, _ = server.Process.Kill(), server.Wait() }
	t.Cleanup(kill)
	return fmt.Sprint("http://127.0.0.1:", first), kill
}
