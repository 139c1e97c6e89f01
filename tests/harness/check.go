package harness

import (
	"strings"
	"testing"
	"time"
)

// patience bounds every wait. It only decides how long a failure takes, so it
// allows for a cold compile on a machine that runs every other test as well.
const patience = 10 * time.Minute

// Must stops the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal stops the test unless got is want.
func Equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}

// Contains stops the test unless text holds every one of wants.
func Contains(t testing.TB, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Fatalf("%q is missing from:\n%.4000s", want, text)
		}
	}
}

// Lacks stops the test if text holds any of unwanted.
func Lacks(t testing.TB, text string, unwanted ...string) {
	t.Helper()
	for _, s := range unwanted {
		if strings.Contains(text, s) {
			t.Fatalf("%q should not be in:\n%.4000s", s, text)
		}
	}
}

// Eventually waits until done reports true.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
