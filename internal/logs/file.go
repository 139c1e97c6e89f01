// Package logs keeps the audit, egress and notes logs: JSON Lines, outside
// every workspace, readable by the user alone.
package logs

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// formatVersion is the "v" of every record.
const formatVersion = 1

// rotateAt is the size at which a log becomes NAME.1, replacing the one before.
const rotateAt = 8 << 20

// File is one log. Any number of processes may append to it.
type File struct {
	Path string
	// keep picks the lines of old that rotation adds to NAME.kept instead of dropping.
	keep func(kept, old []byte) []byte
}

func (l File) previous() string { return l.Path + ".1" }
func (l File) kept() string     { return l.Path + ".kept" }

// appendRecords writes one line for each record, and syncs them if asked to.
func appendRecords[T any](l File, sync bool, records ...T) error {
	var lines bytes.Buffer
	enc := json.NewEncoder(&lines)
	enc.SetEscapeHTML(false)
	for _, record := range records {
		if err := enc.Encode(record); err != nil {
			return err
		}
	}
	if err := l.append(lines.Bytes(), sync); err != nil {
		return fmt.Errorf("the log cannot be written: %w\nhint: the user should check the free space and the permissions of %s", err, l.Path)
	}
	return nil
}

// append opens the file anew each time, so it never writes to one that has
// been rotated or removed.
func (l File) append(lines []byte, sync bool) error {
	dir, err := os.Open(filepath.Dir(l.Path))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX); err != nil {
		return err
	}
	info, err := os.Stat(l.Path)
	isNew := err != nil
	if !isNew && info.Size() >= rotateAt {
		if err := l.rotate(); err != nil {
			return err
		}
		isNew = true
	}
	if err := appendTo(l.Path, lines, sync); err != nil {
		return err
	}
	if isNew && sync {
		return dir.Sync()
	}
	return nil
}

func appendTo(path string, lines []byte, sync bool) error {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	// A crash may have torn the last line. It must not swallow the next one.
	last := []byte{'\n'}
	if _, _ = f.ReadAt(last, info.Size()-1); last[0] != '\n' {
		lines = append([]byte{'\n'}, lines...)
	}
	if _, err := f.Write(lines); err != nil || !sync {
		return err
	}
	return f.Sync()
}

func (l File) rotate() error {
	if l.keep != nil {
		kept, keptErr := readOptional(l.kept())
		old, oldErr := readOptional(l.previous())
		if err := errors.Join(keptErr, oldErr); err != nil {
			return err
		}
		if err := appendTo(l.kept(), l.keep(kept, old), true); err != nil {
			return err
		}
	}
	return os.Rename(l.Path, l.previous())
}

func readOptional(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// Reader reads a log from its oldest record, and follows it through rotation.
type Reader struct {
	log     File
	older   []string
	file    *os.File
	lines   *bufio.Reader
	partial []byte
}

// Reader returns a reader, which the caller closes.
func (l File) Reader() *Reader { return &Reader{log: l, older: []string{l.kept(), l.previous()}} }

// Next returns the next whole record, or nil if there is none yet. Torn lines
// are passed over.
func (r *Reader) Next() ([]byte, error) {
	for {
		if r.file == nil {
			if opened, err := r.open(); !opened {
				return nil, err
			}
		}
		// Asked first: a file is only rotated after its last write.
		superseded := r.lines.Buffered() == 0 && r.superseded()
		part, err := r.lines.ReadBytes('\n')
		r.partial = append(r.partial, part...)
		switch {
		case err == nil:
			line := bytes.TrimSpace(r.partial)
			if r.partial = nil; json.Valid(line) {
				return line, nil
			}
		case superseded:
			r.Close()
		case len(part) == 0:
			return nil, nil
		}
	}
}

func (r *Reader) open() (bool, error) {
	for {
		path := r.log.Path
		if len(r.older) > 0 {
			path, r.older = r.older[0], r.older[1:]
		}
		f, err := os.Open(path)
		switch {
		case err == nil:
			r.file, r.lines = f, bufio.NewReader(f)
			return true, nil
		case !errors.Is(err, fs.ErrNotExist):
			return false, err
		case path == r.log.Path:
			return false, nil
		}
	}
}

func (r *Reader) superseded() bool {
	open, _ := r.file.Stat()
	current, err := os.Stat(r.log.Path)
	return err != nil || !os.SameFile(open, current)
}

// Close releases the file that is being read.
func (r *Reader) Close() {
	if r.file != nil {
		r.file.Close()
		r.file, r.partial = nil, nil
	}
}
