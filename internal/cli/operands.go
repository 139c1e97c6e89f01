package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// operands checks arguments against their names, as a usage line writes them:
// [NAME] may be left out, and NAME... may be repeated.
func operands(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		repeats := len(names) > 0 && strings.HasSuffix(names[len(names)-1], "...")
		switch {
		case len(args) > len(names) && !repeats:
			return fmt.Errorf("did not expect the argument %.200q", args[len(names)])
		case len(args) < len(names) && names[len(args)][0] != '[':
			return fmt.Errorf("%s is missing", strings.TrimSuffix(names[len(args)], "..."))
		}
		return nil
	}
}
