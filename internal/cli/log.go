package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/umwelt-dev/umwelt/internal/logs"
	"github.com/umwelt-dev/umwelt/internal/project"
	"github.com/umwelt-dev/umwelt/internal/text"
)

func (a *app) logCommand() *cobra.Command {
	var follow bool
	cmd := &cobra.Command{
		Use:   "log [audit | egress | notes]",
		Short: "Show a log",
		Long: `Show a log, oldest record first. audit, the default, has each widening asked for,
with its answer and its end. egress has every request, allowed or not. notes has
what the agents of all projects have left for you.`,
		Example:   "  umwelt log\n  umwelt log egress -f",
		ValidArgs: []string{"audit", "egress", "notes"},
		Args:      takes(operands("[LOG]"), cobra.OnlyValidArgs),
		RunE: a.inProject(func(_ context.Context, p project.Project, args []string) error {
			switch strings.Join(args, "") {
			case "egress":
				return showLog(logs.EgressIn(p.StateDir()).File, egressLine, a.json, follow)
			case "notes":
				return showLog(logs.NotesIn(p.State).File, noteLine, a.json, follow)
			}
			return showLog(logs.AuditIn(p.StateDir()).File, auditLine, a.json, follow)
		}),
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing new records")
	return a.withJSON(cmd)
}

func showLog[Record any](log logs.File, format func(Record) string, asJSON, follow bool) error {
	const pause = 100 * time.Millisecond
	reader := log.Reader()
	defer reader.Close()
	for empty := true; ; empty = false {
		line, err := reader.Next()
		if empty && line == nil && err == nil && !asJSON {
			warn("this log has no records yet")
		}
		var record Record
		switch {
		case err != nil || line == nil && !follow:
			return err
		case line == nil:
			time.Sleep(pause)
		case asJSON:
			fmt.Println(text.JSON(string(line)))
		case json.Unmarshal(line, &record) == nil:
			fmt.Println(text.Line(format(record)))
		}
	}
}

func stamp(t time.Time) string { return t.Local().Format(time.DateTime) }

// unlessEmpty formats a value that is not empty.
func unlessEmpty(format, value string) string {
	if value == "" {
		return ""
	}
	return fmt.Sprintf(format, value)
}

func auditLine(r logs.AuditRecord) string {
	if r.Event == logs.RunStarted || r.Event == logs.RunEnded {
		r.ID = r.Run
	}
	return fmt.Sprintf("%s  %-11s %-6s ", stamp(r.Time), r.Event, r.ID) + strings.TrimPrefix(
		unlessEmpty(" on %s:", r.Host)+unlessEmpty(" %s", r.What)+unlessEmpty(" [%s]", r.By)+unlessEmpty(" (%s)", r.Detail)+unlessEmpty(" reason: %q", r.Reason), " ")
}

func egressLine(r logs.EgressRecord) string {
	return fmt.Sprintf("%s  %-12s %s%s://%s:%d%s%s", stamp(r.Time), r.Verdict, unlessEmpty("%s ", r.Method),
		r.Scheme, r.Host, r.Port, r.Path, unlessEmpty(" with the credential %s", r.Credential))
}

func noteLine(r logs.NoteRecord) string {
	return fmt.Sprintf("%s  %s  %q", stamp(r.Time), r.Workspace, r.Text)
}
