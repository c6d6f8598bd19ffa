// Package keysheets gives each intent a key of its own, which retention destroys.
//
// A sheet is a record of KEYS that holds random salts, made before they are needed, so that
// no call waits for a write. An intent's text is sealed under a key that is derived from the keychain and
// from one salt. Blanking the salt destroys that key, and takes no key itself.
package keysheets

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/expirable"

	"github.com/nodgate/nodgate/internal/store/log"
)

const (
	subjects  = "nodgate.sheet."
	saltBytes = 16
	// The sheets of a process grow with their use, so that a restart wastes little and a busy process writes seldom.
	firstSalts, mostSalts = 32, 2048
	// A sheet that was read is remembered for cacheFor, which is how long a destroyed key can stay in memory.
	cachedSheets, cacheFor = 256, time.Minute
	nameLength             = 16
	// Slots are taken from a sheet only for so long, after which retention can tell those that no intent has.
	// The margin is for slow writes and for clocks that differ.
	openFor, closingMargin = 7 * 24 * time.Hour, 24 * time.Hour
)

// A Slot is the place of one salt.
type Slot struct {
	Sheet string `json:"sheet"`
	Index int    `json:"index"`
}

func (s Slot) valid() bool {
	return len(s.Sheet) == nameLength && strings.Trim(s.Sheet, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == "" && s.Index >= 0 && s.Index < mostSalts
}

// in returns the slot's part of a sheet, or nil.
func (s Slot) in(sheet []byte) []byte {
	if s.Index >= len(sheet)/saltBytes {
		return nil
	}
	return sheet[s.Index*saltBytes:][:saltBytes]
}

func blank(salts []byte) bool { return len(bytes.Trim(salts, "\x00")) == 0 }

// ErrDestroyed means that a slot has no salt any more.
var ErrDestroyed = errors.New("the intent's key has been destroyed")

// Sheets hands out slots, and finds their salts.
type Sheets struct {
	log   log.Log
	known *expirable.LRU[string, []byte]

	mu sync.Mutex
	// open is the sheet that slots are taken from, and next the one that is being stored to follow it.
	open sheet
	used int
	next func() (sheet, error)
}

type sheet struct {
	name  string
	salts []byte
	// made has no monotonic reading, which would stand still while the machine sleeps.
	made time.Time
}

// New returns the sheets in KEYS.
func New(keysLog log.Log) *Sheets {
	return &Sheets{log: keysLog, known: expirable.NewLRU[string, []byte](cachedSheets, nil, cacheFor)}
}

// Forget drops the sheets that were read, as a minute does by itself.
func (s *Sheets) Forget() { s.known.Purge() }

// Prepare begins to store the first sheet, so that the first Take need not wait.
func (s *Sheets) Prepare() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.prepare()
}

func (s *Sheets) prepare() func() (sheet, error) {
	if s.next == nil {
		fresh := sheet{name: rand.Text()[:nameLength], salts: make([]byte, min(max(4*s.used, firstSalts), mostSalts)*saltBytes), made: time.Now().Round(0)}
		_, _ = rand.Read(fresh.salts) // It never fails.
		store := sync.OnceValues(func() (sheet, error) {
			_, err := s.log.Append(context.Background(), log.NewWrite(subjects+fresh.name, 0, fresh.salts))
			return fresh, err
		})
		s.next = store
		go func() { _, _ = store() }() // Take gets the error.
	}
	return s.next
}

// Take returns a slot that nobody else gets, and its salt, which is on disk.
func (s *Sheets) Take() (Slot, []byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.used == len(s.open.salts)/saltBytes || time.Since(s.open.made) > openFor {
		next, before := s.prepare(), s.open.name
		s.mu.Unlock()
		fresh, err := next()
		s.mu.Lock()
		if s.open.name != before {
			continue // Another caller has opened it.
		}
		if s.next = nil; err != nil {
			return Slot{}, nil, fmt.Errorf("storing keys for new intents: %w", err)
		}
		s.open, s.used = fresh, 0
		s.known.Add(fresh.name, fresh.salts)
	}
	slot := Slot{Sheet: s.open.name, Index: s.used}
	if s.used++; s.used*saltBytes >= len(s.open.salts)/2 || time.Since(s.open.made) > openFor/2 {
		s.prepare()
	}
	return slot, slot.in(s.open.salts), nil
}

// Salt returns what a slot holds, or [ErrDestroyed]. inUse is a time at which the slot had its salt.
func (s *Sheets) Salt(ctx context.Context, slot Slot, inUse time.Time) ([]byte, error) {
	if !slot.valid() {
		return nil, ErrDestroyed
	}
	salts, known := s.known.Get(slot.Sheet)
	if !known {
		record, err := s.log.Last(ctx, subjects+slot.Sheet)
		switch {
		case err != nil:
			return nil, err
		case record != nil:
			salts = record.Data
			s.known.Add(slot.Sheet, salts)
		case time.Since(inUse).Abs() < log.StaleFor: // What a deposed leader lacks has not been destroyed.
			return nil, fmt.Errorf("%w: KEYS lacks the key of a new intent", log.ErrUnavailable)
		}
	}
	if salt := slot.in(salts); !blank(salt) {
		return salt, nil
	}
	return nil, ErrDestroyed
}
