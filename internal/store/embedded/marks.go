package embedded

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
)

// marks is a file with the last sequence that the server has acknowledged in each
// guarded stream. It tells a lost record from a torn write, which nobody was told about.
//
// It is never synced. After a power cut it may be behind, which hides a loss and never invents one.
type marks struct {
	streams []string

	mu   sync.Mutex
	file *os.File
	seqs []uint64
}

func openMarks(path string, streams []string) (*marks, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	m := &marks{streams: streams, file: file, seqs: make([]uint64, len(streams))}
	for i := 0; err == nil && i < len(streams); i++ {
		err = binary.Read(file, binary.LittleEndian, &m.seqs[i])
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = m.save() // The streams that it lacks have no mark yet.
	}
	return m, err
}

func (m *marks) raise(stream string, seq uint64) {
	i := slices.Index(m.streams, stream)
	if i < 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if seq > m.seqs[i] {
		m.seqs[i] = seq
		_ = m.save() // A mark that is behind is safe.
	}
}

func (m *marks) set(stream string, seq uint64) error {
	i := slices.Index(m.streams, stream)
	if i < 0 {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.seqs[i] = seq
	return errors.Join(m.save(), m.file.Sync())
}

func (m *marks) clear() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.seqs)
	return errors.Join(m.save(), m.file.Sync())
}

func (m *marks) save() error {
	return binary.Write(io.NewOffsetWriter(m.file, 0), binary.LittleEndian, m.seqs)
}

func (m *marks) close() {
	if m != nil {
		_ = m.file.Close()
	}
}
