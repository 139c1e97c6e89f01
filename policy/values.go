package policy

import (
	"fmt"
	"math"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// Path is absolute, or starts with "~".
type Path string

// UnmarshalText refuses a relative path, whose meaning would depend on where
// umwelt was started.
func (p *Path) UnmarshalText(text []byte) error {
	s := string(text)
	if s != "~" && !strings.HasPrefix(s, "~/") && !filepath.IsAbs(s) {
		return fmt.Errorf("%.200q is not an absolute path; start it with / or ~/", s)
	}
	*p = Path(s)
	return CheckPathText(s)
}

// Expand returns the path with home in place of "~".
func (p Path) Expand(home string) string { return ExpandPath(string(p), home, "/") }

// ExpandPath makes path absolute: "~" is home, and a relative one starts at dir.
func ExpandPath(path, home, dir string) string {
	switch {
	case path == "~" || strings.HasPrefix(path, "~/"):
		return filepath.Join(home, path[1:])
	case filepath.IsAbs(path):
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// CheckPathText refuses a path that cannot be shown to a person as it is.
func CheckPathText(path string) error {
	const maxPath = 4095
	switch {
	case path == "":
		return fmt.Errorf("the path is empty")
	case len(path) > maxPath:
		return fmt.Errorf("the path is longer than %d bytes", maxPath)
	case strings.ContainsFunc(path, func(r rune) bool { return r == unicode.ReplacementChar || !unicode.IsGraphic(r) }):
		return fmt.Errorf("the path %.200q holds a control character or is not UTF-8", path)
	}
	return nil
}

// WithinAny reports whether path is [Within] one of dirs.
func WithinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(path, dir) })
}

// Within reports whether path is dir or lies below it. Both must be clean.
func Within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// LocalPath names something below the workspace, relative to it.
type LocalPath string

// UnmarshalText refuses a pattern too: taken literally, it would quietly
// protect nothing.
func (p *LocalPath) UnmarshalText(text []byte) error {
	clean := filepath.Clean(string(text))
	if !filepath.IsLocal(clean) || clean == "." || strings.HasPrefix(clean, "~/") {
		return fmt.Errorf("%.200q is not below the workspace; write a relative path such as \"deploy/\"", text)
	} else if strings.Contains(clean, "*") {
		return fmt.Errorf("%.200q is a pattern; name each file or directory", text)
	}
	*p = LocalPath(clean)
	return CheckPathText(clean)
}

// Mode is "ro" or "rw". The zero Mode is read-only.
type Mode bool

// The modes.
const (
	ReadOnly  Mode = false
	ReadWrite Mode = true
)

// UnmarshalText reads "ro" or "rw".
func (m *Mode) UnmarshalText(text []byte) error {
	if s := string(text); s != "ro" && s != "rw" {
		return fmt.Errorf("the mode is %.20q; write \"ro\" or \"rw\"", s)
	}
	*m = string(text) == "rw"
	return nil
}

func (m Mode) String() string {
	if m == ReadWrite {
		return "rw"
	}
	return "ro"
}

// Size is a number of bytes, written with a unit.
type Size int64

var sizeUnits = map[string]float64{
	"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
	"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40,
}

// UnmarshalText reads a size such as "4GiB" or "1.5 GB".
func (s *Size) UnmarshalText(text []byte) error {
	number := strings.TrimRightFunc(string(text), unicode.IsLetter)
	n, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	n *= sizeUnits[strings.ToLower(string(text[len(number):]))]
	if err != nil || !(n >= 1 && n < math.MaxInt64/2) {
		return fmt.Errorf("%.40q is not a size; write a number and a unit, such as \"4GiB\"", text)
	}
	*s = Size(n)
	return nil
}

func (s Size) String() string {
	n, unit := float64(s), "B"
	for _, next := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if n >= 1024 {
			n, unit = n/1024, next
		}
	}
	return strconv.FormatFloat(math.Round(n*10)/10, 'f', -1, 64) + unit
}

// Duration is a positive length of time, written with a unit.
type Duration time.Duration

// UnmarshalText reads a duration such as "90s" or "1h".
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil || parsed <= 0 {
		return fmt.Errorf("%.40q is not a duration; write a number and a unit, such as \"90s\" or \"1h\"", text)
	}
	*d = Duration(parsed)
	return nil
}

// Port is a TCP port.
type Port uint16

// UnmarshalText reads a number from 1 to 65535.
func (p *Port) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 16)
	if err != nil || n == 0 {
		return fmt.Errorf("%.40q is not a port; write a number from 1 to 65535", text)
	}
	*p = Port(n)
	return nil
}

// PortRange includes both its ends.
type PortRange struct{ First, Last Port }

// UnmarshalText reads "8080" or "1024-65535".
func (r *PortRange) UnmarshalText(text []byte) error {
	first, last, isRange := strings.Cut(string(text), "-")
	if !isRange {
		last = first
	}
	if r.First.UnmarshalText([]byte(first)) != nil || r.Last.UnmarshalText([]byte(last)) != nil || r.First > r.Last {
		return fmt.Errorf("%.40q is not a range of ports; write \"8080\" or \"1024-65535\"", text)
	}
	return nil
}

// Proxy is an upstream HTTP proxy. URL is nil when there is none.
type Proxy struct{ URL *url.URL }

// UnmarshalText does not quote a bad value, which may hold a password.
func (p *Proxy) UnmarshalText(text []byte) error {
	u, err := url.Parse(string(text))
	if err != nil || u.Scheme != "http" || u.Hostname() == "" {
		return fmt.Errorf("this is not a proxy's URL; write one such as \"http://proxy.corp.example:3128\"")
	}
	p.URL = u
	return nil
}
