package shop

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"iter"
	"net/http"

	"github.com/go-json-experiment/json"
	"go.etcd.io/bbolt"
)

// books are one tenant's records, within a transaction. A handler can reach no others.
type books struct{ bucket *bbolt.Bucket }

// transact runs do on a tenant's books, which it seeds on first use. Changes are on disk when it returns.
func (s *Shop) transact(tenant string, changes bool, do func(books) error) error {
	name := sha256.Sum256([]byte(tenant)) // Tenants can be longer than bucket names.
	if !changes {
		seeded := false
		err := s.db.View(func(tx *bbolt.Tx) error {
			bucket := tx.Bucket(name[:])
			if seeded = bucket != nil; !seeded {
				return nil
			}
			return do(books{bucket})
		})
		if seeded || err != nil {
			return err
		}
	}
	return s.db.Update(func(tx *bbolt.Tx) error {
		if bucket := tx.Bucket(name[:]); bucket != nil {
			return do(books{bucket})
		}
		bucket, err := tx.CreateBucket(name[:])
		if err != nil {
			return err
		}
		if err := seed(books{bucket}); err != nil {
			return err
		}
		return do(books{bucket})
	})
}

// A table is the records of one type, named by the prefix of their keys.
type table[T any] string

func (t table[T]) get(b books, key string) (record T, found bool, err error) {
	stored := b.bucket.Get([]byte(string(t) + key))
	if stored == nil {
		return record, false, nil
	}
	err = json.Unmarshal(stored, &record)
	return record, true, err
}

func (t table[T]) put(b books, key string, record T) error {
	encoded, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return b.bucket.Put([]byte(string(t)+key), encoded)
}

// from yields records in order, starting at key.
func (t table[T]) from(b books, key string) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		cursor := b.bucket.Cursor()
		for k, stored := cursor.Seek([]byte(string(t) + key)); bytes.HasPrefix(k, []byte(t)); k, stored = cursor.Next() {
			var record T
			err := json.Unmarshal(stored, &record)
			if !yield(record, err) {
				return
			}
		}
	}
}

// idKey pads an ID so that A-2 sorts before A-10.
func idKey(id string) string { return fmt.Sprintf("%20s", id) }

// A receipt remembers the answer to a request that had an Idempotency-Key.
type receipt struct {
	Fingerprint [sha256.Size]byte `json:"fingerprint"`
	Answer      answer            `json:"answer"`
}

const receipts table[receipt] = "receipt/"

// once honours Idempotency-Key. The receipt commits with the effect, so a crash keeps both or neither.
func once(handle handler) handler {
	return func(b books, r request) (answer, error) {
		key := r.Header.Get("Idempotency-Key")
		if key == "" {
			return handle(b, r)
		}
		fingerprint := sha256.Sum256(fmt.Appendf(nil, "%q %q %s", r.URL.RequestURI(), r.Header.Values("If-Match"), r.body))
		earlier, found, err := receipts.get(b, key)
		switch {
		case err != nil:
			return answer{}, err
		case found && earlier.Fingerprint != fingerprint:
			return reject(http.StatusUnprocessableEntity, "This Idempotency-Key was used for another request."), nil
		case found:
			earlier.Answer.replayed = true
			return earlier.Answer, nil
		}
		result, err := handle(b, r)
		if err != nil {
			return answer{}, err
		}
		return result, receipts.put(b, key, receipt{fingerprint, result})
	}
}
