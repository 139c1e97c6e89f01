package mangen

import (
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestEachVisibleCommandGetsAPageWhoseTextStaysText(t *testing.T) {
	run := func(*cobra.Command, []string) {}
	root := &cobra.Command{Use: "umwelt"}
	trust := &cobra.Command{Use: "trust", Short: "Accept a file", Run: run, Long: ".umwelt.toml is 'yours'.\n\n  printf \\n"}
	trust.Flags().Bool("yes", false, "do not ask")
	root.AddCommand(trust, &cobra.Command{Use: "helper", Hidden: true, Run: run})

	dir := t.TempDir()
	if err := WritePages(dir, root); err != nil {
		t.Fatal(err)
	}
	if names, _ := fs.Glob(os.DirFS(dir), "*"); !slices.Equal(names, []string{"umwelt-trust.1", "umwelt.1"}) {
		t.Fatalf("wrote %q", names)
	}
	text, err := os.ReadFile(dir + "/umwelt-trust.1")
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`\&.umwelt.toml is \(aqyours\(aq.`, ".nf\n\\&  printf \\en\n.fi", `\-\-yes`} {
		if !strings.Contains(string(text), want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}
