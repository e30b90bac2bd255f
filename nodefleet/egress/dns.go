package egress

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/miekg/dns"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/internal/netrecord"
)

const (
	// dnsPort is answered here whatever the address, so that no query goes out unjudged.
	dnsPort = 53
	dnsTTL  = 30
	// maxQuery has room for the longest name, and the usual options.
	maxQuery = 1232
	// maxLookups bounds the queries that wait for an upstream resolver, and lookupPatience how long each does.
	maxLookups     = 16
	lookupPatience = 2 * time.Second
)

var tooManyQueries = netpolicy.Denied(fmt.Sprintf("more than %d DNS queries a second", limits.DNSRate), "Make fewer, or cache the answers.")

// parseQuery returns nil for what is no single question.
func parseQuery(packet []byte) *dns.Msg {
	query := new(dns.Msg)
	if len(packet) > maxQuery || query.Unpack(packet) != nil || query.Response || query.Opcode != dns.OpcodeQuery || len(query.Question) != 1 {
		return nil
	}
	return query
}

func reply(query *dns.Msg, code int, answers ...dns.RR) []byte {
	m := new(dns.Msg).SetRcode(query, code)
	m.RecursionAvailable, m.Compress, m.Answer = true, true, answers
	packet, _ := m.Pack()
	return packet
}

// overRate returns the refusal of a query that is one too many, or nil.
func (d *Door) overRate(query *dns.Msg) []byte {
	if d.queries.Allow() {
		return nil
	}
	d.denials.add(netrecord.Record{Protocol: netrecord.DNS}, tooManyQueries)
	return reply(query, dns.RcodeRefused)
}

// answer gives an allowed name a stand-in address. Only such a name is ever looked up.
func (d *Door) answer(ctx context.Context, query *dns.Msg) []byte {
	question := query.Question[0]
	name, err := netpolicy.Name(question.Name)
	if err != nil {
		return reply(query, dns.RcodeNameError)
	}
	target := netpolicy.Target{Name: name}
	judge := func(b *bundle) netpolicy.Verdict { return b.policy.Judge(target) }
	if question.Qtype == dns.TypeAAAA {
		// A sandbox has no IPv6. The query for IPv4 that comes with this one is the one on record.
		if b := d.await(ctx, bundlePatience); b != nil && judge(b).Allowed {
			return reply(query, dns.RcodeSuccess)
		}
		return reply(query, dns.RcodeNameError)
	}
	f := d.newFlow(ctx, netrecord.DNS, target, "")
	defer f.end()
	if question.Qtype != dns.TypeA || question.Qclass != dns.ClassINET {
		f.quiet = true // apt, for one, asks for SRV and does without.
		f.deny(netpolicy.Denied("only address queries are answered, not "+dns.Type(question.Qtype).String(), "Use the host's name."))
		return reply(query, dns.RcodeRefused)
	}
	if !f.require(judge) || !f.begin() {
		if why := *f.why(); why == noBundle || why == unrecorded {
			return reply(query, dns.RcodeServerFailure)
		}
		return reply(query, dns.RcodeNameError)
	}
	if f.bundle.mayLookUp(name) && d.missing(f.ctx, name) {
		f.fail("there is no such name")
		return reply(query, dns.RcodeNameError)
	}
	address, err := d.names.address(name)
	if err != nil {
		d.service.log.Error("journal a name", "error", err)
		return reply(query, dns.RcodeServerFailure)
	}
	return reply(query, dns.RcodeSuccess, &dns.A{Hdr: dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: dnsTTL}, A: address.AsSlice()})
}

// missing only spares the sandbox a connection that would fail, so when in doubt it says no.
func (d *Door) missing(ctx context.Context, name string) bool {
	defer d.lookups.Add(-1)
	ctx, cancel := context.WithTimeout(ctx, lookupPatience)
	defer cancel()
	return d.lookups.Add(1) <= maxLookups && d.service.Network.Missing(ctx, name)
}

// answerStream is DNS over TCP.
func (d *Door) answerStream(ctx context.Context, conn net.Conn) {
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	for {
		_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
		var size uint16
		if binary.Read(conn, binary.BigEndian, &size) != nil {
			return
		}
		packet, _ := io.ReadAll(io.LimitReader(conn, min(int64(size), maxQuery+1)))
		query := parseQuery(packet)
		if query == nil {
			return
		}
		if packet = d.overRate(query); packet == nil {
			packet = d.answer(ctx, query)
		}
		if _, err := conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(packet))), packet...)); err != nil {
			return
		}
	}
}
