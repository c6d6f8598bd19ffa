package clients

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Journal is the changes that were made to clients' files, in a directory with a backup of each.
type Journal struct {
	dir     string
	records []*record
}

// A record is what has happened to one file.
type record struct {
	File string `json:"file"`
	// Backup is empty if there was no such file. Made lists the directories that were not there either, innermost first.
	Backup string   `json:"backup,omitempty"`
	Made   []string `json:"made,omitempty"`
	// Written is the hash of what nodgate wrote last. It is empty if somebody else wrote between two of its changes.
	Written string `json:"written,omitempty"`
	// Edits is empty for a file that is all nodgate's.
	Edits []edit `json:"edits,omitempty"`
}

func hash(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// OpenJournal reads the journal in dir, which need not exist.
func OpenJournal(dir string) (*Journal, error) {
	j := &Journal{dir: dir}
	text, err := os.ReadFile(j.path())
	if errors.Is(err, fs.ErrNotExist) {
		return j, nil
	} else if err == nil {
		err = json.Unmarshal(text, &j.records)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", j.path(), err)
	}
	return j, nil
}

func (j *Journal) path() string { return filepath.Join(j.dir, "changes.json") }

func (j *Journal) save() error {
	text, err := json.Marshal(j.records, jsontext.WithIndent("  "))
	if err != nil {
		return err
	}
	return Replace(j.path(), text)
}

// write records a change before it makes it. After a crash in between, there is only an edit that needs no reversing.
func (j *Journal) write(d *draft) error {
	i := slices.IndexFunc(j.records, func(r *record) bool { return r.File == d.path })
	if i < 0 {
		r := &record{File: d.path, Written: hash(d.stored)}
		for dir := filepath.Dir(d.path); !exists(dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			r.Made = append(r.Made, dir)
		}
		if d.stored != nil {
			r.Backup = hash([]byte(d.path))[:8] + "-" + filepath.Base(d.path)
			if err := Replace(filepath.Join(j.dir, r.Backup), d.stored); err != nil {
				return err
			}
		}
		i, j.records = len(j.records), append(j.records, r)
	}
	r, text := j.records[i], d.whole
	if text == nil {
		text = d.text()
	}
	if r.Edits = append(r.Edits, d.edits...); r.Written == hash(d.stored) {
		r.Written = hash(text)
	} else {
		r.Written = ""
	}
	if err := j.save(); err != nil {
		return err
	}
	return Replace(d.path, text)
}

// Uninstall puts the files back, and returns those that it did. What fails stays in the journal for another try.
func (j *Journal) Uninstall() (restored []string, err error) {
	var left []*record
	for _, r := range slices.Backward(j.records) {
		if failure := j.restore(r); failure != nil {
			left, err = append(left, r), errors.Join(err, fmt.Errorf("put back %s: %w", r.File, failure))
			continue
		}
		restored = append(restored, r.File)
		for _, dir := range r.Made {
			_ = os.Remove(dir) // One that has other files by now stays.
		}
	}
	if j.records = left; len(restored) > 0 {
		err = errors.Join(err, j.save())
	}
	return restored, err
}

// restore writes the backup if nobody else has changed the file, and otherwise reverses only nodgate's edits.
func (j *Journal) restore(r *record) error {
	stored, err := readFile(r.File)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case len(r.Edits) > 0 && hash(stored) != r.Written:
		d, err := open(r.File)
		if err != nil {
			return err
		}
		for _, e := range slices.Backward(r.Edits) {
			if err := d.reverse(e); err != nil {
				return err
			}
		}
		return Replace(r.File, d.text())
	case r.Backup == "":
		return os.Remove(r.File)
	}
	backup, err := readFile(filepath.Join(j.dir, r.Backup))
	if err != nil {
		return err
	}
	return Replace(r.File, backup)
}

// Replace writes a file so that no reader sees half of it. It follows a link and keeps the mode. A new file is private.
func Replace(path string, data []byte) error {
	mode := fs.FileMode(0o600)
	if info, err := os.Stat(path); err == nil {
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
		mode = info.Mode().Perm()
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".nodgate-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name()) // It has gone, unless something else failed.
	_, err = draft.Write(data)
	if err = errors.Join(err, draft.Chmod(mode), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}
