package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/umwelt-dev/umwelt/internal/doctor"
	"github.com/umwelt-dev/umwelt/internal/hostsetup"
	"github.com/umwelt-dev/umwelt/internal/text"
)

func (a *app) doctorCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use:     "doctor",
		Short:   "Check each prerequisite, and say what fixes it",
		Long:    "Check each prerequisite, and then start a real sandbox. It exits 1 if a check\nfails; a warning does not keep a sandbox from starting.",
		Example: "  umwelt doctor",
		Args:    takes(operands()),
		RunE: func(cmd *cobra.Command, _ []string) error {
			var findings []doctor.Finding
			var failed error
			for finding := range doctor.Examine(cmd.Context(), a.dir) {
				if findings = append(findings, finding); !a.json {
					printFinding(os.Stdout, finding)
				}
				if finding.Verdict == doctor.Fail {
					failed = exitStatus(exitFailure)
				}
			}
			switch {
			case a.json:
				_ = printJSON(findings)
			case failed == nil:
				fmt.Println("\numwelt works here. To set up a project, run `umwelt init` in it.")
			default:
				fmt.Println("\nNo sandbox can start until each FAIL is mended.")
			}
			return failed
		},
	})
}

func printFinding(w io.Writer, f doctor.Finding) {
	line := fmt.Sprintf("%-4s  %s", f.Verdict, f.Check)
	if f.Detail != "" {
		line += ": " + f.Detail
	}
	if f.Fix != "" {
		line += "\nfix: " + f.Fix
	}
	fmt.Fprintln(w, strings.ReplaceAll(text.Block(line), "\n", "\n      "))
}

func (a *app) setupCommand() *cobra.Command {
	options := hostsetup.Options{Out: os.Stdout}
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Prepare this machine, once, as root",
		Long: `Delegate the cgroup controllers that resource caps need, give the user who ran
sudo subordinate ids, and load the nftables modules. It says what it changes and
what needs a new login, and is safe to run twice.`,
		Example: "  sudo umwelt setup",
		Args:    takes(operands()),
		RunE: func(cmd *cobra.Command, _ []string) error {
			options.User = cmp.Or(options.User, os.Getenv("SUDO_USER"))
			return hostsetup.Run(cmd.Context(), options)
		},
	}
	cmd.Flags().BoolVar(&options.NoResourceCaps, "no-resource-caps", false, "let sandboxes start without caps, on a host with no systemd")
	cmd.Flags().StringVar(&options.User, "user", "", "prepare the user `NAME` (default: who ran sudo)")
	return cmd
}
