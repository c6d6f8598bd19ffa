package inbox

import (
	"bytes"
	"embed"
	"html/template"
	"io/fs"
	"net/http"
	"net/url"
	"sync"

	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/intent"
)

//go:embed pages assets
var files embed.FS

// parsePages is put off until the first visit, which many gateways never have. Every link in them begins with base.
func parsePages(base string) func() *template.Template {
	return sync.OnceValue(func() *template.Template {
		return template.Must(template.New("").Funcs(functions).Funcs(template.FuncMap{"base": func() string { return base }}).ParseFS(files, "pages/*.html"))
	})
}

// assetVersion is in every asset's address, so that browsers can keep them for good.
var assetVersion = sync.OnceValue(func() string {
	var contents []string
	names, _ := fs.Glob(files, "assets/*") // Embedded files cannot fail to be read.
	for _, name := range names {
		content, _ := files.ReadFile(name)
		contents = append(contents, string(content))
	}
	return intent.Hash(contents...)[:12]
})

func serveAsset(v *visit) error {
	name := "assets/" + v.PathValue("name")
	if info, err := fs.Stat(files, name); err != nil || info.IsDir() {
		return errNoPage
	}
	if v.field("v") == assetVersion() {
		v.w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	http.ServeFileFS(v.w, v.Request, files, name)
	return nil
}

// A tab is an entry of the navigation, for those who hold Role, if it names one.
type tab struct{ Name, Path, Role string }

var tabs = []tab{
	{"Waiting", home, ""},
	{"History", "/inbox/history", ""},
	{"Audit", auditPath, intent.RoleAudit},
	{"Admin", "/inbox/admin", intent.RoleAdmin},
}

// notices are named by ?done=, so that no address can put words on a page.
var notices = map[string]string{
	"enrolled":     "Your passkey is ready to use.",
	"removed":      "The passkey was removed.",
	"linked":       "Your chat account is linked. Go back to the chat and press the button again.",
	"unlinked":     "The chat account can no longer decide for you.",
	"disconnected": "The client can no longer call as you. Calls that it has already made still wait for a decision.",
	"halted":       "The halt is in force. Calls that were already running may still have an effect.",
	"resumed":      "The halt is lifted.",
	"signed-out":   "You are signed out.",
}

// A frame is what every page has around its content.
type frame struct {
	Title string
	// Tab is the path of the tab that the page belongs to.
	Tab string
	// Version, if it is set, makes the page poll Source until it changes.
	Version, Source string
	// Bare pages are one card, and say for themselves what went wrong.
	Bare bool
}

type page[Content any] struct {
	frame
	Content Content

	Person intent.Principal
	Tabs   []tab
	Token  string
	Assets string
	Alert  *intent.Refusal
	Notice string
	// Typed is the form that was refused.
	Typed url.Values
}

func show[Content any](v *visit, name string, f frame, content Content) error {
	p := page[Content]{frame: f, Content: content, Person: v.Person, Assets: assetVersion(), Alert: v.alert, Notice: notices[v.field("done")]}
	if v.ID != "" {
		p.Token = v.FormToken()
		for _, t := range tabs {
			if t.Role == "" || v.Person.Has(t.Role) {
				p.Tabs = append(p.Tabs, t)
			}
		}
	}
	status := http.StatusOK
	if v.alert != nil {
		status, p.Typed = web.Status(v.alert.Code), v.PostForm
	}
	// A page that fails half way must not be shown as if it were whole.
	var whole bytes.Buffer
	if err := v.pages().ExecuteTemplate(&whole, name+".html", p); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = whole.WriteTo(v.w) // This fails only if the client has gone.
	return nil
}
