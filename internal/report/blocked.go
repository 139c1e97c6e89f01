package report

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/umwelt-dev/umwelt/internal/text"
	"github.com/umwelt-dev/umwelt/ipc"
)

// Blocked lists refused requests, each with what would allow it, and then the
// reader's next step.
func Blocked(blocked []ipc.Blocked, reader ipc.Role) string {
	lines := []string{"the network blocked these requests:"}
	for _, b := range blocked {
		lines = append(lines, "  "+blockedLine(b))
	}
	if !slices.ContainsFunc(blocked, func(b ipc.Blocked) bool { return b.Rule != "" }) {
		return strings.Join(lines, "\n")
	}
	// A package manager stops at its first refusal, so the narrowest rules
	// would take a round for every file.
	downloads := downloadRules(blocked)
	if reader == ipc.RolePerson {
		lines = append(lines, "hint: allow one with `umwelt egress --save 'RULE'`; a final /* covers everything below a path")
		if len(downloads) > 0 {
			lines = append(lines, "hint: for a package registry, allow all its downloads: umwelt egress --save '"+strings.Join(downloads, "' '")+"'")
		}
	} else {
		lines = append(lines, "hint: if the task needs one, ask with the egress tool; a final /* covers everything below a path")
		if len(downloads) > 0 {
			lines = append(lines, `hint: for a package registry, ask for all its downloads at once: "`+strings.Join(downloads, `", "`)+`"`)
		}
	}
	return strings.Join(lines, "\n")
}

// download matches the rule for a fetch, and captures its host. The sandbox
// chose that, and a person may paste it into a shell, so it must be plain.
var download = regexp.MustCompile(`^(?:GET|HEAD) ((?:http://)?[a-z0-9_.-]+(?::\d+)?)(?:/|$)`)

// downloadRules returns a read-only rule for each host that refused a fetch.
func downloadRules(blocked []ipc.Blocked) (rules []string) {
	for _, b := range blocked {
		if match := download.FindStringSubmatch(b.Rule); match != nil {
			rules = append(rules, "GET,HEAD "+match[1])
		}
	}
	slices.Sort(rules)
	return slices.Compact(rules)
}

func blockedLine(b ipc.Blocked) string {
	line := strings.TrimPrefix(b.Request+": "+b.Reason, ": ")
	if b.Rule != "" {
		line += fmt.Sprintf("; the rule %q would allow it", b.Rule)
	}
	if b.Private != "" && !strings.Contains(line, "egress.private") {
		line += fmt.Sprintf("; the user can allow that with %q in egress.private", b.Private)
	}
	return text.Line(line)
}
