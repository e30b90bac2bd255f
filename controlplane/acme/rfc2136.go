package acme

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"hutch.dev/hutch/internal/outbound"
	"hutch.dev/hutch/internal/secret"
)

// KeyVariable holds the key that signs dynamic updates.
const KeyVariable = "HUTCH_ACME_TSIG_KEY"

// tsigSkew is the 300 seconds that RFC 8945 recommends.
const tsigSkew = 300

var tsigAlgorithms = []string{dns.HmacSHA256, dns.HmacSHA384, dns.HmacSHA512, dns.HmacSHA224, dns.HmacSHA1}

type tsigKey struct {
	algorithm, name string
	secret          secret.String
}

// parseKey reads [ALGORITHM:]NAME:SECRET. Its errors quote nothing, as any part may be the secret.
func parseKey(text secret.String) (tsigKey, error) {
	parts := strings.Split(strings.Trim(text.Reveal(), " \t\r\n\uFEFF"), ":")
	if len(parts) == 2 {
		parts = slices.Insert(parts, 0, dns.HmacSHA256)
	}
	if len(parts) != 3 {
		return tsigKey{}, errors.New("set " + KeyVariable + " to the key that signs updates, as [ALGORITHM:]NAME:SECRET")
	}
	key := tsigKey{dns.CanonicalName(parts[0]), dns.CanonicalName(parts[1]), secret.New(parts[2])}
	if !slices.Contains(tsigAlgorithms, key.algorithm) {
		return key, errors.New("the algorithm in " + KeyVariable + " is none of hmac-sha1, hmac-sha224, hmac-sha256, hmac-sha384 and hmac-sha512")
	} else if _, ok := dns.IsDomainName(parts[1]); !ok {
		return key, errors.New("the key's name in " + KeyVariable + " is no domain name")
	} else if raw, err := base64.StdEncoding.DecodeString(parts[2]); err != nil || len(raw) == 0 {
		return key, errors.New("the secret in " + KeyVariable + " is not in base64")
	}
	return key, nil
}

// newUpdater sends updates over TCP, which the operator's proxy can carry.
func newUpdater(server string, keyText secret.String, network *outbound.Network) (DNS, error) {
	server = strings.TrimPrefix(server, "//")
	u, err := url.Parse("//" + server)
	if err != nil || u.Hostname() == "" || u.Host != server || strings.Contains(u.Hostname(), ":") && server[0] != '[' {
		return nil, fmt.Errorf("%q is not HOST, HOST:PORT or [IPv6]:PORT", server)
	} else if u.Port() == "" {
		server = net.JoinHostPort(u.Hostname(), "53")
	}
	key, err := parseKey(keyText)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, add bool, zone, name, value string) error {
		update := new(dns.Msg).SetUpdate(zone)
		record := []dns.RR{&dns.TXT{Hdr: dns.RR_Header{Name: name, Rrtype: dns.TypeTXT, Class: dns.ClassINET, Ttl: 10}, Txt: []string{value}}}
		if add {
			update.Insert(record)
		} else {
			update.Remove(record)
		}
		update.SetTsig(key.name, key.algorithm, tsigSkew, time.Now().Unix())
		conn, err := network.DialOwn(ctx, "tcp", server)
		if err != nil {
			return err
		}
		defer conn.Close()
		client := dns.Client{Timeout: dnsPatience, TsigSecret: map[string]string{key.name: key.secret.Reveal()}}
		reply, _, err := client.ExchangeWithConnContext(ctx, update, &dns.Conn{Conn: conn})
		// A refusal of the key is unsigned, and says more than the error about that.
		if reply != nil && reply.Rcode != dns.RcodeSuccess {
			return fmt.Errorf("%s answered %s: check that the key in %s is the server's, and may change that record", server, dns.RcodeToString[reply.Rcode], KeyVariable)
		}
		return err
	}, nil
}
