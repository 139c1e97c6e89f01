// Package mangen makes manual pages from the same text as --help.
package mangen

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

// WritePages writes a page into dir for cmd and for each command below it.
func WritePages(dir string, cmd *cobra.Command) error {
	for _, sub := range subcommands(cmd) {
		if err := WritePages(dir, sub); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(dir, pageName(cmd)+".1"), []byte(page(cmd)), 0o644)
}

func subcommands(cmd *cobra.Command) (visible []*cobra.Command) {
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			visible = append(visible, sub)
		}
	}
	return visible
}

func pageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

func page(cmd *cobra.Command) string {
	var b strings.Builder
	section := func(title, roff string) {
		if roff != "" {
			fmt.Fprintf(&b, ".SH %s\n%s", title, roff)
		}
	}
	fmt.Fprintf(&b, ".TH %s 1 \"\" umwelt\n", strings.ToUpper(pageName(cmd)))
	section("NAME", line(pageName(cmd)+" - "+cmd.Short))
	section("SYNOPSIS", ".B "+line(cmd.UseLine()))
	section("DESCRIPTION", prose(cmp.Or(cmd.Long, cmd.Short)))

	var commands strings.Builder
	for _, sub := range subcommands(cmd) {
		fmt.Fprintf(&commands, ".TP\n.BR %s (1)\n%s", escape(pageName(sub)), line(sub.Short))
	}
	section("COMMANDS", commands.String())
	section("OPTIONS", verbatim(cmd.LocalFlags().FlagUsagesWrapped(72)+cmd.InheritedFlags().FlagUsagesWrapped(72)))
	section("EXAMPLES", verbatim(cmd.Example))
	if cmd.HasParent() {
		section("SEE ALSO", ".BR "+escape(pageName(cmd.Parent()))+" (1)\n")
	} else {
		section("SEE ALSO", ".BR umwelt\\-config (5),\n.BR umwelt\\-host\\-actions (5),\n.BR umwelt\\-sandboxd (8),\n.BR umwelt\\-hostactd (8)\n")
	}
	return b.String()
}

// escape keeps roff from interpreting a character, or prettifying one that a
// reader may paste into a shell.
var escape = strings.NewReplacer(`\`, `\e`, "-", `\-`, `"`, `\(dq`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`).Replace

// line starts with a zero-width character, so that a leading dot is text.
func line(text string) string { return `\&` + escape(strings.TrimRight(text, "\n ")) + "\n" }

func lines(text string) string {
	var b strings.Builder
	for l := range strings.Lines(text) {
		b.WriteString(line(l))
	}
	return b.String()
}

func verbatim(text string) string {
	if text == "" {
		return ""
	}
	return ".nf\n" + lines(text) + ".fi\n"
}

// prose fills paragraphs, apart from those that hold indented lines.
func prose(text string) string {
	var paragraphs []string
	for p := range strings.SplitSeq(strings.TrimSpace(text), "\n\n") {
		if strings.Contains("\n"+p, "\n ") {
			paragraphs = append(paragraphs, verbatim(p))
		} else {
			paragraphs = append(paragraphs, lines(p))
		}
	}
	return strings.Join(paragraphs, ".PP\n")
}
