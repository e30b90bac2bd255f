package money

import "testing"

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"5", " -$1,200.50", "0.000000001", "0,005", "999999999.999999999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if amount, err := Parse(text); err == nil {
			if again, err := Parse(amount.String()); err != nil || again != amount {
				t.Fatalf("%q is %s, and that is %s, %v", text, amount, again, err)
			}
		}
	})
}
