package store

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
)

// guarded lists the streams whose records keep a call from running twice, or say that it ran.
var guarded = [...]string{intentsStream, decisionsStream, ledgerStream, auditStream}

// marks is a file with the last sequence that the embedded server has acknowledged in each
// guarded stream. It tells a lost record from a torn write, which nobody was told about.
//
// It is never synced. After a power cut it may be behind, which hides a loss and never invents one.
type marks struct {
	mu   sync.Mutex
	file *os.File
	seqs [len(guarded)]uint64
}

func openMarks(path string) (*marks, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	m := &marks{file: file}
	err = binary.Read(file, binary.LittleEndian, &m.seqs)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = m.clear()
	}
	return m, err
}

// raise does nothing for an external server, which has no marks.
func (m *marks) raise(stream string, seq uint64) {
	i := slices.Index(guarded[:], stream)
	if m == nil || i < 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if seq > m.seqs[i] {
		m.seqs[i] = seq
		_ = m.save() // A mark that is behind is safe.
	}
}

// clear comes before streams are deleted on purpose.
func (m *marks) clear() error {
	if m == nil {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.seqs[:])
	return errors.Join(m.save(), m.file.Sync())
}

func (m *marks) save() error {
	return binary.Write(io.NewOffsetWriter(m.file, 0), binary.LittleEndian, m.seqs[:])
}

func (m *marks) close() {
	if m != nil {
		_ = m.file.Close()
	}
}
