package project

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/umwelt-dev/umwelt/internal/safefile"
)

// toolchains pairs the files that show a toolchain's use with where it caches.
var toolchains = []struct{ markers, caches []string }{
	{[]string{"go.mod", "go.work"}, []string{"~/.cache", "~/go"}},
	{[]string{"package.json"}, []string{"~/.cache", "~/.npm", "~/.local/share/pnpm"}},
	{[]string{"pyproject.toml", "requirements.txt", "setup.py"}, []string{"~/.cache"}},
	{[]string{"Cargo.toml"}, []string{"~/.cargo/registry", "~/.cargo/git"}},
	{[]string{"pom.xml"}, []string{"~/.m2"}},
	{[]string{"build.gradle", "build.gradle.kts"}, []string{"~/.gradle"}},
}

const starter = `# umwelt's settings for this project. The agent can edit this file, so a change
# applies only after you accept it with ` + "`umwelt trust`" + `, from the next run on.

# Kept between runs, private to this project. ` + "`umwelt clean`" + ` empties them.
cache = [%s]

# A container image to use instead of the host's /usr.
# image = "localhost/toolchain:1"

# What the sandbox may reach, the credentials it may use, and its ports on the host.
# egress = ["GET,HEAD pkgs.example.com"]
# credentials = ["github"]
# expose = [5173]

# Paths of the workspace: read-only, unreadable, and writable despite the default.
# protect = ["deploy/"]
# hide = [".env"]
# unprotect = [".git/config"]

# Another directory of the host.
# [[grant]]
# path = "~/src/shared-lib"
# mode = "ro"

# The agent can read these values.
# [env]
# RUST_BACKTRACE = "1"

# [limits]
# memory = "4GiB"
# pids = 2048
# cpus = 2
# tmp = "2GiB"
`

// Starter returns a commented file that opens nothing, with caches for the
// toolchains that the workspace uses at its top or one level down.
func (p Project) Starter() (Copy, error) {
	var caches []string
	for _, toolchain := range toolchains {
		used := slices.ContainsFunc(toolchain.markers, func(marker string) bool {
			below, _ := fs.Glob(os.DirFS(p.Workspace), "*/"+marker)
			return len(below) > 0 || exists(filepath.Join(p.Workspace, marker))
		})
		for _, cache := range toolchain.caches {
			if quoted := strconv.Quote(cache); used && !slices.Contains(caches, quoted) {
				caches = append(caches, quoted)
			}
		}
	}
	return p.newCopy(p.File(), fmt.Sprintf(starter, strings.Join(caches, ", ")), nil)
}

// Create writes c as the workspace's file, which must not exist.
func (p Project) Create(c Copy) error {
	f, err := safefile.Open(p.File(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already\nhint: review and accept it with `umwelt trust`", p.File())
	} else if err != nil {
		return err
	}
	_, err = f.WriteString(c.stored.Text)
	return errors.Join(err, f.Close())
}
