package limits

import "time"

// Of signing in.
const (
	// Domains and GroupRoles are an org's.
	Domains    = 20
	GroupRoles = 100
	// ProviderSetting bounds an issuer, a client's id and secret, and a claim's or a group's name.
	ProviderSetting = KiB
	// ProviderAnswer bounds each answer of an identity provider, and RefreshToken what is kept of one.
	ProviderAnswer = MiB
	RefreshToken   = 16 * KiB
	// NextPath bounds where a sign-in goes on to. That may be the way back to a preview, with a ReturnPath whose every byte is escaped.
	NextPath = 3*ReturnPath + KiB
	// Sessions are an account's. Another ends the oldest.
	Sessions = 100
	// WaitList is how many addresses can wait for an account.
	WaitList = 100_000
	// PendingMail is how many messages a replica holds for the mail server.
	PendingMail = 1000

	SignUpLink = 24 * time.Hour
	ResetLink  = time.Hour
	// SignInStep is the time to come back from a provider, to give a second step's code, or to confirm `hutch login`.
	SignInStep = 10 * time.Minute
	// RecentSignIn stands in for the password of an account that has none.
	RecentSignIn = 10 * time.Minute
	// An org's provider is asked about each person every ConfirmEvery, and its word holds for Confirmation.
	ConfirmEvery = 15 * time.Minute
	Confirmation = 12 * time.Hour
	// LoginToken is the life of the token that `hutch login` gets.
	LoginToken = 90 * 24 * time.Hour
)

// Attempts is how often something may be tried.
type Attempts struct {
	Most   int
	Within time.Duration
}

// Passwords and codes that turn out to be right are not counted.
var (
	PasswordsByEmailAndAddress = Attempts{10, 15 * time.Minute}
	PasswordsByEmail           = Attempts{50, 15 * time.Minute}
	PasswordsByAddress         = Attempts{100, 15 * time.Minute}
	CodesByAccount             = Attempts{5, 5 * time.Minute}
	CodesByAccountDaily        = Attempts{30, 24 * time.Hour}
	CodesByAddress             = Attempts{100, 15 * time.Minute}
	MailByEmail                = Attempts{5, time.Hour}
	MailByAddress              = Attempts{30, time.Hour}
	SignUpsByAddress           = Attempts{30, time.Hour}
	// StartsByAddress are of sign-ins through a provider, and of `hutch login`.
	StartsByAddress     = Attempts{300, 15 * time.Minute}
	LoginCodesByAccount = Attempts{20, 15 * time.Minute}
	// ProbesByOrg are the requests that settings make to a provider or to DNS.
	ProbesByOrg = Attempts{60, 15 * time.Minute}
)
