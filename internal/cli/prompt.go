package cli

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

func interactive() bool { return term.IsTerminal(syscall.Stdin) && term.IsTerminal(syscall.Stderr) }

func confirm(question string) bool {
	reply, _ := prompt(question + " [y/N]")
	return isYes(reply)
}

var stdin = bufio.NewReader(os.Stdin)

// prompt reads one answer, in lower case. What was typed before the question
// appeared is no answer to it.
func prompt(question string) (string, error) {
	_ = unix.IoctlSetInt(unix.Stdin, unix.TCFLSH, unix.TCIFLUSH)
	fmt.Fprint(os.Stderr, question, " ")
	line, err := stdin.ReadString('\n')
	return strings.ToLower(strings.TrimSpace(line)), err
}

func isYes(reply string) bool { return reply == "y" || reply == "yes" }
