package mangen

import (
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/umwelt-dev/umwelt/internal/cli"
	"github.com/umwelt-dev/umwelt/policy"
)

// shipped returns the text of every page, written or generated, by file name.
func shipped(t *testing.T) map[string]string {
	t.Helper()
	dir := t.TempDir()
	if err := WritePages(dir, cli.Root()); err != nil {
		t.Fatal(err)
	}
	// This fails if a written page has the name of a generated one.
	if err := os.CopyFS(dir, os.DirFS("../man")); err != nil {
		t.Fatal(err)
	}
	pages := map[string]string{}
	names, _ := fs.Glob(os.DirFS(dir), "*")
	for _, name := range names {
		text, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		pages[name] = strings.ReplaceAll(string(text), `\-`, "-")
	}
	return pages
}

func TestPagesReferOnlyToPagesThatShip(t *testing.T) {
	pages := shipped(t)
	reference := regexp.MustCompile(`\.BR (umwelt\S*) \((\d)\)`)
	for name, text := range pages {
		references := reference.FindAllStringSubmatch(text, -1)
		if len(references) == 0 {
			t.Errorf("%s leads nowhere", name)
		}
		for _, r := range references {
			if pages[r[1]+"."+r[2]] == "" {
				t.Errorf("%s refers to %s(%s), which does not ship", name, r[1], r[2])
			}
		}
	}
}

func TestEverySettingIsInItsPage(t *testing.T) {
	bold := regexp.MustCompile(`(?m)^\.B.*`).FindAllString(shipped(t)["umwelt-config.5"], -1)
	named := regexp.MustCompile(`\w+`).FindAllString(strings.Join(bold, " "), -1)
	var visit func(reflect.Type)
	visit = func(typ reflect.Type) {
		if kind := typ.Kind(); kind == reflect.Slice || kind == reflect.Map {
			visit(typ.Elem())
		} else if kind == reflect.Struct {
			for field := range typ.Fields() {
				if key := field.Tag.Get("toml"); key != "" && !slices.Contains(named, key) {
					t.Errorf("umwelt-config.5 lacks the key %s of %s", key, typ)
				}
				visit(field.Type)
			}
		}
	}
	visit(reflect.TypeFor[policy.Floor]())
	visit(reflect.TypeFor[policy.User]())
	visit(reflect.TypeFor[policy.Project]())
}
