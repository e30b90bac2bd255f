package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/e2e/world"
)

// proxy is a running baseline for egress.
type proxy struct {
	name, address string
	stop          func()
}

// proxies have no rules, no cache and no log, which can only make them faster.
var proxies = []struct {
	program, config string
	flags           []string
}{
	{"squid", "http_port 127.0.0.1:%s\nhttp_access allow all\ncache deny all\naccess_log none\ncache_log /dev/null\npid_filename none\npinger_enable off\n" +
		"dns_nameservers " + world.Resolver + "\nvisible_hostname bench\nshutdown_lifetime 0 seconds\n", []string{"-N", "-n", "hutchbench", "-f"}},
	{"tinyproxy", "Listen 127.0.0.1\nPort %s\nMaxClients 1000\nTimeout 600\nLogLevel Critical\n", []string{"-d", "-c"}},
}

func (b *bench) startProxy(ctx context.Context, i int) (proxy, error) {
	p, config := proxy{name: proxies[i].program, address: harness.FreeAddress()}, filepath.Join(b.dir, "proxy.conf")
	_, port, _ := net.SplitHostPort(p.address)
	if err := os.WriteFile(config, fmt.Appendf(nil, proxies[i].config, port), 0o644); err != nil {
		return p, err
	}
	cmd := exec.CommandContext(ctx, p.name, append(proxies[i].flags, config)...)
	if err := cmd.Start(); err != nil {
		return p, fmt.Errorf("%w: `./task bench` installs it", err)
	}
	p.stop = func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // Killed, Squid would leave files in /dev/shm.
		_ = cmd.Wait()
	}
	for range 100 {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.address); err == nil {
			return p, conn.Close()
		}
		time.Sleep(100 * time.Millisecond)
	}
	p.stop()
	return p, fmt.Errorf("%s did not start", p.name)
}
