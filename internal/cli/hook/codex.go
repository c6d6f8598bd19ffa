package hook

import (
	"bytes"
	"io"
	"maps"
	"os"

	"github.com/go-json-experiment/json"
	"mvdan.cc/sh/v3/syntax"
)

// Codex tells its hook a command, but not the directory that the model chose for it, on which every
// relative path depends. Its transcript has the whole call. A call made from JavaScript is not there, so that command checks for itself.

const transcriptTail = 1 << 20

// recorded returns the arguments of the function call that has the ID.
func recorded(transcript, id string) (in input, ok bool) {
	file, err := os.Open(transcript)
	if err != nil || id == "" {
		return nil, false
	}
	defer file.Close()
	_, _ = file.Seek(-transcriptTail, io.SeekEnd) // A shorter file is read from its start.
	tail, _ := io.ReadAll(io.LimitReader(file, 2*transcriptTail))
	for line := range bytes.Lines(tail) {
		var record struct {
			Payload struct {
				Type      string `json:"type"`
				ID        string `json:"call_id"`
				Arguments string `json:"arguments"`
			} `json:"payload"`
		}
		if p := &record.Payload; bytes.Contains(line, []byte(id)) && json.Unmarshal(line, &record) == nil && p.Type == "function_call" && p.ID == id {
			in = nil
			ok = json.Unmarshal([]byte(p.Arguments), &in) == nil
		}
	}
	return in, ok
}

// pinned returns the call's input, or the amended one, with a command that runs only in the directory that was judged.
func (c *call) pinned(amended input) (input, error) {
	in := maps.Clone(c.Input)
	maps.Copy(in, amended)
	line, err := in.text(c.text)
	if err != nil {
		return nil, err
	}
	dir, err := syntax.Quote(c.Dir, syntax.LangBash)
	if err != nil {
		return nil, err
	}
	in[c.text], err = json.Marshal("[ . -ef " + dir + " ] || { echo 'nodgate cannot see workdir here. Leave it out, and start the command with cd.' >&2; exit 1; }\n" + line)
	return in, err
}
