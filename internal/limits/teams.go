package limits

// Of orgs and their people.
const (
	OrgsPerPerson = 50
	Members       = 1000
	Invitations   = 200
	Roles         = 50
	// Projects counts those that are deleted too, as their names stay taken.
	Projects = 200

	InvitationDays = 7
	// InvitationsPerDay and NewOrgsPerDay are one person's.
	InvitationsPerDay = 200
	NewOrgsPerDay     = 20
	// InvitationMailsPerDay are to one address.
	InvitationMailsPerDay = 10
)

// Of credentials.
const (
	OverlapSeconds             = 30 * 24 * 3600
	DefaultSandboxTokenSeconds = 15 * 60
	SandboxTokenSeconds        = 24 * 3600
)
