package route

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"mime"
	"mime/multipart"
	"net/textproto"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/config"
)

// encode gives the request its body, unless that is nil.
func (t *Template) encode(r *Request, body jsontext.Value) (err error) {
	if body == nil {
		return nil
	}
	text, _ := scalar(body)
	switch t.encoding {
	case config.Form:
		text, err = t.newForm(indexed).extendWith("", body)
		r.ContentType, r.Body = "application/x-www-form-urlencoded", []byte(text)
	case config.Multipart:
		r.ContentType, r.Body, err = encodeParts(body)
	case config.Plain:
		r.ContentType, r.Body = "text/plain; charset=utf-8", []byte(text)
	case config.Base64:
		r.ContentType = "application/octet-stream"
		r.Body, err = decodeBase64(text)
	default:
		r.ContentType, r.Body = "application/json", body
	}
	if (t.encoding == config.Plain || t.encoding == config.Base64) && body.Kind() != '"' {
		return errors.New("the body has to be a string")
	}
	r.ContentType = cmp.Or(t.contentType, r.ContentType)
	return err
}

func (t *Template) checkEncoding() error {
	if _, _, err := mime.ParseMediaType(t.contentType); t.contentType != "" && (err != nil || t.encoding == config.Multipart) {
		return &Error{[]string{"content_type"}, errors.New("is not a media type such as application/merge-patch+json, or is given for multipart, which has its own; correct or remove it")}
	}
	if (t.encoding == config.Plain || t.encoding == config.Base64) && (t.body == nil || t.body.expression == nil) {
		return &Error{[]string{"encoding"}, errors.New("sends one string; add body: {$: args.NAME}")}
	}
	return nil
}

func decodeBase64(text string) ([]byte, error) {
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, errors.New("the content is not base64")
	}
	return data, nil
}

// A file is an object with a filename in a multipart body.
type file struct {
	Name   string  `json:"filename"`
	Type   string  `json:"content_type"`
	Text   *string `json:"text"`
	Base64 *string `json:"base64"`
}

// encodeParts makes a part of each member, or of each item of one that is a list.
func encodeParts(body jsontext.Value) (contentType string, data []byte, err error) {
	var out bytes.Buffer
	w := multipart.NewWriter(&out)
	// A retry has to send the same bytes, and no content can hold its own hash.
	sum := sha256.Sum256(body)
	if err := w.SetBoundary(hex.EncodeToString(sum[:24])); err != nil {
		return "", nil, err
	}
	// The order is kept, since some servers want the file last.
	members := jsontext.NewDecoder(bytes.NewReader(body))
	if opening, _ := members.ReadToken(); opening.Kind() != '{' {
		return "", nil, errors.New("a multipart body has to be made from an object")
	}
	for err == nil && members.PeekKind() != '}' {
		var name string
		var value jsontext.Value
		err = cmp.Or(json.UnmarshalDecode(members, &name), json.UnmarshalDecode(members, &value))
		items := []jsontext.Value{value}
		if value.Kind() == '[' {
			items = nil
			err = cmp.Or(err, json.Unmarshal(value, &items))
		}
		for _, item := range items {
			err = cmp.Or(err, writePart(w, name, item))
		}
	}
	err = cmp.Or(err, w.Close())
	return w.FormDataContentType(), out.Bytes(), err
}

func writePart(w *multipart.Writer, name string, value jsontext.Value) (err error) {
	text, _ := scalar(value)
	content, header := []byte(text), textproto.MIMEHeader{}
	disposition := `form-data; name="` + name + `"`
	var f file
	if kind := value.Kind(); kind == '{' && json.Unmarshal(value, &f) == nil && f.Name != "" {
		switch {
		case json.Unmarshal(value, &f, json.RejectUnknownMembers(true)) != nil || (f.Text == nil) == (f.Base64 == nil):
			return fmt.Errorf("the file %.64q takes filename, either text or base64, and perhaps content_type", name)
		case f.Text != nil:
			content = []byte(*f.Text)
		default:
			content, err = decodeBase64(*f.Base64)
		}
		disposition += `; filename="` + f.Name + `"`
		header.Set("Content-Type", cmp.Or(f.Type, "application/octet-stream"))
	} else if kind == '{' || kind == '[' {
		content = value
		header.Set("Content-Type", "application/json")
	}
	// Servers differ in which escapes they undo, so a name that needs one could arrive as another.
	if names := name + f.Name; !fitsHeader(names+f.Type) || strings.ContainsAny(names, `"\`) {
		return errors.New("the name of a part or file cannot have quotes, backslashes, control characters or outer spaces")
	}
	header.Set("Content-Disposition", disposition)
	part, partErr := w.CreatePart(header)
	if err = cmp.Or(err, partErr); err == nil {
		_, err = part.Write(content)
	}
	return err
}
