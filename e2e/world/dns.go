package world

import (
	"net"
	"net/http"
	"strings"

	"github.com/miekg/dns"
)

// Point gives a name these addresses from now on.
func (w *World) Point(name string, addresses ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.names[name] = addresses
}

// Publish gives a name these TXT records from now on. So does a POST to https://dns.test/txt with name and value.
func (w *World) Publish(name string, records ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.texts[name] = records
}

func (w *World) addZone(mux *http.ServeMux) {
	mux.HandleFunc("POST dns.test/txt", func(_ http.ResponseWriter, r *http.Request) { w.Publish(r.FormValue("name"), r.FormValue("value")) })
}

func (w *World) serveDNS() error {
	conn, err := new(net.ListenConfig).ListenPacket(w.ctx, "udp", Resolver+":53")
	if err != nil {
		return err
	}
	w.own(conn)
	w.running.Go(func() {
		for buf := make([]byte, 4096); ; {
			n, from, err := conn.ReadFrom(buf)
			if err != nil {
				return
			}
			if query := new(dns.Msg); query.Unpack(buf[:n]) == nil && len(query.Question) == 1 {
				packet, _ := w.answer(query).Pack()
				_, _ = conn.WriteTo(packet, from)
			}
		}
	})
	return nil
}

func (w *World) answer(query *dns.Msg) *dns.Msg {
	question, reply := query.Question[0], new(dns.Msg).SetReply(query)
	name := strings.ToLower(strings.TrimSuffix(question.Name, "."))
	w.note("dns %s %s", dns.Type(question.Qtype), name)
	w.mu.Lock()
	addresses, listed := w.names[name]
	texts := w.texts[name]
	w.mu.Unlock()
	if !listed && (strings.HasSuffix(name, ".test") || mirrors[name] || name == "api.example.com") {
		addresses = []string{Server}
	}
	if reply.RecursionAvailable = true; len(addresses) == 0 {
		reply.Rcode = dns.RcodeNameError
	}
	header := dns.RR_Header{Name: question.Name, Rrtype: question.Qtype, Class: dns.ClassINET}
	for _, address := range addresses {
		if is6 := strings.Contains(address, ":"); !is6 && question.Qtype == dns.TypeA {
			reply.Answer = append(reply.Answer, &dns.A{Hdr: header, A: net.ParseIP(address)})
		} else if is6 && question.Qtype == dns.TypeAAAA {
			reply.Answer = append(reply.Answer, &dns.AAAA{Hdr: header, AAAA: net.ParseIP(address)})
		}
	}
	for _, text := range texts {
		if question.Qtype == dns.TypeTXT {
			reply.Answer = append(reply.Answer, &dns.TXT{Hdr: header, Txt: []string{text}})
		}
	}
	return reply
}
