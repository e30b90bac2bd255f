package identity

import (
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pquerna/otp/totp"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/limits"
)

func TestNextStaysInTheConsole(t *testing.T) {
	t.Parallel()
	b, subject := newBrowser(t, mailing), newSubject(newEmail(), nil)
	b.through("", subject)
	for next, want := range map[string]string{
		"/approvals/x?in=a%2Fb": "/approvals/x?in=a%2Fb",
		"https://other.test/":   "/", "//other.test": "/", `/\other.test`: "/", "/\t/other.test": "/", "other.test": "/", "/%zz": "/",
		"javascript:alert(1)": "/", "/a/..//other.test": "/other.test", "/" + strings.Repeat("a", limits.NextPath): "/",
	} {
		Equal(t, next, b.through("", subject, "next", next).to(), want)
	}
}

func TestEveryCookieIsTheHostsOwnUnderTLS(t *testing.T) {
	t.Parallel()
	b, email := newBrowser(t, secure), newEmail()
	b.post("/signup", "email", email, "password", password)
	b.post("/verify", "token", linkFor(t, email))
	b.post("/signin/sso")
	enableTwoStep(b)
	b.post("/account/sessions/end-others")
	b.signIn(email, password)
	for _, name := range []string{"session", "place", "notice", "sign_up", "provider", "second_step"} {
		c := b.cookies["__Host-hutch_"+name]
		Equal(t, name, c != nil && c.Secure && c.HttpOnly && c.Path == "/" && c.Domain == "" && c.SameSite == http.SameSiteLaxMode, true)
	}
	Equal(t, "cookies", len(b.cookies), 6)
	// A sibling host can set only a cookie without the prefix.
	b.cookies = map[string]*http.Cookie{"": {Name: "hutch_session", Value: b.cookies["__Host-hutch_session"].Value}}
	Equal(t, "without the prefix", b.signedIn(), false)
}

func TestSessionsCanBeEnded(t *testing.T) {
	t.Parallel()
	email := newEmail()
	b, other, stranger := signUp(t, email), newBrowser(t, mailless), newBrowser(t, mailing)
	subject := newSubject(email, nil)
	stranger.through("", newSubject(newEmail(), nil))
	other.through("", subject)
	list := b.get("/account").text
	Contains(t, list, b.address, other.address, "With a provider", "With a password")
	id := find(`(?s)/account/sessions/end".*?name="id" value="(\w+)"`, list)
	Equal(t, "by a stranger", stranger.post("/account/sessions/end", "id", id).status, 404)
	Equal(t, "still in", other.signedIn(), true)
	for way, end := range map[string]func() page{
		"all others": func() page { return b.post("/account/sessions/end-others") },
		"one": func() page {
			return b.post("/account/sessions/end", "id", find(`(?s)/account/sessions/end".*?name="id" value="(\w+)"`, b.get("/account").text))
		},
		"a new password": func() page {
			Contains(t, b.post("/account/password", "current", "not the password", "new", newPassword).text, "current password is wrong")
			return b.post("/account/password", "current", password, "new", newPassword)
		},
	} {
		other.through("", subject)
		Equal(t, way, []any{other.signedIn(), end().to(), other.signedIn(), b.signedIn()}, []any{true, "/account", false, true})
	}
	Contains(t, AwaitMail(t, mailbox, email).Text, "password was changed")
	Equal(t, "sign-ins", []int{other.signIn(email, password).status, other.signIn(email, newPassword).status}, []int{401, 303})
}

func TestWithoutAPasswordAChangeNeedsARecentSignIn(t *testing.T) {
	t.Parallel()
	email := newEmail()
	old, fresh, subject := newBrowser(t, mailing), newBrowser(t, mailing), newSubject(email, nil)
	old.through("", subject)
	const own = `account_id = (SELECT id FROM accounts WHERE email = $1)`
	sql(t, `UPDATE sessions SET created_at = now() - interval '11 min' WHERE `+own, email)
	Contains(t, old.post("/account/password", "new", password).text, "needs a recent sign-in")

	sql(t, `INSERT INTO sessions (id, account_id, digest, expires_at)
		SELECT id || n, account_id, digest || n::text::bytea, expires_at FROM sessions, generate_series(2, $2) n WHERE `+own, email, limits.Sessions)
	Equal(t, "the oldest of as many sessions as there can be", old.signedIn(), true)
	fresh.through("", subject)
	Equal(t, "after one more", old.signedIn(), false)
	Equal(t, "from the new one", fresh.post("/account/password", "new", password).to(), "/account")
}

// enableTwoStep returns the code of the period after the one that it has used, and the recovery codes.
func enableTwoStep(b *browser) (next string, recovery []string) {
	b.t.Helper()
	b.post("/account/two-step/begin", "password", password)
	key, now := find(`data-copy-text="([A-Z2-7]{32})"`, b.get("/account/two-step").text), time.Now()
	shown := b.post("/account/two-step", "code", Must(totp.GenerateCode(key, now)))
	Equal(b.t, "the key is stored as it is", holds(b.t, `EXISTS (SELECT FROM accounts a WHERE strpos(a::text, $1) > 0)`, key), false)
	return Must(totp.GenerateCode(key, now.Add(30*time.Second))), regexp.MustCompile(`\b[a-z2-7]{4}(-[a-z2-7]{4}){3}\b`).FindAllString(shown.text, 10)
}

func TestTwoStepTakesEachCodeOnce(t *testing.T) {
	t.Parallel()
	email := newEmail()
	first, subject, earlier := signUp(t, email), newSubject(email, nil), newBrowser(t, mailing)
	earlier.through("", subject)
	Contains(t, first.post("/account/two-step/begin", "password", "not the password").text, "password is wrong")
	first.post("/account/two-step/begin", "password", password)
	Contains(t, earlier.get("/account/two-step").text, "not being set up in this browser")
	code, recovery := enableTwoStep(first)
	Equal(t, "the earlier session", earlier.signedIn(), false)

	b := newBrowser(t, mailing)
	Equal(t, "after the password", []any{b.signIn(email, password, "next", "/keys").to(), b.signedIn()}, []any{"/signin/code", false})
	Equal(t, "a recovery code, carelessly typed", b.post("/signin/code", "code", " "+strings.ToUpper(recovery[0])).to(), "/keys")
	Contains(t, b.post("/signin/code", "code", recovery[1]).text, "sign-in has expired")

	// Two browsers, on two replicas, race with one code.
	racers, statuses := []*browser{newBrowser(t, mailing), newBrowser(t, mailless)}, make([]int, 2)
	var race sync.WaitGroup
	for i, racer := range racers {
		Equal(t, "after the provider", racer.through("", subject).to(), "/signin/code")
		race.Go(func() { statuses[i] = racer.post("/signin/code", "code", code).status })
	}
	race.Wait()
	Equal(t, "one is let in", statuses[0]+statuses[1], 303+401)

	renewed := b.post("/account/two-step/codes", "code", recovery[1])
	Contains(t, renewed.text, "Your recovery codes")
	Equal(t, "a code that has been replaced", b.post("/account/two-step/off", "code", recovery[2]).status, 401)
	b.post("/account/two-step/off", "code", find(`\b([a-z2-7]{4}(-[a-z2-7]{4}){3})\b`, renewed.text))
	Equal(t, "once it is off", newBrowser(t, mailing).through("", subject).to(), "/")
}

func TestAResetEndsSessionsAndWantsTheSecondStep(t *testing.T) {
	t.Parallel()
	email := newEmail()
	old, b, halfway := signUp(t, email), newBrowser(t, mailing), newBrowser(t, mailing)
	token := old.token()
	_, recovery := enableTwoStep(old)
	AwaitMail(t, mailbox, email)
	halfway.signIn(email, password)
	b.post("/forgot", "email", email)
	b.post("/forgot", "email", email)
	link, another := linkFor(t, email), linkFor(t, email)

	Contains(t, b.post("/reset", "token", link, "password", newPassword).text, "code is wrong")
	Equal(t, "who is in without a code", []bool{old.signedIn(), b.signedIn()}, []bool{true, false})
	b.post("/reset", "token", link, "password", newPassword, "code", recovery[0])
	Equal(t, "who is in with one", []bool{old.signedIn(), b.signedIn()}, []bool{false, true})
	Equal(t, "the links", []int{b.get("/reset?token=" + link).status, b.get("/reset?token=" + another).status}, []int{404, 404})
	Contains(t, halfway.post("/signin/code", "code", recovery[1]).text, "sign-in has expired")
	Must(token.WhoAmI(t.Context()))
	Equal(t, "a used recovery code", []any{old.signIn(email, newPassword).to(), old.post("/signin/code", "code", recovery[0]).status}, []any{"/signin/code", 401})

	// That was the second wrong code.
	for range limits.CodesByAccount.Most - 2 {
		Contains(t, old.post("/signin/code", "code", "000000").text, "code is wrong")
	}
	old.at = mailless
	Contains(t, old.post("/signin/code", "code", recovery[1]).text, "too many wrong codes")
	OK(t, mailing.EndTwoStep(t.Context(), email))
	Equal(t, "after the operator's help", old.signIn(email, newPassword).to(), "/")
}

// guess is wrong, and costs the server no hashing.
var guess = strings.Repeat("x", limits.MaxPassword+1)

func TestPasswordsAreThrottled(t *testing.T) {
	t.Parallel()
	known := newEmail()
	signUp(t, known)
	for _, email := range []string{known, newEmail()} {
		for i := range limits.PasswordsByEmail.Most / limits.PasswordsByEmailAndAddress.Most {
			b := newBrowser(t, mailing)
			if email == known && i == 1 {
				Equal(t, "from another address, meanwhile", b.signIn(email, password).status, 303)
			}
			for range limits.PasswordsByEmailAndAddress.Most {
				Equal(t, "a guess", b.signIn(email, guess).status, 401)
			}
			// On another replica, from the same /64, and claiming another address.
			b.at, b.address = mailless, "192.0.2.1, "+b.address+"2"
			Contains(t, b.signIn(email, password).text, "too many wrong passwords.")
		}
		Contains(t, newBrowser(t, mailing).signIn(email, password).text, "too many wrong passwords for that email")
	}
	b := newBrowser(t, mailing)
	for range limits.PasswordsByAddress.Most {
		Equal(t, "a guess at another account", b.signIn(newEmail(), guess).status, 401)
	}
	Contains(t, b.signIn(newEmail(), guess).text, "from your address")
	// As if its window had passed. No other test's count is at this limit.
	sql(t, `UPDATE throttles SET ends_at = now() WHERE attempts = $1`, limits.PasswordsByEmail.Most+1)
	Equal(t, "later", newBrowser(t, mailing).signIn(known, password).status, 303)
}

func TestMailIsThrottled(t *testing.T) {
	t.Parallel()
	email := newEmail()
	for range limits.MailByEmail.Most {
		Contains(t, newBrowser(t, mailing).post("/forgot", "email", email).text, "Check your mail")
	}
	b := newBrowser(t, waitListed)
	Contains(t, newBrowser(t, mailing).post("/forgot", "email", email).text, "too many requests for mail to that address")
	Contains(t, b.post("/signup", "email", email, "password", password).text, "Check your mail")
	for range limits.MailByAddress.Most - 1 {
		Contains(t, b.post("/forgot", "email", newEmail()).text, "Check your mail")
	}
	Contains(t, b.post("/forgot", "email", newEmail()).text, "too many requests for mail from your address")
	for range limits.SignUpsByAddress.Most - 1 {
		Contains(t, b.post("/signup", "email", newEmail(), "password", password).text, "too many requests for mail")
	}
	b.at = mailless
	Contains(t, b.post("/signup", "email", newEmail(), "password", password).text, "too many sign-ups from your address")
}
