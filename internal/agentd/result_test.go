package agentd

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestAResultKeepsItsEndsAndNoticesWithinTheLimits(t *testing.T) {
	for _, filler := range []string{"x", "\n", "€", "\xff.", "\x00\n", "a longer line of text\n"} {
		for _, n := range []int{1, maxLines - 1, maxLines, maxText - 8, maxText, 3 * maxText} {
			for _, notices := range [][]string{nil, {"first", strings.Repeat(filler, n), "last"}} {
				text := compose("head"+strings.Repeat(filler, n)+"tail", notices)
				if len(text) > maxText || strings.Count(text, "\n") >= maxLines || !utf8.ValidString(text) || strings.Contains(text, "\x00") {
					t.Errorf("%d of %q: %d bytes in %d lines, or not text", n, filler, len(text), strings.Count(text, "\n")+1)
				}
				body, below, _ := strings.Cut(text, "\n\n[umwelt] first")
				if !strings.HasPrefix(body, "head") || !strings.HasSuffix(body, "tail") || notices != nil && !strings.HasSuffix(below, "[umwelt] last") {
					t.Errorf("%d of %q: an end or a notice is missing", n, filler)
				}
			}
		}
	}
}
