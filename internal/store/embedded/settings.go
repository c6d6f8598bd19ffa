package embedded

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"

	"github.com/minio/highwayhash"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/nodgate/nodgate/internal/store/log"
)

// mendSettings finishes a change of a stream's settings that a crash has cut short. The server replaces their
// file and then its checksum's, and would leave out a stream whose two do not match. Opening the store checks the settings themselves.
func (s *Server) mendSettings() error {
	streams, _ := os.ReadDir(s.streamDir("")) // A new store has none.
	for _, stream := range streams {
		dir := s.streamDir(stream.Name())
		sumFile := filepath.Join(dir, server.JetStreamMetaFileSum)
		settings, settingsErr := os.ReadFile(filepath.Join(dir, server.JetStreamMetaFile))
		recorded, sumErr := os.ReadFile(sumFile)
		named, err := log.Decode[struct {
			Name string `json:"name"`
		}](settings)
		if settingsErr != nil || sumErr != nil || err != nil || named.Name != stream.Name() {
			continue
		}
		key := sha256.Sum256([]byte(stream.Name()))
		hash, _ := highwayhash.New64(key[:]) // It fails only for a key of another size.
		hash.Write(settings)
		if sum := hex.EncodeToString(hash.Sum(nil)); sum != string(recorded) {
			if err := os.WriteFile(sumFile, []byte(sum), 0o600); err != nil {
				return err
			}
		}
	}
	return nil
}
