// Package world is a stand-in for the internet: a resolver, package mirrors, an API and other servers, in a network
// namespace that has no route out.
package world

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// The world's addresses. All but the private one are set aside for documentation.
const (
	Server    = "203.0.113.10" // Has every name under .test, the mirrors' names, and the manual's api.example.com.
	Other     = "203.0.113.11" // The same servers at another address.
	Resolver  = "203.0.113.53"
	Private   = "10.77.0.10"        // Has private.test.
	Node      = "198.51.100.1"      // Has node.test, and is an interface's.
	Proxy     = "203.0.113.80:3128" // A CONNECT proxy that wants ProxyUser.
	ProxyUser = "hutch:proxy-password"
)

// OutsideVariable holds the path of the network namespace that the world was entered from.
const OutsideVariable = "HUTCH_TEST_OUTSIDE"

// Enter runs this program again in a new network namespace, and exits as that does. There it returns.
// Outside runs first, while there is still a network.
func Enter(outside func() error) {
	var err error
	if os.Getenv(OutsideVariable) != "" {
		if err = addAddresses(); err == nil {
			return
		}
	} else if err = outside(); err == nil {
		cmd := exec.CommandContext(context.Background(), Self(), os.Args[1:]...)
		cmd.Env = append(os.Environ(), fmt.Sprintf("%s=/proc/%d/ns/net", OutsideVariable, os.Getpid()))
		cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET}
		signal.Notify(make(chan os.Signal, 1), os.Interrupt) // The terminal sends it to both.
		if err = cmd.Run(); cmd.ProcessState != nil {
			os.Exit(cmd.ProcessState.ExitCode())
		}
	}
	fmt.Println("FAIL, NOTHING TESTED: enter a network namespace, which needs root:", err)
	os.Exit(1)
}

// Self returns the path of the running program.
func Self() string {
	path, _ := os.Executable()
	return path
}

func addAddresses() error {
	here, _ := os.Readlink("/proc/self/ns/net")
	if outside, err := os.Readlink(os.Getenv(OutsideVariable)); err != nil || outside == here {
		return errors.New(OutsideVariable + " is set, and this is no namespace of the tests' own")
	}
	lo, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	node, _ := netlink.ParseAddr(Node + "/32")
	err = errors.Join(netlink.LinkSetUp(lo), netlink.AddrReplace(lo, node))
	// By routes, so that they are no interface's, which would make them the node's.
	for _, text := range []string{Server + "/24", Private + "/24"} {
		_, prefix, _ := net.ParseCIDR(text)
		err = errors.Join(err, netlink.RouteReplace(&netlink.Route{
			LinkIndex: lo.Attrs().Index, Dst: prefix, Type: unix.RTN_LOCAL, Scope: unix.RT_SCOPE_HOST, Table: unix.RT_TABLE_LOCAL,
		}))
	}
	return err
}

// World is the running servers.
type World struct {
	// Dir has CAFile, and the mirrors' files.
	Dir, CAFile string
	// OAuth is the provider at https://oauth.test.
	OAuth *Provider
	// Issuer is the OpenID provider at IssuerURL.
	Issuer *Issuer

	ctx     context.Context
	stop    func()
	running sync.WaitGroup

	mu    sync.Mutex
	seen  []string
	names map[string][]string
	texts map[string][]string
}

// Start starts the servers. The process must have entered the world.
func Start() (_ *World, err error) {
	if os.Getenv(OutsideVariable) == "" {
		return nil, errors.New("the world starts only in its own namespace")
	}
	w := &World{names: map[string][]string{"private.test": {Private}, "node.test": {Node}, "missing.test": nil}, texts: map[string][]string{}}
	w.ctx, w.stop = context.WithCancel(context.Background())
	w.OAuth, w.Issuer = newProvider(w), newIssuer()
	if w.Dir, err = os.MkdirTemp("/var/tmp", "hutch-world-"); err != nil {
		return nil, err
	}
	if err := errors.Join(w.serveDNS(), w.serveWeb(), w.serveRaw(), w.serveProxy()); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

// Flags make a Hutch use the world's resolver, and trust its CA.
func (w *World) Flags() []string { return []string{"--resolver", Resolver, "--extra-ca", w.CAFile} }

// Close stops the servers.
func (w *World) Close() error {
	w.stop()
	w.running.Wait()
	return os.RemoveAll(w.Dir)
}

// own closes c with the world, or earlier if the returned function is called.
func (w *World) own(c io.Closer) func() {
	stop := context.AfterFunc(w.ctx, func() { c.Close() })
	return func() {
		stop()
		c.Close()
	}
}

func (w *World) note(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen = append(w.seen, fmt.Sprintf(format, args...))
}

// Seen returns the queries and requests that have reached the world and contain text.
func (w *World) Seen(text string) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.seen), func(line string) bool { return !strings.Contains(line, text) })
}
