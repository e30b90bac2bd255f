package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"time"

	"hutch.dev/hutch/e2e/app"
	"hutch.dev/hutch/nodefleet/box"
	hutch "hutch.dev/hutch/sdk/go"
)

const previewRounds, appPort, pythonPort = 7, 3917, 3918

var appAddress = fmt.Sprint("127.0.0.1:", appPort)

// preview measures against a fast server, and against one that closes each connection and has a backlog of five.
func (b *bench) preview(ctx context.Context, in *installation) error {
	sb, err := in.client.Create(ctx, hutch.Options{VCPU: 2})
	if err != nil {
		return err
	}
	defer sb.Terminate(ctx) //nolint:errcheck // The installation's end does it too.
	_, err = sb.Start(ctx, hutch.Shell(fmt.Sprint("echo Hello >hello; python3 -m http.server 2>/dev/null ", pythonPort)))
	if err = errors.Join(err, app.Start(ctx, sb, appAddress)); err != nil {
		return err
	}
	if _, err := b.compareWithNginx(ctx, sb, "Python's http.server", pythonPort, 4); err != nil {
		return err
	}
	address, err := b.compareWithNginx(ctx, sb, "a Go server", appPort, 64)
	if err != nil {
		return err
	}
	return b.revocations(ctx, sb, "127.0.0.1:"+address.Port(), address.Host)
}

// compareWithNginx runs wrk through a link's preview and through nginx, in turn. Only a kernel sandbox has a loopback that nginx can share.
func (b *bench) compareWithNginx(ctx context.Context, sb *hutch.Sandbox, server string, port, connections int) (*url.URL, error) {
	p, err := sb.Expose(ctx, port, hutch.ExposeOptions{Share: "link"})
	if err != nil {
		return nil, err
	}
	address, _ := url.Parse(p.Url)
	doors := []string{"127.0.0.1:" + address.Port()}
	if b.runtime == box.Kernel {
		nginx, err := b.startNginx(ctx, port)
		if err != nil {
			return nil, err
		}
		defer nginx.stop()
		doors = append(doors, nginx.address)
	}
	time.Sleep(2 * time.Second) // For the servers to start.
	rates := make([][]float64, len(doors))
	for range previewRounds {
		for i, door := range doors {
			rate, err := wrk(ctx, fmt.Sprint("-c", connections), "-H", "Host: "+address.Host, "-H", hutch.PreviewTokenHeader+": "+p.Link.Token, "http://"+door+"/hello")
			if err != nil {
				return nil, err
			}
			rates[i] = append(rates[i], rate)
		}
	}
	median := func(i int) float64 { return slices.Sorted(slices.Values(rates[i]))[previewRounds/2] }
	if measure, own := "preview, requests to "+server, fmt.Sprintf("%.0f a second", median(0)); len(doors) == 1 {
		b.report(measure, own, "", "", true)
	} else {
		b.report(measure, own, fmt.Sprintf("nginx %.0f", median(1)), fmt.Sprintf("at least half: %.2f", median(0)/median(1)), 2*median(0) >= median(1))
	}
	return address, nil
}

var wrkRate = regexp.MustCompile(`Requests/sec: +([0-9.]+)`)

func wrk(ctx context.Context, args ...string) (float64, error) {
	out, err := exec.CommandContext(ctx, "wrk", append([]string{"-t1", "-d3s"}, args...)...).CombinedOutput()
	rate := wrkRate.FindSubmatch(out)
	if err != nil || rate == nil || bytes.Contains(out, []byte("Non-2xx")) || bytes.Contains(out, []byte("errors")) {
		return 0, errors.Join(err, fmt.Errorf("wrk, which `./task bench` installs, did not run cleanly: %s", out))
	}
	return strconv.ParseFloat(string(rate[1]), 64)
}

// nginxConfig has no log and no check, and keeps its connections to the app.
const nginxConfig = `daemon off; worker_processes 1; pid nginx.pid; events { worker_connections 1024; }
http {
	access_log off; keepalive_requests 100000000;
	upstream app { server 127.0.0.1:%d; keepalive 128; keepalive_requests 100000000; }
	server { listen %s; location / { proxy_pass http://app; proxy_http_version 1.1; proxy_set_header Connection ""; } }
}`

// startNginx runs it in the app's network namespace, with a listener that it inherits from this one.
func (b *bench) startNginx(ctx context.Context, port int) (p proxy, err error) {
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	i := slices.IndexFunc(commands, func(path string) bool {
		argv, _ := os.ReadFile(path)
		return bytes.Contains(argv, []byte(app.Argument+"\x00"+appAddress))
	})
	if i < 0 {
		return p, errors.New("the app's process was not found")
	}
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return p, err
	}
	defer listener.Close()
	socket, err := listener.File()
	defer socket.Close() //nolint:staticcheck // A nil file can be closed.
	p.address = listener.Addr().String()
	if err = errors.Join(err, os.WriteFile(filepath.Join(b.dir, "nginx.conf"), fmt.Appendf(nil, nginxConfig, port, p.address), 0o644)); err != nil {
		return p, err
	}
	cmd := exec.CommandContext(ctx, "nsenter", "--net="+filepath.Dir(commands[i])+"/ns/net", "nginx", "-p", b.dir, "-c", "nginx.conf", "-e", "/dev/null")
	cmd.Env, cmd.ExtraFiles, cmd.Stderr = append(os.Environ(), "NGINX=3;"), []*os.File{socket}, os.Stderr
	p.stop = func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	}
	return p, cmd.Start()
}

// revocations times how long a stream outlives the call that ends its link, and then its sandbox.
func (b *bench) revocations(ctx context.Context, sb *hutch.Sandbox, door, host string) error {
	const count = 20
	var took timings
	for i := range count + 1 {
		link, err := sb.CreateLink(ctx, time.Hour, appPort)
		if err != nil {
			return err
		}
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+door+"/events?hutch_token="+link.Token, nil)
		req.Host = host
		res, err := http.DefaultClient.Do(req)
		if err != nil || res.StatusCode != http.StatusOK {
			return errors.Join(err, errors.New("a stream did not open"))
		}
		start, ended := time.Now(), make(chan time.Duration)
		go func() {
			_, _ = io.Copy(io.Discard, res.Body)
			ended <- time.Since(start)
		}()
		if i < count {
			err = sb.RevokeLink(ctx, link.Id)
		} else {
			err = sb.Terminate(ctx)
		}
		if err != nil {
			return err
		}
		took = append(took, <-ended)
		res.Body.Close()
	}
	for what, worst := range map[string]time.Duration{"a revocation, at worst": slices.Max(took[:count]), "terminate": took[count]} {
		b.report("preview, a stream's end after "+what, fmt.Sprint(worst.Milliseconds(), " ms"), "", "within 1 s", worst < time.Second)
	}
	return nil
}
