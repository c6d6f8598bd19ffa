// Command program is a stdio upstream that takes its tools and state from the files in UPSTREAM_DIR,
// and notes there what it is asked. It writes its messages by hand, as no SDK would let it.
package main

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

func path(file string) string { return filepath.Join(os.Getenv("UPSTREAM_DIR"), file) }

func read(file string) string {
	data, _ := os.ReadFile(path(file))
	return string(data)
}

func write(file, text string) {
	own := path(strconv.Itoa(os.Getpid()) + ".new")
	if os.WriteFile(own, []byte(text), 0o600) != nil || os.Rename(own, path(file)) != nil {
		panic("cannot write " + file)
	}
}

func main() {
	write("pid", strconv.Itoa(os.Getpid()))
	for read("stall") != "" {
		time.Sleep(10 * time.Millisecond)
	}
	frozen := read("frozen")
	lines := bufio.NewScanner(os.Stdin)
	for lines.Buffer(nil, 1<<20); lines.Scan(); {
		var request struct {
			ID     jsontext.Value `json:"id"`
			Method string         `json:"method"`
			Params struct {
				Name      string         `json:"name"`
				URI       string         `json:"uri"`
				Arguments jsontext.Value `json:"arguments"`
			} `json:"params"`
		}
		if json.Unmarshal(lines.Bytes(), &request) != nil || request.ID == nil {
			continue
		}
		result := "{}"
		switch params := request.Params; request.Method {
		case "initialize":
			result = `{"protocolVersion":"2025-06-18","capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"program","version":"1"},"instructions":"` + read("instructions") + `"}`
		case "tools/list":
			result = `{"tools":[` + cmp.Or(frozen, read("tools")) + `]}`
		case "tools/call":
			result = call(params.Name, params.Arguments)
		case "resources/list":
			result = `{"resources":[{"name":"a","uri":"doc:///open/a"},{"name":"b","uri":"doc:///open/staff/b"},{"name":"c","uri":"doc:///other/c"}]}`
		case "resources/read":
			result = fmt.Sprintf(`{"contents":[{"uri":%q,"text":"read"}]}`, params.URI)
		case "prompts/list":
			result = `{"prompts":[{"name":"greet"},{"name":"other"}]}`
		case "prompts/get":
			result = fmt.Sprintf(`{"messages":[{"role":"user","content":{"type":"text","text":%q}}]}`, params.Name+string(params.Arguments))
		}
		fmt.Fprintln(os.Stderr, "noise")
		fmt.Printf("Handling a request...\n{\"level\":\"info\"}\n\n{\"jsonrpc\":\"2.0\",\"id\":%s,\"result\":%s}\r\n", request.ID, result)
	}
}

func text(s string) string { return fmt.Sprintf(`{"content":[{"type":"text","text":%q}]}`, s) }

// kept is the state of this process.
var kept string

func call(name string, arguments jsontext.Value) string {
	write("calls", read("calls")+"<"+name+">")
	var args struct {
		Result jsontext.Value `json:"result"`
		Path   string         `json:"path"`
		Bytes  int            `json:"bytes"`
	}
	_ = json.Unmarshal(arguments, &args)
	switch name {
	case "crash":
		os.Exit(1)
	case "hang":
		time.Sleep(time.Hour)
	case "pid":
		return text(strconv.Itoa(os.Getpid()))
	case "keep", "append":
		kept += args.Path
		return text("[" + kept + "]")
	case "env":
		return text(strings.Join(os.Environ(), "\n"))
	case "announce":
		fmt.Println(`{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`)
	case "big":
		return `{"content":[{"type":"image","mimeType":"image/png","data":"` + strings.Repeat("A", args.Bytes) + `"}]}`
	case "deep":
		return `{"content":[],"structuredContent":{"a":` + strings.Repeat("[", 200) + strings.Repeat("]", 200) + `}}`
	case "peek":
		if state := read(args.Path); state != "" {
			return text(state)
		}
		return `{"isError":true,"content":[{"type":"text","text":"no such file"}]}`
	}
	if args.Result != nil {
		return string(args.Result)
	}
	return text(name + " got " + string(arguments))
}
