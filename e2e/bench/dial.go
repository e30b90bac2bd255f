package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"hutch.dev/hutch/e2e/world"
)

const (
	connections = 200
	bulk        = 512 << 20
)

// dial is the client that egress is measured with, in a sandbox or beside a proxy: KIND [PROXY].
// It prints the nanoseconds that a connection takes, or a transfer.
func dial(args []string) {
	took, err := client(strings.Join(args[1:], "")).measure(args[0])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(int64(took))
}

// client is the address of its CONNECT proxy, if it has one.
type client string

// connect returns a connection to the server.
func (proxy client) connect(host string, port int) (net.Conn, error) {
	address := net.JoinHostPort(host, fmt.Sprint(port))
	if proxy == "" {
		return new(net.Dialer).DialContext(context.Background(), "tcp", address)
	}
	conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", string(proxy))
	if err != nil {
		return nil, err
	}
	_, err = fmt.Fprintf(conn, "CONNECT %s HTTP/1.0\r\n\r\n", address)
	for head, buf := "", make([]byte, 512); err == nil && !strings.Contains(head, "\r\n\r\n"); {
		var n int
		n, err = conn.Read(buf)
		head += string(buf[:n])
	}
	return conn, err
}

func (proxy client) measure(kind string) (time.Duration, error) {
	// The proxy is spared the lookup that Hutch makes.
	host := world.Server
	if proxy == "" {
		addresses, err := net.DefaultResolver.LookupHost(context.Background(), "bench.test")
		if err != nil {
			return 0, err
		}
		host = addresses[0]
	}
	buf := make([]byte, 256<<10)
	timed := func(port int, use func(net.Conn) error) (time.Duration, error) {
		began := time.Now()
		conn, err := proxy.connect(host, port)
		if err != nil {
			return 0, err
		}
		defer conn.Close()
		err = use(conn)
		return time.Since(began), err
	}
	switch kind {
	case "download":
		return timed(world.SourcePort, func(conn net.Conn) (err error) {
			for left, n := bulk, 0; left > 0 && err == nil; left -= n {
				n, err = conn.Read(buf)
			}
			return err
		})
	case "upload":
		return timed(world.SinkPort, func(conn net.Conn) (err error) {
			for left := bulk; left > 0 && err == nil; left -= len(buf) {
				_, err = conn.Write(buf)
			}
			return err
		})
	}
	all := make([]time.Duration, connections)
	for i := range all {
		var err error
		all[i], err = timed(world.EchoPort, func(conn net.Conn) error {
			if _, err := conn.Write(buf[:16]); err != nil {
				return err
			}
			_, err := io.ReadFull(conn, buf[:16])
			return err
		})
		if err != nil {
			return 0, err
		}
	}
	slices.Sort(all)
	return all[len(all)/2], nil
}
