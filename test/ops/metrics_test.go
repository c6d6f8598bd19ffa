package ops_test

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

const monitoring = "../../deploy/monitoring/"

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	rig.Must(t, err)
	return string(data)
}

func TestMetricsCountOnceAcrossReplicasAndRestarts(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, rig.Shop)
	r.StartNATS()
	a, b := r.Start(gateway.MCP, gateway.Approver, gateway.Audit), r.Start(gateway.MCP, gateway.Approver)
	agent, approver := a.Agent("requester", "Ask", "Read"), b.Person("approver", "Approve")
	paid, denied := agent.Ask("send_payment", `{"amount_cents":1}`), agent.Ask("send_payment", `{"amount_cents":2}`)
	agent.Ask("send_payment", `{"amount_cents":3}`)
	b.Agent("requester", "Ask").Ask("send_payment", `{"amount_cents":3}`)
	approver.Decide(denied, intent.Deny, "")
	approver.Approve(paid)
	wantMetrics(t, scrape{"nodgate_executor_lag_intents": 1, `nodgate_intents{status="pending",tool="send_payment"}`: 1}, b)

	r.Backend.Handle(rig.Reply(http.StatusBadGateway, ""), rig.Reply(http.StatusOK, "{}"))
	executor := r.Start(gateway.Executor)
	agent.Await(paid.ID).Want(intent.Unknown)
	agent.Call("get_order", `{"order_id":"1"}`)
	agent.Call("send_payment", `{"made_up":1}`).WantRefusal(intent.CodeInvalid)
	if _, err := agent.Try(t.Context(), "made_up", `{}`, nil); err == nil {
		t.Fatal("an unknown tool was called")
	}
	a.Person("requester", "Approve").Decide(paid, intent.Approve, "")
	a.User("").Do(http.MethodGet, "/v1/intents", nil)

	late := r.Start()
	all := wantMetrics(t, scrape{
		`nodgate_intents_requested_total{tool="send_payment"}`:                  3,
		`nodgate_outcomes_total{status="unknown",tool="send_payment"}`:          1,
		`nodgate_outcomes_total{status="denied",tool="send_payment"}`:           1,
		`nodgate_decision_seconds_count{status="approved",tool="send_payment"}`: 1,
		`nodgate_ungated_calls_total{status="succeeded",tool="get_order"}`:      1,
		`nodgate_refusals_total{reason="invalid",stage="call"}`:                 1,
		`nodgate_refusals_total{reason="unknown_tool",stage="call"}`:            1,
		`nodgate_refusals_total{reason="self_approval",stage="decision"}`:       1,
		`nodgate_refusals_total{reason="unauthenticated",stage="access"}`:       1,
	}, a, b, executor, late)
	state := wantMetrics(t, scrape{`nodgate_intents{status="unknown",tool="send_payment"}`: 1, "nodgate_executor_lag_intents": 0, "nodgate_admitting": 1}, late)
	if state[`nodgate_pending_oldest_seconds{tool="send_payment"}`] <= 0 {
		t.Error("a pending intent has no age")
	}
	rig.Eventually(t, "nothing lags", func() bool {
		now := metricsOf(t, late)
		return now["nodgate_audit_lag_records"]+now["nodgate_consumer_lag_records"] == 0
	})

	served := map[string]bool{}
	for series := range all {
		name, _, _ := strings.Cut(series, "{")
		if served[name] = true; strings.Contains(series, "made_up") || strings.Contains(series, "requester") {
			t.Errorf("a caller chose a label of %s", series)
		}
	}
	for _, file := range []string{monitoring + "alerts.yaml", monitoring + "dashboard.json", "../../docs/operations.md"} {
		for _, name := range regexp.MustCompile(`nodgate_\w+`).FindAllString(read(t, file), -1) {
			if !served[name] && !served[name+"_bucket"] {
				t.Errorf("%s names %s, which is not served", file, name)
			}
		}
	}
	a.User("").Do(http.MethodGet, "/metrics", nil).WantProblem(http.StatusNotFound, intent.CodeNotFound)
}

func TestMetricsListenerIsAsConfigured(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	defer func() { _ = taken.Close() }()
	r := rig.Prepare(t, rig.Shop+"metrics: {listen: "+taken.Addr().String()+"}")
	if _, err := r.TryStart(); err == nil || !strings.Contains(err.Error(), "metrics.listen") {
		t.Errorf("starting on a chosen address that is taken gave %v", err)
	}
	r.YAML = rig.Shop + "metrics: {listen: none}"
	if url := r.Start().Gateway.Addresses().Metrics; url != "" {
		t.Errorf("metrics are served at %s", url)
	}
}

func TestEveryAlertHasAPlaybookAndATest(t *testing.T) {
	t.Parallel()
	for _, match := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, monitoring+"alerts.yaml"), -1) {
		if !strings.Contains(read(t, "../../docs/operations.md"), "### "+match[1]+"\n") || !strings.Contains(read(t, monitoring+"alerts.test.yaml"), match[1]) {
			t.Errorf("%s lacks a playbook or a test", match[1])
		}
	}
}

func TestPromtoolAcceptsTheRulesAndTheDashboard(t *testing.T) {
	t.Parallel()
	promtool := rig.Installed(t, "promtool", "usr", "bin", "promtool")
	var dashboard struct {
		Panels []struct {
			Targets []struct {
				Expr string `json:"expr"`
			} `json:"targets"`
		} `json:"panels"`
	}
	rig.Must(t, json.Unmarshal([]byte(read(t, monitoring+"dashboard.json")), &dashboard))
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules += "  - {record: panel, expr: '" + strings.ReplaceAll(target.Expr, "$__rate_interval", "1m") + "'}\n"
		}
	}
	queries := filepath.Join(t.TempDir(), "queries.yaml")
	rig.Must(t, os.WriteFile(queries, []byte(rules), 0o600))
	for _, args := range [][]string{
		{"check", "rules", "--lint-fatal", monitoring + "alerts.yaml"},
		{"test", "rules", monitoring + "alerts.test.yaml"},
		{"check", "rules", "--lint=none", queries},
	} {
		if output, err := exec.Command(promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, output)
		}
	}
}
