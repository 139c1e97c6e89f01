package container

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// cgroup is the one whose limits bind the container.
type cgroup struct{ memoryEvents, pidsEvents *os.File }

// verifyCaps finds the cgroup, at or just above init's, that has the caps.
// crun puts the processes in a child of it.
func (c *Container) verifyCaps() error {
	if !c.spec.EnforceCaps {
		return nil
	}
	membership, err := c.proc.ReadFile("cgroup")
	if err != nil {
		return err
	}
	_, path, _ := strings.Cut(string(membership), "0::")
	dir := filepath.Join("/sys/fs/cgroup", strings.TrimSpace(path))
	if err = c.checkLimits(dir); err != nil {
		if dir = filepath.Dir(dir); c.checkLimits(dir) != nil {
			return fmt.Errorf("%w\nhint: run `sudo umwelt setup`, then log in again", err)
		}
	}
	memory, memoryErr := os.Open(filepath.Join(dir, "memory.events"))
	pids, pidsErr := os.Open(filepath.Join(dir, "pids.events"))
	c.cgroup = &cgroup{memory, pids}
	return errors.Join(memoryErr, pidsErr)
}

func (c *Container) checkLimits(dir string) error {
	page := int64(os.Getpagesize())
	limits := c.spec.Limits
	for file, most := range map[string]int64{
		"memory.max":      int64(limits.Memory) + page,
		"memory.swap.max": 0,
		"pids.max":        limits.Pids,
		"cpu.max":         c.spec.cpuQuota() + cpuPeriod/100, // systemd rounds to a percent
	} {
		content, err := os.ReadFile(filepath.Join(dir, file))
		if file == "memory.swap.max" && err != nil && !hasSwap() {
			continue
		}
		first, _, _ := strings.Cut(strings.TrimSpace(string(content)), " ")
		if value, err := strconv.ParseInt(first, 10, 64); err != nil || value > most {
			return fmt.Errorf("its cap does not bind: %s is %q", file, first)
		}
	}
	return nil
}

func hasSwap() bool {
	swaps, _ := os.ReadFile("/proc/swaps")
	return bytes.Count(swaps, []byte("\n")) > 1
}

// Pressure counts the times that a cap has bound since the run began.
type Pressure struct{ OOMKills, RefusedForks int }

// Pressure reads the kernel's counters. They are zero without caps.
func (c *Container) Pressure() Pressure {
	if c.cgroup == nil {
		return Pressure{}
	}
	return Pressure{counter(c.cgroup.memoryEvents, "oom_kill "), counter(c.cgroup.pidsEvents, "max ")}
}

func counter(events *os.File, prefix string) int {
	var buf [256]byte
	n, _ := events.ReadAt(buf[:], 0)
	for line := range strings.Lines(string(buf[:n])) {
		if value, ok := strings.CutPrefix(line, prefix); ok {
			count, _ := strconv.Atoi(strings.TrimSpace(value))
			return count
		}
	}
	return 0
}
