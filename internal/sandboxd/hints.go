package sandboxd

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-dev/umwelt/internal/environ"
	"github.com/umwelt-dev/umwelt/ipc"
)

// hint explains a failure that the sandbox's walls caused, going by what the
// command printed. An exit status would not do: git exits 0 when it cannot
// write its configuration.
func (r *run) hint(call *ipc.Call, output string) {
	has := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(output, phrase) })
	}
	var hints []string
	if has("ead-only file system", "esource busy", "could not write config", "unable to write upstream", "EROFS", "EBUSY") {
		hints = append(hints, r.pinHint(output))
	}
	if has("Invalid cross-device link", "EXDEV") {
		hints = append(hints, "the directories above a pinned or hidden file are separate mounts, so a file cannot be renamed into or out of them\n"+
			"hint: use mv, which copies, and then git add")
	}
	if has("ermission denied") {
		if hidden := mentioned(r.view.State().Hides, output); len(hidden) > 0 {
			hints = append(hints, fmt.Sprintf("the project hides %s from the sandbox, with `hide` in .umwelt.toml", r.list(hidden)))
		}
	}
	if has("not a git repository") {
		hints = append(hints, r.worktreeAdvice())
	}
	if has("command not found", "umwelt: cannot run") {
		hints = append(hints, environ.MissingTools(r.d.project, r.config))
	}
	for _, hint := range slices.DeleteFunc(hints, isEmpty) {
		call.Send(ipc.Event{Notice: hint})
	}
}

func (r *run) pinHint(output string) string {
	pins := mentioned(r.view.State().Pins, output)
	if len(pins) == 0 {
		return ""
	}
	return fmt.Sprintf("umwelt keeps %s read-only, because the host would execute it or the project protects it\n"+
		"hint: do without changing it, or the user can lift that with `unprotect` (or take it out of `protect`) in .umwelt.toml", r.list(pins))
}

// mentioned picks the paths that output names most fully. A tool may print a
// path whole, or relative to any directory above it.
func mentioned(paths []string, output string) (best []string) {
	longest := 0
	for _, path := range paths {
		length := 0
		for tail, dir := filepath.Base(path), filepath.Dir(path); strings.Contains(output, tail) && dir != "/"; dir = filepath.Dir(dir) {
			length, tail = length+1, filepath.Join(filepath.Base(dir), tail)
		}
		if length > longest {
			best, longest = nil, length
		}
		if length > 0 && length == longest {
			best = append(best, path)
		}
	}
	return best
}

// worktreeAdvice names the grant that git needs. The agent may have written
// the pointer, so it is only ever named, never granted.
func (r *run) worktreeAdvice() string {
	main := r.view.State().MainRepository
	if main == "" {
		return ""
	}
	return fmt.Sprintf("this workspace's git directory is %q, which the sandbox cannot write, so git will fail\n"+
		"hint: ask for it with the grant tool, mode rw, or run: umwelt grant --rw %[1]q", main)
}
