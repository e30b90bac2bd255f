package egress

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"hutch.dev/hutch/internal/netrecord"
	"hutch.dev/hutch/internal/outbound"
	"hutch.dev/hutch/nodefleet/egress/trap"
)

const (
	// udpIdle ends a flow on which nothing has passed.
	udpIdle = time.Minute
	// udpQueue bounds the bytes of one sandbox's datagrams that wait for their flows.
	udpQueue = 4 << 20
)

// udpFlows are the datagrams that wait, by path.
type udpFlows struct {
	mu     sync.Mutex
	queues map[trap.Path]chan []byte
	bytes  int
}

func (l *link) serveUDP() {
	flows := &udpFlows{queues: map[trap.Path]chan []byte{}}
	for {
		path, payload, err := l.trap.Receive()
		if err != nil {
			return
		}
		if path.To.Port() != dnsPort {
			l.queue(flows, path, payload)
		} else if query := parseQuery(payload); query == nil {
			l.trap.Refuse(path)
		} else if refusal := l.overRate(query); refusal != nil {
			l.trap.Reply(path, refusal)
		} else {
			l.work.Go(func() { l.trap.Reply(path, l.answer(l.ctx, query)) })
		}
	}
}

// queue hands a datagram to its flow, which it starts if need be. Like any router, it drops what it has no room for.
func (l *link) queue(flows *udpFlows, path trap.Path, payload []byte) {
	flows.mu.Lock()
	defer flows.mu.Unlock()
	queue := flows.queues[path]
	if queue == nil {
		if !l.newConnections.Allow() {
			return
		}
		queue = make(chan []byte, 64)
		flows.queues[path] = queue
		l.work.Go(func() {
			refused := l.relayUDP(flows, path, queue)
			flows.mu.Lock()
			defer flows.mu.Unlock()
			for delete(flows.queues, path); len(queue) > 0; {
				flows.bytes -= len(<-queue)
			}
			if refused {
				l.trap.Refuse(path)
			}
		})
	}
	if flows.bytes+len(payload) <= udpQueue && len(queue) < cap(queue) {
		flows.bytes += len(payload)
		queue <- payload
	}
}

// relayUDP returns when the flow is over, and reports whether the sandbox is to be told.
func (l *link) relayUDP(flows *udpFlows, path trap.Path, queue chan []byte) (refused bool) {
	f := l.newFlow(l.ctx, netrecord.UDP, l.names.target(path.To, true), "")
	defer f.end()
	if !l.take() {
		f.deny(tooMany)
		return true
	}
	defer l.release()
	// Nothing tells when a sender has given up.
	began := time.Now()
	route, ok := f.findRoute(func() bool { return time.Since(began) > udpIdle })
	if !ok {
		return true
	}
	upstream, err := l.service.Network.DialUDP(route)
	if err != nil {
		f.fail(outbound.Explain(err))
		return true
	}
	defer context.AfterFunc(f.ctx, func() { upstream.Close() })()
	defer upstream.Close()
	_ = upstream.SetReadDeadline(time.Now().Add(udpIdle))
	ended := make(chan error, 1)
	go func() { ended <- l.returnUDP(f, path, upstream) }()
	for {
		select {
		case payload := <-queue:
			flows.mu.Lock()
			flows.bytes -= len(payload)
			flows.mu.Unlock()
			if f.countSent(len(payload)) == nil {
				_ = upstream.SetReadDeadline(time.Now().Add(udpIdle))
				if _, err := upstream.Write(payload); errors.Is(err, syscall.ECONNREFUSED) {
					l.trap.Refuse(path)
				}
			}
		case err := <-ended:
			return !errors.Is(err, os.ErrDeadlineExceeded)
		}
	}
}

func (l *link) returnUDP(f *flow, path trap.Path, upstream *net.UDPConn) error {
	for {
		err := readWhenReady(upstream, func(payload []byte) error {
			if err := f.countReceived(len(payload)); err != nil {
				return err
			}
			l.trap.Reply(path, payload)
			return upstream.SetReadDeadline(time.Now().Add(udpIdle))
		})
		if err != nil {
			return err
		}
	}
}
