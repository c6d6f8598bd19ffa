// Package browser_test uses the inbox as people do, in headless Chromium.
package browser_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/webauthn"
	"github.com/chromedp/chromedp"

	"github.com/nodgate/nodgate/test/rig"
)

var screenshots = flag.String("screenshots", "", "a directory for pictures of every page")

// chromium starts a browser that can reach only loopback, or skips the test.
func chromium(t *testing.T) context.Context {
	var program string
	for _, name := range []string{"google-chrome", "chromium-browser", "chromium"} {
		if path, err := exec.LookPath(name); err == nil {
			program = path
		}
	}
	if program == "" {
		rig.Missing(t, "chromium")
	}
	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.NoSandbox, chromedp.DisableGPU, chromedp.WSURLReadTimeout(rig.Patience),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"),
	)...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	rig.Must(t, chromedp.Do(ctx))
	return ctx
}

// A tab has cookies of its own.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func newTab(browser context.Context, t *testing.T) tab {
	ctx, stop := chromedp.NewContext(browser, chromedp.WithNewBrowserContext())
	t.Cleanup(stop)
	rig.Must(t, chromedp.Do(ctx))
	ctx, stop = context.WithTimeout(ctx, 3*rig.Patience)
	t.Cleanup(stop)
	b := tab{t, ctx}
	call(b, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	return b
}

func call[P, R any](b tab, command cdp.Command[P, R], params P) R {
	b.t.Helper()
	result, err := chromedp.Call(b.ctx, command, params)
	rig.Must(b.t, err)
	return result
}

func eval[T any](b tab, script string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
	rig.Must(b.t, err)
	return value
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	rig.Must(b.t, chromedp.Do(b.ctx, steps...))
}

func (b tab) open(address string) { b.t.Helper(); b.do(chromedp.Navigate(address)) }

// until waits for a condition, through however many pages it takes.
func (b tab) until(condition string) {
	b.t.Helper()
	for giveUp := time.Now().Add(rig.Patience); ; time.Sleep(25 * time.Millisecond) {
		if met, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`document.readyState == "complete" && !!(`+condition+`)`)); met {
			return
		}
		if time.Now().After(giveUp) {
			b.t.Fatalf("%s never held. The page says:\n%s", condition, eval[string](b, `location.href + "\n" + document.body.innerText`))
		}
	}
}

func (b tab) see(phrases ...string) {
	b.t.Helper()
	for _, phrase := range phrases {
		b.until(fmt.Sprintf("document.body.innerText.includes(%q)", phrase))
	}
}

func (b tab) click(selector string) {
	b.t.Helper()
	b.until(fmt.Sprintf("document.querySelector(%q)?.checkVisibility()", selector))
	eval[bool](b, fmt.Sprintf("document.querySelector(%q).click(), true", selector))
}

func (b tab) fill(selector, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf("document.querySelector(%q)", selector))
	eval[string](b, fmt.Sprintf("document.querySelector(%q).value = %q", selector, text))
}

// writeReason types as a person does, which fill does not.
func (b tab) writeReason(text string) {
	b.t.Helper()
	const selector = "#reason"
	b.until(fmt.Sprintf("document.querySelector(%q)", selector))
	eval[bool](b, fmt.Sprintf("document.querySelector(%q).focus(), true", selector))
	b.do(chromedp.KeyEvent(text))
}

// leave does what ends the page, and waits for the next one.
func (b tab) leave(script string) {
	b.t.Helper()
	eval[bool](b, `window.left = true, addEventListener("pageshow", () => window.left = false), setTimeout(() => `+script+`), true`)
	b.until("!window.left")
}

// inSight waits until an element with the words is within the window.
func (b tab) inSight(selector, words string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`[...document.querySelectorAll(%q)].some(e => {
		const box = e.getBoundingClientRect();
		return e.textContent.includes(%q) && box.width > 1 && box.top >= 0 && box.bottom <= innerHeight;
	})`, selector, words))
}

// authenticator gives the tab a device that makes passkeys and verifies its user.
func (b tab) authenticator() webauthn.AuthenticatorID {
	call(b, webauthn.Enable, webauthn.EnableParams{})
	return call(b, webauthn.AddVirtualAuthenticator, webauthn.AddVirtualAuthenticatorParams{Options: &webauthn.VirtualAuthenticatorOptions{
		Protocol: webauthn.AuthenticatorProtocolCtap2, Transport: webauthn.AuthenticatorTransportInternal,
		HasResidentKey: true, HasUserVerification: true, IsUserVerified: true, AutomaticPresenceSimulation: true,
	}}).AuthenticatorID
}

// faults lists what is wrong with any page: controls without a name, and more.
const faults = `[
	...[...document.querySelectorAll("input:not([type=hidden]), select, textarea")].filter(e => !e.labels.length && !e.ariaLabel),
	...[...document.querySelectorAll("a, button")].filter(e => e.checkVisibility() && !e.innerText.trim() && !e.ariaLabel),
].map(e => "no name: " + e.outerHTML).concat(
	document.querySelectorAll("h1").length == 1 ? [] : "not one heading",
	document.documentElement.classList.contains("scripted") ? [] : "the script did not run",
	[...document.querySelectorAll(".bar nav")].some(e => e.scrollWidth > e.clientWidth) ? "a tab is cut off" : [],
	[...document.querySelectorAll(".utc")].some(e => e.scrollWidth > e.closest("p, td, li").clientWidth) ? "a time is cut off" : [],
	document.documentElement.scrollWidth <= innerWidth ? [] : "wider than the screen",
)`

// inspect checks the page at the width of a phone and of a desktop.
func (b tab) inspect(name string) {
	b.t.Helper()
	b.until("true")
	for _, width := range []int64{320, 1180} {
		b.do(chromedp.EmulateViewport(width, 720))
		if found := eval[[]string](b, faults); len(found) > 0 {
			b.t.Errorf("%s at %d px: %s", name, width, strings.Join(found, "; "))
		}
		if *screenshots == "" {
			continue
		}
		for _, scheme := range []string{"dark", "light"} {
			call(b, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			rig.Must(b.t, err)
			rig.Must(b.t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d-%s.png", name, width, scheme)), picture, 0o600))
		}
	}
}
