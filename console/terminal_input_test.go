package console

import "testing"

func TestOnlyATerminalsOwnAnswersAreSlowed(t *testing.T) {
	for input, want := range map[string]bool{
		"\x1b[?1;2c": true, "\x1b[>0;276;0c\x1b[12;1R\x1b[0n": true, "\x1b[?25;1$y": true, "\x1bP1$r0m\x1b\\": true, "\x1b]11;rgb:1212/1111/1010\x1b\\": true,
		"c": false, "\x1b": false, "\x1b[A": false, "\x1b[3~": false, "\x1bOR": false, "\x1b[?1;2cls\r": false,
	} {
		if got := onlyAnswers.MatchString(input); got != want {
			t.Errorf("%q: %v, want %v", input, got, want)
		}
	}
}
