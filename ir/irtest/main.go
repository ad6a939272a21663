package irtest

import (
	"flag"
	"testing"
)

// Main is a TestMain that makes rapid draw the same cases in every run, and leave no files behind.
// The command line still overrides it: -rapid.seed=0 picks a seed at random.
func Main(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}
