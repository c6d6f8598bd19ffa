package keysheets

import (
	"context"
	"crypto/rand"
	"encoding/base32"
	"encoding/binary"
	"errors"
	"time"

	"github.com/nodgate/nodgate/internal/store/log"
)

// Numbered makes salts that can be found again by a number alone, for whoever seals many old intents in one pass.
// A slot whose number is never used stays blank, so that a sheet still goes with its last intent.
type Numbered struct {
	stored *Sheets
	prefix string
	// open is the sheet that is being filled, and is not stored yet.
	open sheet
}

// NewNumbered returns salts that go to KEYS.
func NewNumbered(keysLog log.Log) *Numbered {
	return &Numbered{stored: New(keysLog), prefix: rand.Text()[:nameLength/2]}
}

func (n *Numbered) slot(number uint64) Slot {
	// Five bytes make the other half of the name.
	sheet := binary.BigEndian.AppendUint64(nil, number/mostSalts)[3:]
	return Slot{Sheet: n.prefix + base32.StdEncoding.EncodeToString(sheet), Index: int(number % mostSalts)}
}

// Make returns a new salt. Numbers have to ascend, and the salt is on disk only after Flush.
func (n *Numbered) Make(ctx context.Context, number uint64) (Slot, []byte, error) {
	slot := n.slot(number)
	if slot.Sheet != n.open.name {
		if err := n.Flush(ctx); err != nil {
			return Slot{}, nil, err
		}
		n.open = sheet{name: slot.Sheet, salts: make([]byte, mostSalts*saltBytes)}
	}
	salt := slot.in(n.open.salts)
	_, _ = rand.Read(salt) // It never fails.
	return slot, salt, nil
}

// Find returns the salt that was made for a number, or nil.
func (n *Numbered) Find(ctx context.Context, number uint64) (slot Slot, salt []byte, err error) {
	if slot = n.slot(number); slot.Sheet == n.open.name {
		salt = slot.in(n.open.salts)
	} else if salt, err = n.stored.Salt(ctx, slot, time.Time{}); errors.Is(err, ErrDestroyed) {
		err = nil
	}
	if blank(salt) {
		return Slot{}, nil, err
	}
	return slot, salt, nil
}

// Flush stores the salts made so far. No more can be made on their sheet.
func (n *Numbered) Flush(ctx context.Context) (err error) {
	if n.open.name != "" {
		_, err = n.stored.log.Append(ctx, log.NewWrite(subjects+n.open.name, 0, n.open.salts))
		n.open = sheet{}
	}
	return err
}
