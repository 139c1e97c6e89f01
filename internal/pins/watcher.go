package pins

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Watcher knows whether anything that the last [Watcher.Survey] looked at may
// have changed. The kernel queues an event before the change's system call
// returns, so the answer is exact, and costs one read when it is no.
type Watcher struct {
	file *os.File
	fd   int

	mu      sync.Mutex
	watches map[int]*interest
	stale   bool
	events  [16 << 10]byte
}

// interest is which entries of a watched directory matter.
type interest struct {
	names map[string]bool
	all   bool
}

const (
	selfEvents    = unix.IN_MOVE_SELF | unix.IN_DELETE_SELF
	entryEvents   = selfEvents | unix.IN_ATTRIB | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE
	contentEvents = selfEvents | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE
)

// rest keeps a job that changes a watched file without pause from using much
// of the host's CPU, outside its cap.
const rest = 10 * time.Millisecond

// NewWatcher returns a watcher that calls changed, from a goroutine of its
// own, whenever the last survey has become stale.
func NewWatcher(changed func()) (*Watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("cannot watch the pinned files: %w\nhint: raise the sysctl fs.inotify.max_user_instances", err)
	}
	w := &Watcher{file: os.NewFile(uintptr(fd), "inotify"), fd: fd}
	go func() {
		raw, _ := w.file.SyscallConn()
		for raw.Read(func(uintptr) bool { return w.drain() }) == nil {
			changed()
			time.Sleep(rest)
		}
	}()
	return w, nil
}

// Close stops the watcher. No other method may be called afterwards.
func (w *Watcher) Close() { w.file.Close() }

// Stale reports whether a new survey could differ from the last.
func (w *Watcher) Stale() bool {
	w.drain()
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.stale
}

// drain reads the queued events, and reports whether any of them matters.
func (w *Watcher) drain() (matters bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for {
		n, _ := unix.Read(w.fd, w.events[:])
		if n <= 0 {
			w.stale = w.stale || matters
			return matters
		}
		for queued := w.events[:n]; len(queued) > 0; {
			watch, mask := int32(binary.NativeEndian.Uint32(queued)), binary.NativeEndian.Uint32(queued[4:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(queued[12:])
			name := bytes.TrimRight(queued[unix.SizeofInotifyEvent:end], "\x00")
			i := w.watches[int(watch)]
			matters = matters || mask&unix.IN_Q_OVERFLOW != 0 || i != nil && (i.all || len(name) == 0 || i.names[string(name)])
			queued = queued[end:]
		}
	}
}

// renew forgets all interest, lets look register it afresh, and then drops the
// watches that it did not ask for. Events that arrive meanwhile stay queued. If
// look was not complete, the old interest stands too, and the survey is stale.
func (w *Watcher) renew(look func() (complete bool)) {
	w.drain()
	w.mu.Lock()
	defer w.mu.Unlock()
	old := w.watches
	w.watches = map[int]*interest{}
	w.stale = !look()
	for watch, was := range old {
		switch now := w.watches[watch]; {
		case w.stale && now == nil:
			w.watches[watch] = was
		case w.stale:
			now.all = now.all || was.all
			maps.Copy(now.names, was.names)
		case now == nil:
			_, _ = unix.InotifyRmWatch(w.fd, uint32(watch))
		}
	}
}

// watch is for use within renew. Watch first, then look: the other order
// could miss a change.
func (w *Watcher) watch(path string, events uint32) (*interest, error) {
	watch, err := unix.InotifyAddWatch(w.fd, path, events|unix.IN_MASK_ADD|unix.IN_DONT_FOLLOW)
	if errors.Is(err, unix.ENOSPC) {
		err = errors.New("no inotify watch is left; raise the sysctl fs.inotify.max_user_watches")
	}
	if err != nil {
		return &interest{names: map[string]bool{}}, &os.PathError{Op: "watch", Path: path, Err: err}
	}
	if w.watches[watch] == nil {
		w.watches[watch] = &interest{names: map[string]bool{}}
	}
	return w.watches[watch], nil
}
