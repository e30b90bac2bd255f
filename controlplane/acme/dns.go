package acme

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/libdns/libdns"

	"hutch.dev/hutch/internal/outbound"
	"hutch.dev/hutch/internal/secret"
)

// dnsPatience bounds one change.
const dnsPatience = time.Minute

// DNS adds or removes a TXT record. Its zone and name end in a dot.
type DNS func(ctx context.Context, add bool, zone, name, value string) error

// ParseDNS reads rfc2136:HOST[:PORT], which needs a TSIG key, or exec:PROGRAM.
func ParseDNS(text string, key secret.String, network *outbound.Network) (DNS, error) {
	switch kind, where, _ := strings.Cut(strings.TrimSpace(text), ":"); strings.ToLower(kind) {
	case "rfc2136":
		return newUpdater(where, key, network)
	case "exec":
		return newHook(where, network)
	}
	return nil, errors.New("write rfc2136:HOST[:PORT] or exec:PROGRAM")
}

// provider is a DNS as certmagic wants it.
type provider struct{ change DNS }

var _ certmagic.DNSProvider = provider{}

func (p provider) AppendRecords(ctx context.Context, zone string, records []libdns.Record) ([]libdns.Record, error) {
	return p.apply(ctx, true, zone, records)
}

func (p provider) DeleteRecords(ctx context.Context, zone string, records []libdns.Record) ([]libdns.Record, error) {
	return p.apply(ctx, false, zone, records)
}

func (p provider) apply(ctx context.Context, add bool, zone string, records []libdns.Record) ([]libdns.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, dnsPatience)
	defer cancel()
	for _, record := range records {
		name := libdns.AbsoluteName(record.RR().Name, zone)
		if err := p.change(ctx, add, zone, name, record.RR().Data); err != nil {
			return nil, fmt.Errorf("change %s: %w", name, err)
		}
	}
	return records, nil
}
