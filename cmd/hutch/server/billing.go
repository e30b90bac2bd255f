package server

import (
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"

	"hutch.dev/hutch/billing"
	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/plan"
	"hutch.dev/hutch/internal/secret"
)

const stripeKeyVariable, stripeWebhookVariable = "HUTCH_STRIPE_KEY", "HUTCH_STRIPE_WEBHOOK_SECRET"

// billingFlags say what orgs may use, and what they pay.
type billingFlags struct {
	plans, url string
	off        bool
	stripe     *billing.StripeConfig
}

func (f *billingFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.plans, "plans", "", "a file of plans and prices (default: the shipped ones)")
	flags.String("stripe-key-file", "", "a file with Stripe's API key, which turns payments on (or set "+stripeKeyVariable+")")
	flags.String("stripe-webhook-secret-file", "", "a file with the signing secret of Stripe's webhook (or set "+stripeWebhookVariable+")")
	flags.StringVar(&f.url, "stripe-url", "", "where Stripe's API is, for a stand-in such as stripe-mock")
	flags.BoolVar(&f.off, "no-payments", false, "turn payments off in an installation that has had them")
}

func (f *billingFlags) apply(config *controlplane.Config) (err error) {
	if config.Plans = plan.Shipped(); f.plans != "" {
		if own, bad := plan.Load(f.plans); bad == nil {
			config.Plans = own
		} else {
			err = of("plans", bad)
		}
	}
	stripe, bad := f.readStripe()
	f.stripe, config.Billing, config.Plans.Payments, config.EndPayments = stripe, f.service, stripe != nil, f.off
	return errors.Join(err, bad, unless(!f.off || stripe == nil, "--no-payments and a key for Stripe contradict each other"))
}

// readStripe returns nil if payments are off.
func (f *billingFlags) readStripe() (*billing.StripeConfig, error) {
	key, signing := strings.TrimSpace(secretOf(stripeKeyVariable)), strings.TrimSpace(secretOf(stripeWebhookVariable))
	if key+signing+f.url == "" {
		return nil, nil
	}
	address, badURL := url.Parse(f.url)
	wellFormed := f.url == "" || badURL == nil && address.Host != "" && (address.Scheme == "http" || address.Scheme == "https")
	if err := errors.Join(
		unless(key != "", "payments need Stripe's API key: give --stripe-key-file, or set %s", stripeKeyVariable),
		unless(signing != "", "payments need the webhook's signing secret: give --stripe-webhook-secret-file, or set %s", stripeWebhookVariable),
		checkStripeSecret("--stripe-key-file or "+stripeKeyVariable, key, "sk_", "rk_"),
		checkStripeSecret("--stripe-webhook-secret-file or "+stripeWebhookVariable, signing, "whsec_"),
		unless(wellFormed, "--stripe-url is %q, which is not of the form https://HOST", f.url),
		unless(!wellFormed || address.Scheme != "http" || !strings.Contains(key, "_live_"), "--stripe-url has to be https for a live key"),
	); err != nil {
		return nil, err
	}
	return &billing.StripeConfig{Key: secret.New(key), WebhookSecret: secret.New(signing), URL: f.url}, nil
}

// checkStripeSecret never quotes the value.
func checkStripeSecret(source, value string, prefixes ...string) error {
	starts := slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(value, prefix) })
	return unless(value == "" || starts && !strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' }),
		"%s has to hold one word that starts with %s", source, strings.Join(prefixes, " or "))
}

func (f *billingFlags) service(config controlplane.Config, pool *pgxpool.Pool, office controlplane.Office) controlplane.Billing {
	if f.stripe != nil {
		transport := http.DefaultTransport.(*http.Transport).Clone()
		transport.Proxy, transport.DialContext, transport.TLSClientConfig = nil, config.Outbound.DialOwn, &tls.Config{RootCAs: config.Outbound.Roots()}
		transport.MaxIdleConnsPerHost = 8
		f.stripe.Transport = transport
	}
	return billing.New(billing.Config{Pool: pool, Office: office, Plans: config.Plans, PublicURL: config.PublicURL, Log: config.Log, Stripe: f.stripe})
}
