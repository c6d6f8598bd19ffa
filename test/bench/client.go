package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/api"
)

var transport = &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true}

// A user speaks MCP and the API over plain HTTP, since the driver shares the machine with what it measures.
type user struct{ url, authorization string }

func (u user) send(method, path string, header http.Header, body []byte) ([]byte, error) {
	request, err := http.NewRequest(method, u.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	request.Header.Set("Authorization", u.authorization)
	request.Header.Set("Content-Type", "application/json")
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s: %.300s", method, path, response.Status, data)
	}
	return data, err
}

// rpc returns the JSON-RPC response, which comes alone or as the last event of a stream.
func (u user) rpc(method, params string) ([]byte, error) {
	header := http.Header{"Accept": {"application/json, text/event-stream"}, "Mcp-Protocol-Version": {"2025-11-25"}}
	data, err := u.send(http.MethodPost, "/mcp", header, []byte(`{"jsonrpc":"2.0","id":1,"method":"`+method+`","params":`+params+`}`))
	if i := bytes.LastIndex(data, []byte("\ndata: ")); i >= 0 {
		data = data[i+len("\ndata: "):]
	}
	return data, err
}

type result struct {
	Meta struct {
		Intent api.Handle     `json:"nodgate/intent"`
		Plan   api.PlanHandle `json:"nodgate/plan"`
	} `json:"_meta"`
	Content []struct {
		Text string `json:"text"`
	} `json:"content"`
	IsError bool `json:"isError"`
}

func (u user) call(tool, arguments string) (result, error) {
	var response struct {
		Result result `json:"result"`
	}
	data, err := u.rpc("tools/call", `{"name":"`+tool+`","arguments":`+arguments+`}`)
	if err == nil {
		err = json.Unmarshal(data, &response)
	}
	if err == nil && len(response.Result.Content) == 0 {
		err = fmt.Errorf("%s: %.300s", tool, data)
	}
	return response.Result, err
}

func (u user) approve(h api.Handle) error {
	_, err := u.send(http.MethodPost, "/v1/intents/"+string(h.ID)+"/decisions", nil, []byte(`{"verdict":"approve","digest":"`+h.Digest+`"}`))
	return err
}

func get[T any](u user, path string) (value T, err error) {
	data, err := u.send(http.MethodGet, path, nil, nil)
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	return value, err
}
