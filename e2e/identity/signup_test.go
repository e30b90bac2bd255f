package identity

import (
	"strings"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestNoAnswerSaysWhoHasAnAccount(t *testing.T) {
	t.Parallel()
	known, unknown := newEmail(), newEmail()
	signUp(t, known)
	for _, path := range []string{"/signup", "/signin", "/forgot"} {
		answer := func(email string) []any {
			b := newBrowser(t, mailing)
			p := b.post(path, "email", email, "password", newPassword)
			return []any{p.status, strings.ReplaceAll(p.text, email, "EMAIL"), len(b.cookies)}
		}
		Equal(t, path, answer(known), answer(unknown))
	}
	// Only the mailbox tells them apart.
	toKnown := AwaitMail(t, mailbox, known).Subject + AwaitMail(t, mailbox, known).Subject
	Contains(t, toKnown, "account already", "new password")
	Contains(t, AwaitMail(t, mailbox, unknown).Subject, "Finish signing up")
	Equal(t, "an account before the link is used", holds(t, `EXISTS (SELECT FROM accounts WHERE email = $1)`, unknown), false)
	Equal(t, "the first password", newBrowser(t, mailing).signIn(known, password).to(), "/")
}

func TestALinkWorksOnceAndNotForLong(t *testing.T) {
	t.Parallel()
	b, email := newBrowser(t, mailing), newEmail()
	b.post("/signup", "email", " "+strings.ToUpper(email), "password", password)
	token, scanner := linkFor(t, email), newBrowser(t, mailing)
	Equal(t, "the token is stored", holds(t, `EXISTS (SELECT FROM tickets t WHERE strpos(t::text, $1) > 0 OR digest = $1::bytea)`, token), false)
	for range 2 {
		Contains(t, scanner.get("/verify?token="+token).text, email)
	}
	Equal(t, "the scanner is in", scanner.signedIn(), false)
	Equal(t, "as a reset link", b.post("/reset", "token", token, "password", newPassword).status, 404)
	sql(t, `UPDATE tickets SET expires_at = now() WHERE email = $1`, email)
	Contains(t, b.post("/verify", "token", token).text, "has expired")
	sql(t, `UPDATE tickets SET expires_at = now() + '1 h' WHERE email = $1`, email)
	Equal(t, "in time", b.post("/verify", "token", token).to(), "/start")
	Equal(t, "a second time", scanner.post("/verify", "token", token, "password", newPassword).status, 404)
}

func TestAPasswordCountsOnlyInTheBrowserThatChoseIt(t *testing.T) {
	t.Parallel()
	stranger, owner, email := newBrowser(t, mailing), newBrowser(t, mailing), newEmail()
	stranger.post("/signup", "email", email, "password", password)
	token := linkFor(t, email)
	Contains(t, owner.post("/verify", "token", token).text, "too short")
	Equal(t, "with a password", owner.post("/verify", "token", token, "password", newPassword).to(), "/start")
	Equal(t, "sign-ins", []int{stranger.signIn(email, password).status, owner.signIn(email, newPassword).status}, []int{401, 303})
}

func TestASquatterKeepsNothing(t *testing.T) {
	for way, prove := range map[string]func(owner, squatter *browser, email string) page{
		"sign-up": func(owner, _ *browser, email string) page {
			owner.post("/signup", "email", email, "password", newPassword)
			return owner.post("/verify", "token", linkFor(owner.t, email))
		},
		"reset": func(owner, _ *browser, email string) page {
			owner.post("/forgot", "email", email)
			return owner.post("/reset", "token", linkFor(owner.t, email), "password", newPassword)
		},
		"the squatter's own verification": func(owner, squatter *browser, email string) page {
			squatter.post("/account/verify")
			return owner.post("/verify", "token", linkFor(owner.t, email), "password", newPassword)
		},
		"provider": func(owner, _ *browser, email string) page { return owner.through("", newSubject(email, nil)) },
	} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			email := newEmail()
			squatter, owner := squat(t, email), newBrowser(t, mailing)
			token := squatter.token()
			squatted := Must(token.WhoAmI(t.Context())).OrgId
			Contains(t, squatter.post("/account/two-step/begin", "password", password).text, "needs a confirmed address")
			// Another replica goes on believing this session for a moment.
			elsewhere := *squatter
			elsewhere.at = mailless
			lingering := elsewhere.token()
			Must(lingering.WhoAmI(t.Context()))

			Equal(t, "the owner", prove(owner, squatter, email).status, 303)
			_, _, err := lingering.CreateCredential(t.Context(), "token", hutch.CredentialOptions{Name: "minted in the last moment"})
			Refused(t, err, "unauthenticated")
			Refused(t, Err(token.WhoAmI(t.Context())), "unauthenticated")
			Equal(t, "who is in", []bool{squatter.signedIn(), owner.signedIn()}, []bool{false, true})
			Equal(t, "the old password", squatter.signIn(email, password).status, 401)
			Equal(t, "starts in the squatter's org", Must(owner.token().WhoAmI(t.Context())).OrgId == squatted, way != "sign-up")
		})
	}
}

func TestWhoeverHoldsBothAccountAndAddressKeepsEverything(t *testing.T) {
	t.Parallel()
	email := newEmail()
	b := squat(t, email)
	token := b.token()
	b.post("/account/verify")
	Equal(t, "after the link", b.post("/verify", "token", linkFor(t, email)).to(), "/account")
	Must(token.WhoAmI(t.Context()))
	Equal(t, "verified, with its password", holds(t, `email_verified_at IS NOT NULL AND password_hash IS NOT NULL FROM accounts WHERE email = $1`, email), true)
}

func TestTheOperatorStandsInForMail(t *testing.T) {
	t.Parallel()
	email, ctx := newEmail(), t.Context()
	b := squat(t, email)
	b.at = mailless
	Contains(t, b.post("/forgot", "email", email).text, "sends no mail", "hutch admin reset-link")
	OK(t, mailless.VerifyAddress(ctx, strings.ToUpper(email)))
	Equal(t, "two-step can begin", b.post("/account/two-step/begin", "password", password).to(), "/account/two-step")
	Equal(t, "a reset", b.post("/reset", "token", LinkToken(Must(mailless.ResetLink(ctx, email))), "password", newPassword).to(), "/")
	Contains(t, mailless.VerifyAddress(ctx, newEmail()).Error(), "no account has")
	invited := LinkToken(Must(mailless.Admit(ctx, newEmail(), false)))
	Equal(t, "an invitation", newBrowser(t, byInvitation).post("/verify", "token", invited, "password", password).to(), "/start")
}

func TestTheOperatorChoosesWhoSignsUp(t *testing.T) {
	t.Parallel()
	ctx, host := t.Context(), signUp(t, newEmail()).token()
	ask := func(at *replica, email string) (*browser, string) {
		b := newBrowser(t, at)
		Contains(t, b.post("/signup", "email", email, "password", password).text, "Check your mail")
		return b, AwaitMail(t, mailbox, email).Text
	}
	listed := func(email string) bool { return holds(t, `EXISTS (SELECT FROM admissions WHERE email = $1)`, email) }

	email := newEmail()
	_, text := ask(byInvitation, email)
	Contains(t, text, "has not been invited")
	Contains(t, newBrowser(t, byInvitation).through("", newSubject(email, nil)).text, "has not been invited")
	Contains(t, Err(byInvitation.Admit(ctx, email, true)).Error(), "not on the wait-list")
	Must(host.Invite(ctx, email, "member"))
	AwaitMail(t, mailbox, email)
	b, text := ask(byInvitation, email)
	OK(t, host.WithdrawInvitation(ctx, email))
	Contains(t, b.post("/verify", "token", LinkToken(text)).text, "has not been invited")
	Must(host.Invite(ctx, email, "member"))
	Equal(t, "with an org's invitation", b.post("/verify", "token", LinkToken(text)).to(), "/orgs")

	email = newEmail()
	b, text = ask(waitListed, email)
	Equal(t, "link and list", []bool{LinkToken(text) != "", listed(email)}, []bool{false, true})
	Must(waitListed.Admit(ctx, email, true))
	Equal(t, "once admitted", b.post("/verify", "token", linkFor(t, email), "password", password).to(), "/start")
	Equal(t, "still listed", listed(email), false)

	email = newEmail()
	b, subject := newBrowser(t, waitListed), newSubject(email, nil)
	Contains(t, b.through("", subject).text, "wait-list")
	Equal(t, "in before admission", b.signedIn(), false)
	Must(waitListed.Admit(ctx, email, true))
	Equal(t, "through the provider, once admitted", b.through("", subject).to(), "/start")
}
