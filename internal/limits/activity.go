package limits

// What is shown of a sandbox.
const (
	// A node takes a sample of each running sandbox every SampleSeconds, and keeps the last Samples.
	SampleSeconds = 5
	Samples       = 720
	// ForkTree bounds a tree's ancestors, the sandbox's descendants, and its other relatives.
	ForkTree = 50
	// TerminalInput bounds what has been typed or pasted into the console's terminal, and has not reached its shell.
	TerminalInput = MiB
	// TerminalReplay is how much of a shell's output a page starts with. More would only scroll out of it.
	TerminalReplay = MiB
	// TerminalAnswers is how many calls a second carry only a terminal's answers to queries, after a burst.
	TerminalAnswers = 2
)
