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
	"resumed":      "That halt was lifted.",
	"signed-out":   "You are signed out.",
}

// A frame is what every page has around its content.
type frame struct {
	Title string
	// Tab is the path of the tab that the page belongs to.
	Tab string
	// Source is where the page is to be had again. Version, if it is set, makes the page poll that until it changes.
	Version, Source string
	// Bare pages are one card, and say for themselves what went wrong.
	Bare bool
	// OwnAlert pages say that beside the button that was pressed.
	OwnAlert bool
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
	// Typed is the form that led to the page, if one did.
	Typed url.Values
	// Posted is set if a reload would send that again.
	Posted bool
	// Viewer keeps apart what a browser's tab remembers for different people.
	Viewer string
}

// A reasonBox is a form's text box. Key names what the reason is for, so that it never turns up in another form.
type reasonBox struct{ Key, Text string }

// Reason returns the box for a purpose, with what was typed if this is the form that was sent.
func (p page[Content]) Reason(purpose string) reasonBox {
	box := reasonBox{Key: purpose}
	if p.Typed.Get("draft") == box.Key {
		box.Text = p.Typed.Get("reason")
	}
	return box
}

func show[Content any](v *visit, name string, f frame, content Content) error {
	p := page[Content]{frame: f, Content: content, Person: v.Person, Assets: assetVersion(), Alert: v.alert, Typed: v.PostForm, Notice: notices[v.field("done")]}
	if v.ID != "" {
		p.Token, p.Viewer = v.FormToken(), version("viewer", v.Person.Tenant, v.Person.Subject)
		for _, t := range tabs {
			if t.Role == "" || v.Person.Has(t.Role) {
				p.Tabs = append(p.Tabs, t)
			}
		}
	}
	p.Posted = v.Method == http.MethodPost
	status := http.StatusOK
	if v.alert != nil {
		status = web.Status(v.alert.Code)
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
