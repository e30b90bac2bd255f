package world

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
)

// The ports of servers that don't speak HTTP.
const (
	EchoPort   = 7000 // Over TCP and UDP.
	BannerPort = 7001 // First sends Banner, and then echoes. So do SMTP's ports.
	SourcePort = 7002 // Sends zeros without end.
	SinkPort   = 7003 // Takes all.
	ClosedPort = 7009 // Has no server.

	Banner = "220 the server speaks first\r\n"
)

func (w *World) listen(address string, serve func(*net.TCPConn)) error {
	listener, err := new(net.ListenConfig).Listen(w.ctx, "tcp", address)
	if err != nil {
		return err
	}
	w.own(listener)
	w.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			w.running.Go(func() {
				defer w.own(conn)()
				serve(conn.(*net.TCPConn))
			})
		}
	})
	return nil
}

func (w *World) serveRaw() (err error) {
	echo := func(conn *net.TCPConn) {
		_, _ = io.CopyBuffer(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}, make([]byte, 4096))
	}
	greet := func(conn *net.TCPConn) {
		w.note("tcp %s", conn.LocalAddr())
		_, _ = io.WriteString(conn, Banner)
		echo(conn)
	}
	for port, serve := range map[int]func(*net.TCPConn){
		EchoPort: echo, BannerPort: greet, 25: greet, 465: greet, 587: greet,
		SourcePort: func(conn *net.TCPConn) {
			for zeros, err := make([]byte, 256<<10), error(nil); err == nil; {
				_, err = conn.Write(zeros)
			}
		},
		SinkPort: func(conn *net.TCPConn) {
			_, _ = io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{conn}, make([]byte, 256<<10))
		},
	} {
		err = errors.Join(err, w.listen(fmt.Sprint(":", port), serve))
	}
	udp, udpErr := new(net.ListenConfig).ListenPacket(w.ctx, "udp", fmt.Sprint(Server, ":", EchoPort))
	if udpErr != nil {
		return udpErr
	}
	w.own(udp)
	w.running.Go(func() {
		for buf := make([]byte, 64<<10); ; {
			n, from, err := udp.ReadFrom(buf)
			if err != nil {
				return
			}
			_, _ = udp.WriteTo(buf[:n], from)
		}
	})
	return err
}

// serveProxy takes every name to Server, as a company's proxy knows names that its nodes can't resolve.
func (w *World) serveProxy() error {
	return w.listen(Proxy, func(conn *net.TCPConn) {
		req, err := http.ReadRequest(bufio.NewReader(conn))
		if err != nil || req.Method != http.MethodConnect || req.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(ProxyUser)) {
			_, _ = io.WriteString(conn, "HTTP/1.1 407 Who\r\n\r\n")
			return
		}
		w.note("proxy %s", req.Host)
		_, port, _ := net.SplitHostPort(req.Host)
		server, err := new(net.Dialer).DialContext(w.ctx, "tcp", Server+":"+port)
		if err != nil {
			_, _ = io.WriteString(conn, "HTTP/1.1 502 No\r\n\r\n")
			return
		}
		defer w.own(server)()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		w.running.Go(func() {
			_, _ = io.Copy(server, conn)
			_ = server.(*net.TCPConn).CloseWrite()
		})
		_, _ = io.Copy(conn, server)
	})
}
