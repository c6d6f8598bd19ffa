// Package backup reads and writes backups. One is a line that names the format, and then an age file
// that is sealed under the data key. In that are a line with the time, and MIME parts that describe and hold each stream's snapshot.
package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/textproto"
	"time"

	"filippo.io/age"
	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/directives"
)

const (
	magic          = "nodgate backup "
	firstLine      = magic + "2\n"
	preamble       = "%s %s\n" // When it was taken, and the boundary.
	snapshotHeader = "Nodgate-Snapshot"
)

// Write streams a backup of a store, which may be in use. After an error, what it has written does not open.
func Write(ctx context.Context, out io.Writer, s *store.Store, dir keys.Dir) error {
	before, err := readKeyState(ctx, s)
	if err != nil {
		return err
	}
	key, err := findDataKey(ctx, dir, before.dataKey)
	if err != nil {
		return err
	}
	if _, err := io.WriteString(out, firstLine); err != nil {
		return err
	}
	body, err := age.Encrypt(out, key)
	if err != nil {
		return err
	}
	parts := multipart.NewWriter(body)
	if _, err := fmt.Fprintf(body, preamble, time.Now().UTC().Format(time.RFC3339), parts.Boundary()); err != nil {
		return err
	}
	if err := holdRetention(ctx, s.Log(store.Meta), func(ctx context.Context) error { return writeStreams(ctx, parts, s.Conn) }); err != nil {
		return err
	}
	if after, err := readKeyState(ctx, s); err != nil {
		return err
	} else if after != before {
		return errors.New("a key was replaced while the store was being copied; try again")
	}
	if err := parts.Close(); err != nil {
		return err
	}
	return body.Close()
}

// A keyState changes with every step of a rotation. Streams that were copied on both sides of one would not fit together.
type keyState struct {
	dataKey                   string
	lastRecord, lastDirective uint64
}

func readKeyState(ctx context.Context, s *store.Store) (state keyState, err error) {
	if state.lastRecord, err = s.Log(store.Keys).End(ctx, "nodgate.keys.*"); err != nil {
		return state, err
	}
	if state.lastDirective, err = s.Stream(store.Intents).End(ctx, directives.Subject("")); err != nil {
		return state, err
	}
	inUse, err := keys.InUse(ctx, s.Log(store.Keys))
	if state.dataKey = inUse[keys.Data]; err == nil && state.dataKey == "" {
		err = errors.New("the store has no data key yet, since no gateway has served from it")
	}
	return state, err
}

func writeStreams(ctx context.Context, parts *multipart.Writer, conn *store.Conn) error {
	for _, stream := range Streams {
		if err := Copy(ctx, conn.Conn, stream, func(s Snapshot) (io.Writer, error) {
			description, err := json.Marshal(s)
			if err != nil {
				return nil, err
			}
			return parts.CreatePart(textproto.MIMEHeader{snapshotHeader: {string(description)}})
		}); err != nil {
			return fmt.Errorf("copying %s: %w", stream, err)
		}
	}
	return nil
}
