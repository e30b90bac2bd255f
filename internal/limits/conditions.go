package limits

// The parts of a policy.
const (
	RuleName   = 100
	RuleReason = 1000
	Condition  = 32 * KiB
	// PatternSteps bounds a compiled regular expression, and PolicyPatternSteps all of a policy's.
	PatternSteps       = 2000
	PolicyPatternSteps = 200_000
	// ConditionCost bounds, in CEL's units, one condition on texts of 1 KiB and lists of 32.
	ConditionCost = 1_000_000
	// One level's conditions may cost DecisionCost in a decision, and CostPerByte more for each byte of its longest text.
	DecisionCost = 5_000_000
	CostPerByte  = 50
	RateMax      = 100_000
	RateSeconds  = 7 * 24 * 3600
)
