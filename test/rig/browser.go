package rig

import (
	"cmp"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A Browser keeps cookies, follows redirects and fills in forms. It runs no scripts.
type Browser struct {
	// StopAt, unless it is empty, begins the addresses that are not visited. A Page then has only its URL.
	StopAt string
	t      testing.TB
	client *http.Client
}

// NewBrowser returns one that has been nowhere.
func NewBrowser(t testing.TB) *Browser {
	jar, err := cookiejar.New(nil)
	Must(t, err)
	b := &Browser{t: t}
	b.client = &http.Client{Jar: jar, Timeout: Patience, CheckRedirect: func(r *http.Request, via []*http.Request) error {
		if b.StopAt != "" && strings.HasPrefix(r.URL.String(), b.StopAt) || len(via) > 20 {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	return b
}

// A Page is where a Browser has ended up.
type Page struct {
	URL     *url.URL
	Status  int
	Header  http.Header
	Text    string
	browser *Browser
}

// Open goes to an address.
func (b *Browser) Open(address string) Page {
	b.t.Helper()
	return b.Send(http.MethodGet, address, nil)
}

// Send sends a form that no page has shown.
func (b *Browser) Send(method, address string, form url.Values) Page {
	b.t.Helper()
	request, err := http.NewRequestWithContext(b.t.Context(), method, address, strings.NewReader(form.Encode()))
	Must(b.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := b.client.Do(request)
	Must(b.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	Must(b.t, err)
	next, _ := response.Location() // Most have none.
	return Page{URL: cmp.Or(next, response.Request.URL), Status: response.StatusCode, Header: response.Header, Text: string(text), browser: b}
}

var (
	forms    = regexp.MustCompile(`(?s)(<form\b[^>]*>).*?</form>`)
	inputs   = regexp.MustCompile(`<input\b[^>]*type="hidden"[^>]*>`)
	controls = regexp.MustCompile(`(?s)(<(?:a|button)\b[^>]*>)(.*?)</(?:a|button)>`)
)

func attribute(tag, name string) string {
	if found := regexp.MustCompile(`\s` + name + `="([^"]*)"`).FindStringSubmatch(tag); found != nil {
		return html.UnescapeString(found[1])
	}
	return ""
}

// Press follows the first button or link that has the words, after typing pairs of names and values.
func (p Page) Press(words string, typed ...string) Page {
	b := p.browser
	b.t.Helper()
	resolve := func(address string) string {
		u, err := p.URL.Parse(address)
		Must(b.t, err)
		return u.String()
	}
	for _, form := range forms.FindAllStringSubmatch(p.Text, -1) {
		for _, button := range controls.FindAllStringSubmatch(form[0], -1) {
			if strings.HasPrefix(button[1], "<a") || !strings.Contains(button[2], words) {
				continue
			}
			values := url.Values{}
			for _, tag := range append(inputs.FindAllString(form[0], -1), button[1]) {
				values.Set(attribute(tag, "name"), attribute(tag, "value"))
			}
			for pair := range slices.Chunk(typed, 2) {
				values.Set(pair[0], pair[1])
			}
			values.Del("")
			return b.Send(http.MethodPost, resolve(attribute(form[1], "action")), values)
		}
	}
	for _, link := range controls.FindAllStringSubmatch(p.Text, -1) {
		if strings.Contains(link[2], words) {
			return b.Open(resolve(attribute(link[1], "href")))
		}
	}
	b.t.Fatalf("there is no %q on %s (HTTP %d):\n%.3000s", words, p.URL, p.Status, p.Text)
	return p
}
