package limits

// Previews.
const (
	// Previews and PreviewLinks are of one sandbox, and PreviewLabels all that an org has ever chosen.
	Previews      = 64
	PreviewLinks  = 1000
	PreviewLabels = 1000
	// LinkPorts leaves room in the 20 redirects that a browser follows, as each port's host gives its own cookie.
	LinkPorts          = 8
	DefaultLinkSeconds = 24 * 3600
	LinkSeconds        = 30 * 24 * 3600
	// PreviewEntries bounds a preview's networks and audience, and each list of the org's settings.
	PreviewEntries = 100
	// PreviewGrants is how often one session may sign in to previews in a minute.
	PreviewGrants = 120
	// ReturnPath is the longest address that a visitor comes back to after signing in.
	ReturnPath = 4 * KiB

	// These are the defaults for one visitor to one sandbox, on one replica. All its visitors together get PreviewCrowd times as much.
	PreviewRequests = 256
	PreviewRate     = 1000
	PreviewCrowd    = 4
	// PreviewBurst is how many seconds of its rate may be used at once, as a dev server's page loads thousands of modules.
	PreviewBurst = 10
	// PreviewMisses is how many labels that aren't in use one visitor may try in a second.
	PreviewMisses = 20
	// DevToolsList and DevToolsPages bound a list of a browser's pages, which is read whole.
	DevToolsList  = 2 * MiB
	DevToolsPages = 256
	// PreviewStream is how much of an app's HTTP/2 answer may wait for a visitor who doesn't read.
	PreviewStream = 256 * KiB
	// ForwardAuthRequests is how many questions one org's identity proxy has open from a replica. Further ones wait.
	ForwardAuthRequests = 64
	// ForwardAuthAnswer bounds what an identity proxy shows a visitor.
	ForwardAuthAnswer = 256 * KiB
)
