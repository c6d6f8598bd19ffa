package apis_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

const encodings = `
backends: {api: {http: {base_url: "{{backend}}"}}}
tools:
  find: &any {backend: api, request: GET /things, input: {type: object, additionalProperties: true}, roles: [], approval: none}
  styled: {<<: *any, styles: {c: comma, s: space, p: pipe, b: brackets, j: json, "*": indexed}}
  form: {<<: *any, request: POST /things, encoding: form, styles: {r: repeat}}
  upload: {<<: *any, request: POST /things, encoding: multipart}
  patch: {<<: *any, request: PATCH /things, content_type: application/merge-patch+json}
  raw: {<<: *any, request: PUT /things, encoding: base64, body: {$: "args.?data"}}
`

func last(r *rig.Rig) rig.Request { return r.Backend.Requests()[len(r.Backend.Requests())-1] }

func TestListsInQueriesAndForms(t *testing.T) {
	t.Parallel()
	r := rig.New(t, encodings)
	agent := r.Agent("requester")
	for _, c := range []struct{ tool, arguments, want string }{
		{"find", `{"labels":[1,2],"none":[]}`, "labels=1&labels=2"},
		{"find", `{"filter":{"tags":["a","b"]},"lines":[{"n":1}]}`, "filter[tags]=a&filter[tags]=b&lines[0][n]=1"},
		{"styled", `{"b":[1,2],"c":[1,2],"i":[1,2],"j":[1,{"a":2}],"p":[1,2],"s":[1,2]}`, `b[]=1&b[]=2&c=1,2&i[0]=1&i[1]=2&j=[1,{"a":2}]&p=1|2&s=1 2`},
		{"form", `{"i":[1,2],"r":[1,2]}`, "i[0]=1&i[1]=2&r=1&r=2"},
	} {
		agent.Call(c.tool, c.arguments)
		_, query, _ := strings.Cut(last(r).URI, "?")
		got, err := url.QueryUnescape(query + last(r).Body)
		rig.Must(t, err)
		rig.Equal(t, got, c.want)
	}
	agent.Call("styled", `{"c":["a,b"]}`).WantRefusal(intent.CodeInvalid, "comma")
}

func TestBodiesThatAreNotJSON(t *testing.T) {
	t.Parallel()
	r := rig.New(t, encodings)
	agent := r.Agent("requester")
	const upload = `{"tags":["a","b"],"meta":{"n":1},"file":{"filename":"é.bin","base64":"AP8="}}`
	agent.Call("upload", upload)
	first := last(r)
	request := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(first.Body))
	request.Header = first.Header
	file, header, err := request.FormFile("file")
	rig.Must(t, err)
	data, err := io.ReadAll(file)
	rig.Must(t, err)
	rig.Equal(t, header.Filename+string(data), "é.bin\x00\xff")
	rig.Equal(t, request.MultipartForm.Value, map[string][]string{"tags": {"a", "b"}, "meta": {`{"n":1}`}})
	agent.Call("upload", upload)
	rig.Equal(t, last(r).Body, first.Body)
	for _, bad := range []string{`{"filename":"a\"; name=\"b","text":""}`, `{"filename":"a\r\nb","text":""}`, `{"filename":"a"}`, `{"filename":"a","base64":"?"}`} {
		agent.Call("upload", `{"file":`+bad+`}`).WantRefusal(intent.CodeInvalid)
	}

	agent.Call("patch", `{"a":null}`)
	rig.Equal(t, last(r).Header.Get("Content-Type")+last(r).Body, `application/merge-patch+json{"a":null}`)
	agent.Call("raw", `{"data":"AP8="}`)
	rig.Equal(t, last(r).Body, "\x00\xff")
}

func TestAnswersAreReadAsTheirHeaderDeclares(t *testing.T) {
	t.Parallel()
	r := rig.New(t, encodings+"  gated: {<<: *any, approval: {roles: [A], quorum: 0}}")
	agent := r.Agent("requester")
	const png = "\x89PNG\r\n\x1a\n\x00"
	for i, c := range []struct {
		contentType, body string
		want              mcp.Content
	}{
		{"image/png; charset=utf-8", png, &mcp.ImageContent{Data: []byte(png), MIMEType: "image/png"}},
		{"audio/wav", "RIFF", &mcp.AudioContent{Data: []byte("RIFF"), MIMEType: "audio/wav"}},
		{"application/pdf", "%PDF", &mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: "nodgate:result", MIMEType: "application/pdf", Blob: []byte("%PDF")}}},
		{"text/plain", "caf\xe9", &mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: "nodgate:result", MIMEType: "text/plain", Blob: []byte("caf\xe9")}}},
		{"text/plain; charset=ISO-8859-1", "caf\xe9", &mcp.TextContent{Text: "café"}},
		{"text/csv; charset=Shift_JIS", "\x93\xfa\x96\x7b", &mcp.TextContent{Text: "日本"}},
		{"application/json; charset=utf-16", "\xff\xfe{\x00}\x00", &mcp.TextContent{Text: "{}"}},
		{"application/json", "\uFEFF{ }", &mcp.TextContent{Text: "{}"}},
		{"image/svg+xml", "<svg/>", &mcp.TextContent{Text: "<svg/>"}},
	} {
		r.Backend.Handle(rig.Reply(http.StatusOK, c.body, "Content-Type", c.contentType))
		for _, tool := range []string{"find", "gated"} {
			rig.Equal(t, agent.Call(tool, fmt.Sprintf(`{"n":%d}`, i)).Raw.Content, []mcp.Content{c.want})
		}
	}
}

func TestALargeImage(t *testing.T) {
	t.Parallel()
	r := rig.New(t, encodings+"  gated: {<<: *any, approval: {roles: [A], quorum: 0}}\n  small: {<<: *any, limits: {result_bytes: 64KiB}}")
	agent := r.Agent("requester")
	png := "\x89PNG" + strings.Repeat("\x00", 400<<10)
	r.Backend.Handle(rig.Reply(http.StatusOK, png, "Content-Type", "image/png"))
	rig.Contains(t, agent.Call("small", `{}`).Text, "raise the tool's result_bytes")
	for _, tool := range []string{"find", "gated"} {
		rig.Equal(t, agent.Call(tool, `{}`).Raw.Content, []mcp.Content{&mcp.ImageContent{Data: []byte(png), MIMEType: "image/png"}})
	}
	r.Backend.Handle(ok(strings.Repeat("text", 20<<10)))
	rig.Contains(t, agent.Call("find", `{}`).Text, "Ask for less")
}
