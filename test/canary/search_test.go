package canary_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/s2"

	"github.com/nodgate/nodgate/test/rig"
)

// Each canary is named for where it is planted. They are lower-case letters, which no quoting changes.
const (
	tokenClaim   = "canarytokenclaim"
	badToken     = "canarybadtoken"
	name         = "canarypersonname"
	email        = "canarymailbox"
	argument     = "canaryargument"
	argumentName = "canarykeyofanobject"
	toolName     = "canaryunknowntool"
	metadata     = "canarymetadata"
	address      = "canaryinaurl"
	preview      = "canarypreview"
	result       = "canaryresult"
	reason       = "canaryreason"
	condition    = "canarycondition"
	backendError = "canarybackenderror"
	stderr       = "canarystandarderror"
	credential   = "canarycredential"
	chatError    = "canarychaterror"
	shown        = "canaryshownfield"
	progress     = "canaryprogress"

	// allowed is the control, an argument that audit_fields lets through.
	allowed = "canarythatisallowed"
)

var canaries = []string{
	tokenClaim, badToken, name, email, argument, argumentName, toolName, metadata, address,
	preview, result, reason, condition, backendError, stderr, credential, chatError, shown, progress,
}

// disguises returns what stands for a canary inside any longer text that has been encoded.
func disguises(canary string) []string {
	forms := []string{canary, hex.EncodeToString([]byte(canary))}
	// Base64 depends on the offset, and a group of three that the canary only shares depends on its neighbours.
	for skip := range 3 {
		whole := []byte(canary[skip : skip+(len(canary)-skip)/3*3])
		forms = append(forms, base64.StdEncoding.EncodeToString(whole), base64.URLEncoding.EncodeToString(whole))
	}
	return forms
}

// unpacked returns some bytes, and what is compressed in them: all of them as one S2 block, or S2 streams anywhere.
func unpacked(data []byte) string {
	all := bytes.NewBuffer(slices.Clone(data))
	if size, err := s2.DecodedLen(data); err == nil && size < 64<<20 {
		block, _ := s2.Decode(nil, data) // Most files are not one.
		all.Write(block)
	}
	magic := []byte("\xff\x06\x00\x00S2sTwO")
	for at := bytes.Index(data, magic); at >= 0; at = bytes.Index(data, magic) {
		_, _ = all.ReadFrom(s2.NewReader(bytes.NewReader(data[at:]))) // It stops at whatever follows the stream.
		data = data[at+len(magic):]
	}
	return all.String()
}

func TestTheSearchSeesThroughCompression(t *testing.T) {
	// The canary's start has come before, so it is stored as a reference.
	text := []byte(strings.Repeat(argument[:10]+"-", 200) + argument + strings.Repeat("-", 200))
	stream := bytes.NewBufferString("before")
	packer := s2.NewWriter(stream)
	_, err := packer.Write(text)
	rig.Must(t, errors.Join(err, packer.Close()))
	for _, packed := range [][]byte{s2.Encode(nil, text), append(stream.Bytes(), "after"...)} {
		rig.Equal(t, len(sightings(string(packed), canaries)), 0)
		rig.Equal(t, len(sightings(unpacked(packed), canaries)), 1)
	}
}

// sightings returns some text around each canary that is found.
func sightings(text string, canaries []string) map[string]string {
	found, folded := map[string]string{}, strings.ToLower(strings.ToValidUTF8(text, "?"))
	for _, canary := range canaries {
		for _, form := range disguises(canary) {
			if at := strings.Index(folded, strings.ToLower(form)); at >= 0 {
				found[canary] = folded[max(0, at-200):min(len(folded), at+100)]
			}
		}
	}
	return found
}

func TestTheSearchSeesThroughEncodings(t *testing.T) {
	for _, encode := range []func([]byte) string{
		func(b []byte) string { return string(b) },
		func(b []byte) string { return strings.ToUpper(hex.EncodeToString(b)) },
		hex.EncodeToString, base64.StdEncoding.EncodeToString, base64.RawURLEncoding.EncodeToString,
	} {
		for _, canary := range canaries {
			for _, before := range []string{"", "\xff", "\xff?"} {
				text := encode([]byte(before + canary + "~"))
				if found := slices.Collect(maps.Keys(sightings(text, canaries))); !slices.Equal(found, []string{canary}) {
					t.Errorf("in %q, found %v, want %s", text, found, canary)
				}
			}
		}
	}
}
