package proof

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/mod/sumdb/tlog"
)

// A Checkpoint is one state of a log, as c2sp.org/tlog-checkpoint defines it.
type Checkpoint struct {
	Origin string    `json:"origin"`
	Size   int64     `json:"size"`
	Root   tlog.Hash `json:"root"`
}

func (c Checkpoint) lines() []string {
	return []string{c.Origin, strconv.FormatInt(c.Size, 10), c.Root.String()}
}

func parseCheckpoint(lines []string) (Checkpoint, error) {
	if len(lines) == 3 {
		size, sizeErr := strconv.ParseInt(lines[1], 10, 64)
		root, rootErr := tlog.ParseHash(lines[2])
		if sizeErr == nil && rootErr == nil && size >= 0 {
			return Checkpoint{Origin: lines[0], Size: size, Root: root}, nil
		}
	}
	return Checkpoint{}, errors.New("it is not a checkpoint")
}

// Checkpoint returns the signed checkpoint of a tree.
func (s *Signer) Checkpoint(origin string, tree Tree) (string, error) {
	root, err := tree.Root()
	if err != nil {
		return "", err
	}
	return s.note(Checkpoint{Origin: origin, Size: tree.Size, Root: root}.lines()...)
}

// Checkpoint checks a signed checkpoint.
func (k Keys) Checkpoint(signed string) (Checkpoint, error) {
	lines, err := k.open(signed)
	if err != nil {
		return Checkpoint{}, err
	}
	return parseCheckpoint(lines)
}

type checkpointLine struct {
	Checkpoint string `json:"checkpoint"`
}

// CheckpointLine returns a signed checkpoint as the line that ends an export, of which a checkpoint file has many.
func CheckpointLine(signed string) ([]byte, error) {
	line, err := json.Marshal(checkpointLine{signed})
	return append(line, '\n'), err
}

// IsCheckpointLine reports whether a line is of that kind.
func IsCheckpointLine(line []byte) bool { return bytes.HasPrefix(line, []byte(`{"checkpoint":`)) }

func (k Keys) checkpointLine(line []byte) (Checkpoint, error) {
	var parsed checkpointLine
	if err := json.Unmarshal(line, &parsed, json.RejectUnknownMembers(true)); err != nil {
		return Checkpoint{}, errors.New("it is not a checkpoint")
	}
	return k.Checkpoint(parsed.Checkpoint)
}

// ReadCheckpoints checks and returns a signed checkpoint, or those in a checkpoint file or an export.
// They only add to what an export has to match, so those of a compromised key are still worth reading.
func (k Keys) ReadCheckpoints(r io.Reader) (found []Checkpoint, err error) {
	k = k.withCompromised()
	var plain []string
	lines := newLines(r)
	for lines.next() {
		switch {
		case IsCheckpointLine(lines.text):
			checkpoint, err := k.checkpointLine(lines.text)
			if err != nil {
				return nil, fmt.Errorf("line %d: %w", lines.number, err)
			}
			found = append(found, checkpoint)
		case lines.text[0] != '{' && len(plain) < maxNoteLines:
			plain = append(plain, string(lines.text))
		}
	}
	if err := lines.err(); err != nil {
		return nil, err
	}
	if len(plain) > 3 {
		checkpoint, err := k.Checkpoint(strings.Join(plain[:3], "\n") + "\n\n" + strings.Join(plain[3:], "\n") + "\n")
		return append(found, checkpoint), err
	}
	if len(found) == 0 {
		return nil, errors.New("it holds no checkpoint; save one with nodgate audit checkpoint")
	}
	return found, nil
}

const (
	maxNoteLines = 100
	// MaxLine is the length of the longest line that is read.
	MaxLine = 8 << 20
)

// lines reads the lines that are not blank, whatever an editor has put around them.
type lines struct {
	scanner *bufio.Scanner
	text    []byte
	number  int
}

func newLines(r io.Reader) *lines {
	scanner := bufio.NewScanner(r)
	scanner.Buffer(make([]byte, 256<<10), MaxLine)
	return &lines{scanner: scanner}
}

func (l *lines) next() bool {
	for l.scanner.Scan() {
		if l.text, l.number = l.scanner.Bytes(), l.number+1; l.number == 1 {
			l.text = bytes.TrimPrefix(l.text, []byte(byteOrderMark))
		}
		if l.text = bytes.TrimSpace(l.text); len(l.text) > 0 {
			return true
		}
	}
	return false
}

func (l *lines) err() error {
	if errors.Is(l.scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than any that nodgate writes", l.number+1)
	}
	return l.scanner.Err()
}
