package structure

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const limitsPage = "docs/limits.md"

var (
	limitName     = regexp.MustCompile(`^[mM]ax[A-Z]`)
	limitRow      = regexp.MustCompile(`(?m)^\|[^|]*\|([^|]*)\|[^|]*?(?:<!--(.*)-->)? *\|$`)
	limitFigure   = regexp.MustCompile(`(\d+(?:,\d{3})*(?:\.\d+)?)(?: (KiB|MiB|GiB|s|min|h|days)\b)?`)
	internalLimit = regexp.MustCompile(`(?m)^internal: (.*)$`)
	// limitUnits turn a figure into bytes or seconds.
	limitUnits = map[string]float64{"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "s": 1, "min": 60, "h": 3600, "days": 24 * 3600}
)

// A number is a numeric constant, in or out of a function. A duration's value
// is in seconds.
type number struct {
	pkg, name, file string
	value           float64
}

func (n number) String() string { return n.pkg + "." + n.name }

// isCalled takes PACKAGE.NAME, where PACKAGE may be a star.
func (n number) isCalled(name string) bool { return name == n.String() || name == "*."+n.name }

// durations is all of package time that constants are made from.
const durations = `package time
type Duration int64
const (Millisecond Duration = 1e6; Second = 1000 * Millisecond; Minute = 60 * Second; Hour = 60 * Minute)`

// evaluator works out the product's constants. It loads no other module, which
// takes seconds, and so it passes over type errors.
type evaluator struct {
	files    *token.FileSet
	sources  map[string][]*ast.File // by directory
	packages map[string]*types.Package
	numbers  []number
}

func (e *evaluator) Import(importPath string) (*types.Package, error) {
	dir := strings.TrimPrefix(importPath, "github.com/umwelt-dev/umwelt/")
	if e.sources[dir] == nil {
		return nil, os.ErrNotExist
	} else if e.packages[dir] != nil {
		return e.packages[dir], nil
	}
	info := &types.Info{Defs: map[*ast.Ident]types.Object{}}
	e.packages[dir], _ = (&types.Config{Importer: e, Error: func(error) {}}).Check(dir, e.files, e.sources[dir], info)
	for _, object := range info.Defs {
		if c, ok := object.(*types.Const); ok && c.Val().Kind() != constant.String && c.Val().Kind() != constant.Bool {
			value, _ := constant.Float64Val(c.Val())
			if strings.HasSuffix(c.Type().String(), ".Duration") {
				value /= 1e9
			}
			e.numbers = append(e.numbers, number{path.Base(dir), c.Name(), e.files.Position(c.Pos()).Filename, value})
		}
	}
	return e.packages[dir], nil
}

// numbersIn takes the text of Go files by their names.
func numbersIn(t *testing.T, sources map[string]string) []number {
	e := &evaluator{files: token.NewFileSet(), sources: map[string][]*ast.File{}, packages: map[string]*types.Package{}}
	sources["time/time.go"] = durations
	for name, source := range sources {
		if strings.HasSuffix(name, "_test.go") || strings.HasPrefix(name, "tests/") || strings.HasPrefix(name, "packaging/") {
			continue
		}
		file, err := parser.ParseFile(e.files, name, source, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		e.sources[path.Dir(name)] = append(e.sources[path.Dir(name)], file)
	}
	for _, dir := range slices.Sorted(maps.Keys(e.sources)) {
		_, _ = e.Import(dir)
	}
	return e.numbers
}

// limitFaults says what to change to make the page true of the numbers.
func limitFaults(page string, numbers []number) (faults []string) {
	fault := func(format string, args ...any) { faults = append(faults, fmt.Sprintf(format, args...)) }
	stated := map[number]bool{}
	for _, row := range limitRow.FindAllStringSubmatch(page, -1) {
		figures, names := limitFigure.FindAllStringSubmatch(row[1], -1), strings.Fields(row[2])
		if len(figures) != len(names) {
			fault("this row has %d figures in its second column, so the comment at its end must name as many constants:\n%s", len(figures), row[0])
			continue
		}
		for i, figure := range figures {
			value, _ := strconv.ParseFloat(strings.ReplaceAll(figure[1], ",", ""), 64)
			for name := range strings.SplitSeq(names[i], ",") {
				// Functions of one package may each have a constant of that name.
				var others []float64
				found := name == "-"
				for _, n := range numbers {
					if n.isCalled(name) && n.value == value*limitUnits[figure[2]] {
						stated[n], found = true, true
					} else if n.isCalled(name) {
						others = append(others, n.value)
					}
				}
				if !found && others == nil {
					fault("there is no constant %s; rename it in this row, or remove the row:\n%s", name, row[0])
				} else if !found {
					fault("%s is %.0f (bytes, seconds or a count), not %s; correct this row:\n%s", name, others, figure[0], row[0])
				}
			}
		}
	}
	for _, line := range internalLimit.FindAllStringSubmatch(page, -1) {
		for name := range strings.FieldsSeq(line[1]) {
			if i := slices.IndexFunc(numbers, func(n number) bool { return n.isCalled(name) }); i >= 0 {
				stated[numbers[i]] = true
			} else {
				fault("there is no constant %s; take it off its \"internal:\" line", name)
			}
		}
	}
	for _, n := range numbers {
		if limitName.MatchString(n.name) && !stated[n] {
			fault("%s, of %s, is not stated. Add this row, with a unit (KiB, MiB, s, min) if it has one:\n| WHAT | %.0f | WHAT HAPPENS PAST IT <!-- %[1]s --> |\n"+
				"or, if no result can show it, add this to the comment at the top:\ninternal: %[1]s", n, n.file, n.value)
		}
	}
	return faults
}

func TestTheTableOfLimitsIsTrueAndComplete(t *testing.T) {
	tree := os.DirFS(root)
	for _, fault := range limitFaults(readAll(t, tree, ".md")[limitsPage], numbersIn(t, readAll(t, tree, ".go"))) {
		t.Errorf("%s: %s", limitsPage, fault)
	}
}

func TestAnUntrueTableOfLimitsIsCaught(t *testing.T) {
	numbers := numbersIn(t, map[string]string{
		"a/a.go": `package a; const MaxSize = 1 << 10`,
		"b/b.go": `package b; import ("time"; "github.com/umwelt-dev/umwelt/a"); const maxSize = 2 * a.MaxSize; func f() { const maxWait = 2 * time.Minute }`,
	})
	const page = "internal: a.MaxSize\n| size; wait | 2 KiB; 120 s | 413 <!-- b.maxSize b.maxWait --> |\n"
	if faults := limitFaults(page, numbers); faults != nil {
		t.Errorf("a true page has the faults %q", faults)
	}
	for _, c := range []struct{ old, replacement, want string }{
		{"2 KiB", "2 MiB", "b.maxSize is [2048]"},
		{"120 s", "120 s, or 3", "has 3 figures"},
		{"b.maxWait", "b.maxTime", "there is no constant b.maxTime"},
		{"b.maxWait", "-", "| 120 | WHAT HAPPENS PAST IT <!-- b.maxWait --> |"},
		{"a.MaxSize", "a.MaxGone", "there is no constant a.MaxGone"},
	} {
		if faults := limitFaults(strings.Replace(page, c.old, c.replacement, 1), numbers); !strings.Contains(strings.Join(faults, "\n"), c.want) {
			t.Errorf("with %q for %q, the faults %q lack %q", c.replacement, c.old, faults, c.want)
		}
	}
}
