package https

import (
	"encoding/base64"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	. "hutch.dev/hutch/e2e/harness"
)

const tsigName = "hutch."

var tsigSecret = base64.StdEncoding.EncodeToString([]byte("the key of the tests' own zones"))

// zones is the DNS server of every NAME.test, each a zone whose names are all at 127.0.0.1.
type zones struct {
	address string
	// file has more TXT records, as lines of NAME VALUE.
	file string
	// open is the one zone that takes updates, if they are signed.
	open string

	mu    sync.Mutex
	texts []string
}

func newZones(t *testing.T, open string) *zones {
	z := &zones{address: FreeAddress(), file: newPath(), open: dns.Fqdn(open)}
	for _, server := range []*dns.Server{{Listener: Must(net.Listen("tcp", z.address))}, {PacketConn: Must(net.ListenPacket("udp", z.address))}} {
		started := make(chan struct{})
		server.Handler, server.TsigSecret, server.NotifyStartedFunc = z, map[string]string{tsigName: tsigSecret}, func() { close(started) }
		server.MsgAcceptFunc = func(dns.Header) dns.MsgAcceptAction { return dns.MsgAccept }
		go server.ActivateAndServe() //nolint:errcheck // It ends with the test.
		<-started
		t.Cleanup(func() { OK(t, server.Shutdown()) })
	}
	return z
}

func (z *zones) records() []string {
	z.mu.Lock()
	defer z.mu.Unlock()
	listed, _ := os.ReadFile(z.file)
	return slices.AppendSeq(slices.Clone(z.texts), strings.Lines(string(listed)))
}

func (z *zones) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	reply, question := new(dns.Msg).SetReply(query), query.Question[0]
	header := dns.RR_Header{Name: question.Name, Rrtype: question.Qtype, Class: dns.ClassINET}
	switch reply.Authoritative = true; {
	case query.Opcode == dns.OpcodeUpdate:
		if query.IsTsig() == nil || w.TsigStatus() != nil {
			reply.Rcode = dns.RcodeNotAuth
		} else if reply.SetTsig(tsigName, query.IsTsig().Algorithm, 300, time.Now().Unix()); question.Name != z.open {
			reply.Rcode = dns.RcodeRefused
		} else {
			z.update(query.Ns[0].(*dns.TXT))
		}
	case question.Qtype == dns.TypeSOA && dns.CountLabel(question.Name) == 2:
		reply.Answer = []dns.RR{&dns.SOA{Hdr: header, Ns: "ns.test.", Mbox: "admin.test."}}
	case question.Qtype == dns.TypeA:
		reply.Answer = []dns.RR{&dns.A{Hdr: header, A: net.IPv4(127, 0, 0, 1)}}
	case question.Qtype == dns.TypeTXT:
		for _, record := range z.records() {
			if fields := strings.Fields(record); len(fields) == 2 && fields[0] == question.Name {
				reply.Answer = append(reply.Answer, &dns.TXT{Hdr: header, Txt: fields[1:]})
			}
		}
	}
	_ = w.WriteMsg(reply)
}

func (z *zones) update(txt *dns.TXT) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if record := txt.Hdr.Name + " " + txt.Txt[0]; txt.Hdr.Class == dns.ClassNONE {
		z.texts = slices.DeleteFunc(z.texts, func(other string) bool { return other == record })
	} else {
		z.texts = append(z.texts, record)
	}
}
