package web

// Entry is the sign-up or the sign-in form.
type Entry struct {
	Email      string
	SetupToken string
}
