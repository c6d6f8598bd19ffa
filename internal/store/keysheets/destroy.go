package keysheets

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/store/log"
)

// A Set holds slots, as a bit for each place of a sheet.
type Set map[string]*[mostSalts / 8]byte

// Add takes in a slot, unless no sheet could have it.
func (s Set) Add(slot Slot) {
	if !slot.valid() {
		return
	}
	if s[slot.Sheet] == nil {
		s[slot.Sheet] = new([mostSalts / 8]byte)
	}
	s[slot.Sheet][slot.Index/8] |= 1 << (slot.Index % 8)
}

// Has reports whether the slot was added.
func (s Set) Has(slot Slot) bool {
	return slot.valid() && s[slot.Sheet] != nil && s[slot.Sheet][slot.Index/8]&(1<<(slot.Index%8)) != 0
}

// A Destroyer takes salts out of KEYS. Any number can work at once.
type Destroyer struct {
	Log     log.Log
	Remover log.Remover
	// Permit is asked between storing a sheet's new copy and erasing the old. A backup that
	// begins later has the new one, and one that began earlier needs the old, so Permit has to fail then.
	Permit func(context.Context) error
}

// Destroy blanks the chosen slots of a sheet, and overwrites on disk every copy that had them. After an error or a crash it has to be called again.
func (d Destroyer) Destroy(ctx context.Context, sheet string, chosen func(Slot) bool) error {
	for again := true; again; {
		keepFrom, emptied, err := d.blank(ctx, sheet, chosen)
		if err == nil {
			err = d.Permit(ctx)
		}
		if err == nil {
			err = log.EraseBelow(ctx, d.Log, d.Remover, subjects+sheet, keepFrom)
		}
		if err != nil {
			return fmt.Errorf("destroying intents' keys: %w", err)
		}
		// An emptied sheet gets no new copy, so nothing has kept another janitor from storing one that still has these slots.
		again = emptied
	}
	return nil
}

// blank appends the sheet without the slots, and returns the sequence below which no copy of it is needed.
func (d Destroyer) blank(ctx context.Context, sheet string, chosen func(Slot) bool) (keepFrom uint64, emptied bool, err error) {
	for {
		record, err := d.Log.Last(ctx, subjects+sheet)
		if record == nil {
			return 0, false, err
		}
		salts := slices.Clone(record.Data)
		for slot := (Slot{Sheet: sheet}); slot.in(salts) != nil; slot.Index++ {
			if chosen(slot) {
				clear(slot.in(salts))
			}
		}
		switch {
		case blank(salts):
			return record.Seq + 1, true, nil
		case bytes.Equal(salts, record.Data):
			return record.Seq, false, nil
		}
		if seq, err := d.Log.Append(ctx, log.NewWrite(record.Subject, record.Seq, salts)); !errors.Is(err, log.ErrConflict) {
			return seq, false, err
		}
	}
}

// Closed returns the sheets from which every intent that has a slot was stored before a time.
func Closed(ctx context.Context, keysLog log.Log, before time.Time) (sheets []string, err error) {
	for from := uint64(1); ; {
		record, err := keysLog.Next(ctx, subjects+"*", from)
		if record == nil || record.At.Add(openFor+closingMargin).After(before) {
			return sheets, err
		}
		sheets, from = append(sheets, strings.TrimPrefix(record.Subject, subjects)), record.Seq+1
	}
}
