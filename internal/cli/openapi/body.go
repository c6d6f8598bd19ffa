package openapi

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/nodgate/nodgate/internal/config"
)

// encodings are in the order in which approvers read them best.
var encodings = []config.Encoding{config.JSON, config.Form, config.Multipart, config.Plain, config.Base64}

func encodingOf(mediaType string) config.Encoding {
	switch name := essence(mediaType); {
	case strings.HasSuffix(name, "/json") || strings.HasSuffix(name, "+json") || name == "*/*":
		return config.JSON
	case name == "application/x-www-form-urlencoded":
		return config.Form
	case name == "multipart/form-data":
		return config.Multipart
	case strings.HasPrefix(name, "text/") || strings.HasSuffix(name, "xml") || strings.HasSuffix(name, "yaml") || strings.HasSuffix(name, "ndjson"):
		return config.Plain
	}
	return config.Base64
}

func essence(mediaType string) string {
	name, _, _ := strings.Cut(mediaType, ";")
	return strings.ToLower(strings.TrimSpace(name))
}

// bestOf picks one of several media types, or returns "" for none.
func bestOf(content openapi3.Content) string {
	if len(content) == 0 {
		return ""
	} else if content["application/json"] != nil {
		return "application/json"
	}
	return slices.MinFunc(slices.Sorted(maps.Keys(content)), func(a, b string) int {
		return slices.Index(encodings, encodingOf(a)) - slices.Index(encodings, encodingOf(b))
	})
}

func isFile(_ string, s *openapi3.Schema) bool {
	return s.Format == "binary" || s.ContentMediaType != "" && s.ContentEncoding == ""
}

// fileSchema is a file in a multipart body, as nodgate takes one.
var fileSchema = (&openapi3.Schema{Description: "A file, with either text or base64.", Required: []string{"filename"}}).WithProperties(map[string]*openapi3.Schema{
	"filename": openapi3.NewStringSchema(), "content_type": openapi3.NewStringSchema(), "text": openapi3.NewStringSchema(), "base64": openapi3.NewStringSchema(),
})

func (r *request) addBody() error {
	if r.spec.RequestBody == nil || r.spec.RequestBody.Value == nil {
		return nil
	}
	body := r.spec.RequestBody.Value
	mediaType := bestOf(body.Content)
	media := body.Content[mediaType]
	if media == nil {
		return unread(body.Extensions)
	}
	s := r.flat(media.Schema)
	if err := unread(s.Extensions); err != nil {
		return err
	}
	takesNothing := isObject(s) && len(r.properties(s)) == 0 && s.AdditionalProperties.Has != nil && !isOpen(s)
	switch {
	case r.Method == http.MethodGet && body.Required && !takesNothing:
		return errors.New("is a GET with a body, which nodgate does not send")
	case r.Method == http.MethodGet && !takesNothing:
		r.omitted = append(r.omitted, "its optional body cannot be sent with a GET")
		return nil
	case takesNothing && r.rest() == inQuery:
		return nil
	case strings.HasPrefix(essence(mediaType), "multipart/") && encodingOf(mediaType) != config.Multipart:
		return fmt.Errorf("has a body of type %s, which nodgate does not write", mediaType)
	}
	r.chooseEncoding(mediaType, media.Schema)
	whole := &argument{key: "body", in: asBody, required: body.Required, description: body.Description, schema: media.Schema}
	switch {
	case r.encoding == config.Plain:
		whole.schema, whole.description = openapi3.NewStringSchema().NewRef(), "The content, as "+essence(mediaType)+". "+body.Description
	case r.encoding == config.Base64:
		whole.schema, whole.description = openapi3.NewStringSchema().NewRef(), "The content, in base64. "+body.Description
	case takesNothing:
		return nil
	case len(s.Properties) > 0 && (r.rest() == inBody || s.Properties["$"] == nil):
		return r.addFields(media, s)
	}
	r.args = append(r.args, whole)
	return nil
}

func (r *request) chooseEncoding(mediaType string, schema *openapi3.SchemaRef) {
	r.encoding = encodingOf(mediaType)
	// Swagger's form parameters make a form, whatever the rest of the API consumes.
	isField := func(_ string, s *openapi3.Schema) bool { return s.Extensions["x-formData-name"] != nil }
	switch {
	case r.encoding == config.Form || r.encoding == config.Multipart:
	case r.has(schema, isField):
		if r.encoding = config.Form; r.has(schema, isFile) {
			r.encoding = config.Multipart
		}
	case mediaType == "*/*" && isFile("", r.flat(schema)):
		r.encoding = config.Base64
	case !strings.Contains(mediaType, "*") && !slices.Contains([]string{"application/json", "text/plain", "application/octet-stream"}, essence(mediaType)):
		r.contentType = mediaType
	}
	if r.encoding == config.JSON {
		r.encoding = ""
	}
}

// addFields makes an argument of each property of the body.
func (r *request) addFields(media *openapi3.MediaType, s *openapi3.Schema) (err error) {
	r.open = isOpen(s) && r.rest() == inBody
	properties := r.properties(s)
	for _, key := range requiredFirst(properties, s.Required) {
		a, field := &argument{key: key, in: inBody, required: slices.Contains(s.Required, key), schema: properties[key]}, r.flat(properties[key])
		switch {
		case field.ReadOnly:
			continue
		case r.encoding == config.Multipart && isFile(key, field):
			a.schema = fileSchema.NewRef()
		case r.encoding == config.Multipart && isFile(key, r.flat(field.Items)):
			a.schema = openapi3.NewArraySchema().WithItems(fileSchema).NewRef()
		case r.encoding == config.Form && strings.ContainsAny(key, "[]"):
			why := "field " + key + " has brackets in its name, which a form cannot hold"
			if a.required {
				return errors.New("its " + why)
			}
			r.omitted = append(r.omitted, "its optional "+why)
			continue
		case r.encoding == config.Form:
			how := media.Encoding[key]
			if how == nil {
				how = &openapi3.Encoding{}
			}
			if a.style, err = r.listStyle(a.schema, how.Style, how.Explode, field.Extensions, "indexed"); err != nil {
				return fmt.Errorf("its field %s %w", key, err)
			}
		}
		r.args = append(r.args, a)
	}
	return nil
}
