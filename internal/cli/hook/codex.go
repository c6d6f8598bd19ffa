package hook

import (
	"io"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const maxSessionRecord = 1 << 20

// sessionDir returns where Codex was started, which the first record of its transcript says, or nothing.
func sessionDir(transcript string) string {
	file, err := os.Open(transcript)
	if err != nil {
		return ""
	}
	defer file.Close()
	var record struct {
		Payload struct {
			Dir string `json:"cwd"`
		} `json:"payload"`
	}
	if json.UnmarshalDecode(jsontext.NewDecoder(io.LimitReader(file, maxSessionRecord)), &record) != nil || !filepath.IsAbs(record.Payload.Dir) {
		return ""
	}
	return record.Payload.Dir
}
