package canary_test

import (
	"encoding/base64"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"testing"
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
)

var canaries = []string{
	tokenClaim, badToken, name, email, argument, argumentName, toolName, metadata, address,
	preview, result, reason, condition, backendError, stderr, credential, chatError,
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

// sightings returns some text around each canary that is found.
func sightings(text string, canaries []string) map[string]string {
	found, folded := map[string]string{}, strings.ToLower(text)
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
