package upgrade_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-webauthn/webauthn/protocol"
	"github.com/go-webauthn/webauthn/protocol/webauthncbor"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/test/rig"
)

// A session is a person in the inbox, who sends forms as a browser would.
type session struct {
	t             testing.TB
	client        *http.Client
	origin, token string
}

func (s *site) signIn(person *rig.User) *session {
	s.T.Helper()
	link := rig.As[api.InboxLink](person.Do(http.MethodPost, "/v1/inbox/links", struct{}{}))
	jar, err := cookiejar.New(nil)
	rig.Must(s.T, err)
	origin, _, _ := strings.Cut(link.URL, "/inbox")
	b := &session{t: s.T, client: &http.Client{Jar: jar}, origin: origin}
	b.post(strings.TrimPrefix(link.URL, origin), url.Values{})
	b.token = b.find(b.get("/inbox/account"), `name="token" value="([^"]+)"`)
	return b
}

func (b *session) get(path string) string {
	b.t.Helper()
	return b.read(b.client.Get(b.origin + path)) //nolint:noctx // The gateway is killed when the test ends.
}

func (b *session) post(path string, form url.Values) string {
	b.t.Helper()
	form.Set("token", b.token)
	return b.read(b.client.PostForm(b.origin+path, form)) //nolint:noctx // The gateway is killed when the test ends.
}

func (b *session) read(response *http.Response, err error) string {
	b.t.Helper()
	rig.Must(b.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		b.t.Fatalf("%s: HTTP %d, %v: %s", response.Request.URL.Path, response.StatusCode, err, body)
	}
	return string(body)
}

func (b *session) find(page, pattern string) string {
	b.t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(page)
	if match == nil {
		b.t.Fatalf("%s is not in:\n%s", pattern, page)
	}
	return html.UnescapeString(match[1])
}

// ceremony asks for a challenge, puts its ticket in the form, and returns the client data that answers it.
func (b *session) ceremony(path string, form url.Values, kind protocol.CeremonyType) (clientData []byte) {
	b.t.Helper()
	var challenge struct {
		Ticket  string `json:"ticket"`
		Options struct {
			Challenge string `json:"challenge"`
		} `json:"options"`
	}
	rig.Must(b.t, json.Unmarshal([]byte(b.post(path, form)), &challenge))
	form.Set("ticket", challenge.Ticket)
	return fmt.Appendf(nil, `{"type":%q,"challenge":%q,"origin":%q}`, kind, challenge.Options.Challenge, b.origin)
}

// A passkey is a WebAuthn authenticator in software, with one ES256 credential for localhost.
type passkey struct {
	id  []byte
	key *ecdsa.PrivateKey
	// userHandle is what a discoverable credential says of its owner.
	userHandle []byte
}

var encode = base64.RawURLEncoding.EncodeToString

// authenticatorData says that the person was present and verified. Its signature counter is zero.
func authenticatorData(flags protocol.AuthenticatorFlags) []byte {
	party := sha256.Sum256([]byte("localhost"))
	return append(party[:], byte(flags|protocol.FlagUserPresent|protocol.FlagUserVerified), 0, 0, 0, 0)
}

func (p passkey) credential(clientData []byte, members string) string {
	return fmt.Sprintf(`{"type":"public-key","id":%[1]q,"rawId":%[1]q,"response":{"clientDataJSON":%q,%s}}`, encode(p.id), encode(clientData), members)
}

// enrol adds a passkey for the approver, with an administrator's code.
func (s *site) enrol() passkey {
	s.T.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	rig.Must(s.T, err)
	point, err := key.PublicKey.Bytes()
	rig.Must(s.T, err)
	// These are COSE's labels for the key type, algorithm, curve and coordinates.
	public, err := webauthncbor.Marshal(map[int]any{1: 2, 3: -7, -1: 1, -2: point[1:33], -3: point[33:]})
	rig.Must(s.T, err)
	p, model := passkey{id: []byte("sixteen bytes id"), key: key}, make([]byte, 16)
	attestation, err := webauthncbor.Marshal(map[string]any{
		"fmt": "none", "attStmt": map[string]any{},
		"authData": slices.Concat(authenticatorData(protocol.FlagAttestedCredentialData), model, []byte{0, 16}, p.id, public),
	})
	rig.Must(s.T, err)

	admin, approver := s.signIn(s.admin()), s.signIn(s.approver())
	form := url.Values{"name": {"Laptop"}, "code": {admin.find(admin.post("/inbox/codes", url.Values{"for": {"approver"}}), `id="issued">([^<]+)<`)}}
	clientData := approver.ceremony("/inbox/passkeys/challenge", form, protocol.CreateCeremony)
	form.Set("credential", p.credential(clientData, fmt.Sprintf(`"attestationObject":%q`, encode(attestation))))
	rig.Contains(s.T, approver.post("/inbox/passkeys", form), "Remove Laptop")
	return p
}

// approve steps up with the passkey.
func (p passkey) approve(b *session, h api.Handle) {
	b.t.Helper()
	path, form := "/inbox/intents/"+string(h.ID), url.Values{"digest": {string(h.Digest)}, "verdict": {"approve"}}
	clientData, data := b.ceremony(path+"/challenge", form, protocol.AssertCeremony), authenticatorData(0)
	clientHash := sha256.Sum256(clientData)
	signed := sha256.Sum256(slices.Concat(data, clientHash[:]))
	signature, err := ecdsa.SignASN1(rand.Reader, p.key, signed[:])
	rig.Must(b.t, err)
	form.Set("credential", p.credential(clientData, fmt.Sprintf(`"authenticatorData":%q,"signature":%q,"userHandle":%q`, encode(data), encode(signature), encode(p.userHandle))))
	rig.Contains(b.t, b.post(path+"/decisions", form), "with a passkey")
}
