package limits

// KeyGenerations is how many generations of an installation's keys can be in use at once.
const KeyGenerations = 8
