package jobs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/umwelt-dev/umwelt/ipc"
)

const (
	// maxJobs bounds the jobs that run at once.
	maxJobs = 64
	// Beyond this many finished jobs, or this much output between them, those
	// that finished first are forgotten.
	maxFinishedJobs   = 100
	maxFinishedOutput = 8 << 20
)

var errTooManyJobs = fmt.Errorf("%d jobs are running, which is the limit\nhint: end one with `job kill`", maxJobs)

// adopt makes c a job.
func (m *Manager) adopt(c *command) *command {
	m.mu.Lock()
	m.lastJob++
	c.id = fmt.Sprintf("j%d", m.lastJob)
	m.jobs = append(m.jobs, c)
	m.mu.Unlock()
	m.forgetOldJobs()
	return c
}

// keepLeftovers reports whether c, whose leader has exited, goes on as a job.
// If there is no room for one, the leftovers end and the caller is told.
func (m *Manager) keepLeftovers(call *ipc.Call, c *command) bool {
	if isClosed(c.gone) {
		return false
	}
	if m.runningJobs() < maxJobs {
		return true
	}
	m.reaper.kill(c.family)
	call.Send(ipc.Event{Notice: "the processes that this command left running were ended: " + errTooManyJobs.Error()})
	return false
}

func (m *Manager) runningJobs() (n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range m.jobs {
		if !isClosed(c.gone) {
			n++
		}
	}
	return n
}

func (m *Manager) forgetOldJobs() {
	m.mu.Lock()
	defer m.mu.Unlock()
	finished := slices.DeleteFunc(slices.Clone(m.jobs), func(c *command) bool { return !isClosed(c.finished) })
	slices.SortFunc(finished, func(a, b *command) int { return b.ended.Compare(a.ended) })
	output := 0
	for i, c := range finished {
		_, held := c.log.size()
		if output += held; i >= maxFinishedJobs || output > maxFinishedOutput {
			m.jobs = slices.DeleteFunc(m.jobs, func(job *command) bool { return job == c })
		}
	}
}

func (m *Manager) find(id string) (*command, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if i := slices.IndexFunc(m.jobs, func(c *command) bool { return c.id == id }); i >= 0 {
		return m.jobs[i], nil
	}
	return nil, fmt.Errorf("there is no job %.20q in this run, or it finished too long ago to be kept\nhint: `job list` shows the jobs", id)
}

func (c *command) describe() ipc.Job {
	printed, _ := c.log.size()
	return ipc.Job{
		ID: c.id, Command: c.label, Started: c.started, Printed: printed,
		Running: !isClosed(c.gone), Exit: c.exit(), Killed: c.killed.Load(),
	}
}

// List returns the jobs, oldest first.
func (m *Manager) List(context.Context, ipc.None) (ipc.Jobs, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	jobs := make([]ipc.Job, len(m.jobs))
	for i, c := range m.jobs {
		jobs[i] = c.describe()
	}
	return jobs, nil
}

// Output returns some of a job's output.
func (m *Manager) Output(ctx context.Context, req ipc.JobOutputRequest) (ipc.JobLog, error) {
	c, err := m.find(req.ID)
	if err != nil {
		return ipc.JobLog{}, err
	}
	var more <-chan struct{}
	if req.Offset != nil {
		if *req.Offset < 0 {
			return ipc.JobLog{}, errors.New("the offset is negative\nhint: it counts bytes from the start of the output")
		}
		more = c.log.beyond(*req.Offset)
	}
	select {
	case <-more:
	case <-c.finished:
	case <-time.After(req.Wait):
	case <-ctx.Done():
	}

	// The state is read first, so a job shown as ended has all its output in.
	log := ipc.JobLog{Job: c.describe()}
	if !log.Job.Running {
		<-c.finished
	}
	if req.Offset != nil {
		log.Output = c.log.page(*req.Offset)
	} else {
		log.Output = c.log.summary()
	}
	return log, nil
}

// Kill ends every process of a job.
func (m *Manager) Kill(_ context.Context, req ipc.JobRef) (ipc.Job, error) {
	c, err := m.find(req.ID)
	if err != nil {
		return ipc.Job{}, err
	}
	if !isClosed(c.gone) {
		c.killed.Store(true)
		m.reaper.kill(c.family)
		c.awaitEnd()
	}
	return c.describe(), nil
}
