package backup_test

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"mime/multipart"
	"net/textproto"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"filippo.io/age"

	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/store/backup"
	"github.com/nodgate/nodgate/test/rig"
)

const (
	firstLine = "nodgate backup 2\n"
	// chunk is the size of each piece of an age file, with its tag.
	chunk = 64<<10 + 16
)

func TestAForgedBackupIsRefusedBeforeAnythingIsWritten(t *testing.T) {
	t.Parallel()
	old := prepare(t, false)
	old.Node = old.Start()
	noise := make([]byte, 25_000)
	for range 4 {
		_, _ = rand.Read(noise)
		old.Agent("requester", "Ask").Ask("send_payment", fmt.Sprintf(`{"amount_cents":1,"memo":"%x"}`, noise))
	}
	file := backUp(old)
	old.Stop()
	whole, r := read(t, file), successor(t, old, false)
	dir := keys.Dir{Path: keysOf(r)}
	held, err := dir.Secrets(t.Context(), keys.Data)
	rig.Must(t, err)
	mac := bytes.Index(whole, []byte("\n--- ")) + 1
	payload := mac + bytes.IndexByte(whole[mac:], '\n') + 1 + 16
	if len(whole) < payload+2*chunk {
		t.Fatalf("a backup of %d bytes has too few chunks to reorder", len(whole))
	}
	if bytes.Contains(whole, []byte("Nodgate-Snapshot")) {
		t.Error("the backup is not encrypted")
	}

	path := filepath.Join(t.TempDir(), "forged")
	opens := func(data []byte) bool {
		rig.Must(t, os.WriteFile(path, data, 0o600))
		f, err := backup.Open(t.Context(), path, dir)
		if err == nil {
			f.Close()
		}
		return err == nil
	}
	places := []int{payload + chunk - 1, payload + chunk, payload + 2*chunk, len(whole) - 17, len(whole) - 2}
	for at := range payload + 2 {
		places = append(places, at)
	}
	for _, at := range places {
		changed, swapped := slices.Clone(whole), slices.Clone(whole)
		changed[at] ^= 1
		swapped[at], swapped[at+1] = swapped[at+1], swapped[at]
		for how, forged := range map[string][]byte{
			"changed": changed, "swapped": swapped, "cut off": whole[:at],
			"dropped": slices.Concat(whole[:at], whole[at+1:]), "doubled": slices.Concat(whole[:at+1], whole[at:]),
		} {
			if !bytes.Equal(forged, whole) && opens(forged) {
				t.Errorf("it opens when %s at byte %d", how, at)
			}
		}
	}

	// The forger has the contents, the fingerprint and the code. With the key as well, the same steps make a file that opens.
	contents, err := age.Decrypt(bytes.NewReader(whole[len(firstLine):]), stanza{key: held[0]})
	rig.Must(t, err)
	plain, err := io.ReadAll(contents)
	rig.Must(t, err)
	seal := func(recipients ...age.Recipient) []byte {
		out := bytes.NewBufferString(firstLine)
		body, err := age.Encrypt(out, recipients...)
		rig.Must(t, err)
		_, err = body.Write(plain)
		rig.Must(t, err)
		rig.Must(t, body.Close())
		return out.Bytes()
	}
	fingerprint := keys.Fingerprint(held[0])
	if !opens(whole) || !opens(seal(stanza{fingerprint, held[0]})) {
		t.Fatal("a true backup does not open")
	}
	pair, err := age.GenerateX25519Identity()
	rig.Must(t, err)
	withChecksum := func(body []byte) []byte { return fmt.Appendf(body, "sha256:%x\n", sha256.Sum256(body)) }
	first, second, rest := whole[payload:payload+chunk], whole[payload+chunk:payload+2*chunk], whole[payload+2*chunk:]
	for how, forged := range map[string]struct {
		data []byte
		why  string
	}{
		"a byte appended":       {slices.Concat(whole, []byte{0}), "forged"},
		"a backup appended":     {slices.Concat(whole, whole), "forged"},
		"chunks reordered":      {slices.Concat(whole[:payload], second, first, rest), "forged"},
		"a chunk dropped":       {slices.Concat(whole[:payload], first, rest), "forged"},
		"another's header":      {slices.Concat(seal(stanza{fingerprint, held[0]})[:payload], whole[payload:]), "forged"},
		"a key of the forger's": {seal(stanza{fingerprint, noise[:32]}), "forged"},
		"the fingerprint":       {seal(stanza{fingerprint, []byte(fingerprint)}), "forged"},
		"a public key":          {seal(pair.Recipient()), "forged"},
		"no seal":               {withChecksum(slices.Concat([]byte("nodgate backup 1 "), plain)), "a backup of format 1 holds no such stream"},
		"format 1 throughout":   {withChecksum(emptyFormat1(t)), "--unauthenticated"},
	} {
		t.Run(how, func(t *testing.T) { fails(t, forged.why, "restore", "-c", r.ConfigFile(), save(t, forged.data)) })
	}
	if left, _ := os.ReadDir(filepath.Join(r.Dir, "data")); len(left) != 1 {
		t.Errorf("refused files left %v", left)
	}
}

// A stanza wraps a backup's key as nodgate does.
type stanza struct {
	fingerprint string
	key         []byte
}

func (s stanza) Wrap(fileKey []byte) ([]*age.Stanza, error) {
	return []*age.Stanza{{Type: "nodgate-data-key", Args: []string{s.fingerprint}, Body: keys.WrapBackupKey(s.key, fileKey)}}, nil
}

func (s stanza) Unwrap(stanzas []*age.Stanza) ([]byte, error) {
	return keys.UnwrapBackupKey(s.key, stanzas[0].Body)
}

func emptyFormat1(t *testing.T) []byte {
	var out bytes.Buffer
	parts := multipart.NewWriter(&out)
	fmt.Fprintf(&out, "nodgate backup 1 2020-01-01T00:00:00Z %s\n", parts.Boundary())
	for _, stream := range []string{"KV_META", "KV_CHANNELS", "AUDIT", "INTENTS", "LEDGER"} {
		_, err := parts.CreatePart(textproto.MIMEHeader{"Nodgate-Snapshot": {fmt.Sprintf(`{"stream":%q,"format":"1","state":{}}`, stream)}})
		rig.Must(t, err)
	}
	rig.Must(t, parts.Close())
	return out.Bytes()
}
