package expr_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/policy/expr"
)

func TestValuesOfDifferentTypesAreNeverSilentlyUnequal(t *testing.T) {
	t.Parallel()
	const doubt = "cannot be compared"
	long := "[" + strings.Repeat("1,", 999) + "1]"
	for _, row := range []struct{ source, body, want string }{
		{`body == 1000`, `"1000"`, "type string cannot be compared with one of type int"},
		{`body != 1000`, `"1000"`, doubt},
		{`body == "1000"`, `1000`, doubt},
		{`body == true`, `"true"`, doubt},
		{`body == true`, `1`, doubt},
		{`body == "prod"`, `["prod"]`, doubt},
		{`body == [1, 2]`, `[1,"2"]`, doubt},
		{`body == {"n": 1}`, `{"n":"1"}`, doubt},
		{`body == {1: 1}`, `{"1":1}`, doubt},
		{`body.?n == optional.of(1)`, `{"n":"1"}`, doubt},
		{`body.?n.orValue(0) == 1`, `{"n":"1"}`, doubt},
		{`body.exists(n, n == 1)`, `["1"]`, doubt},
		{`body in [1000, 2000]`, `"1000"`, doubt},
		{`body in [1000, "all"]`, `"1000"`, doubt},
		{`1000 in body`, `[1,"1000"]`, doubt},
		{`"a" in body`, `"a"`, doubt},
		{`body in {1000: true}`, `"1000"`, doubt},
		{`1 in body`, `{"1":true}`, doubt},
		{`sets.contains(body, [1])`, `["1"]`, doubt},
		{`sets.intersects(body, [1, 2])`, `[3,"1"]`, doubt},
		{`sets.intersects(body, ["a"])`, `{"a":1}`, doubt},
		{`sets.equivalent(body, [1])`, `["1"]`, doubt},
		{`body.hasAny([1])`, `["1"]`, doubt},
		{`body.hasAll([1])`, `["1"]`, doubt},
		{`body.hasOnly([1])`, `["1"]`, doubt},
		{`body.hasExactly([1])`, `["1"]`, doubt},
		{`1000 in body`, `[1000.00000000000000000001]`, "too precise"},

		{`body == null`, `"1000"`, "false"},
		{`body != null`, `{}`, "true"},
		{`body == null`, `null`, "true"},
		{`body == 1000`, `null`, "false"},
		{`body in [1, null]`, `2`, "false"},
		{`body == 1000`, `1000.0`, "true"},
		{`body == 1000.0`, `1000`, "true"},
		{`body != 1000`, `1000.5`, "true"},
		{`body in [1.0, 2.5]`, `1`, "true"},
		{`body in [1000, "all"]`, `"all"`, "true"},
		{`body in ["a", "b"]`, `"c"`, "false"},
		{`body in []`, `1`, "false"},
		{`"n" in body && !("m" in body)`, `{"n":1}`, "true"},
		{`body == [1, 2]`, `["1",3]`, "false"},
		{`body == []`, `["1"]`, "false"},
		{`body == {"n": [1, null]}`, `{"n":[1,null]}`, "true"},
		{`body == {"n": 1}`, `{"m":1}`, "false"},
		{`body.?n == optional.none()`, `{"n":1}`, "false"},
		{`type(body) == string ? body == "all" : body == 1000`, `1000`, "true"},
		{`type(body) == int && body == 1000`, `"all"`, "false"},
		{`string(body) == "1000"`, `1000`, "true"},
		{`sets.contains(body, [1]) && !sets.contains([1], body)`, `[1,2]`, "true"},
		{`sets.intersects(body, [2, 3]) && !sets.intersects(body, [3])`, `[1,2]`, "true"},
		{`sets.equivalent(body, [2, 1, 1]) && !sets.equivalent(body, [1])`, `[1,2]`, "true"},
		{`body.hasAll([1]) && body.hasAny([2, 3]) && body.hasOnly([1, 2, 3]) && body.hasExactly([2, 1, 1])`, `[1,2]`, "true"},
		{`body.hasAll([1, 2, 3]) || body.hasAny([3]) || body.hasOnly([1]) || body.hasExactly([1])`, `[1,2]`, "false"},
		{`body.all(n, sets.contains(body, body))`, long, "cost limit"},
		{`body.all(n, !(2 in body.map(m, m)))`, long, "cost limit"},
	} {
		compiled, err := env.Compile(row.source, expr.Bool)
		if err != nil {
			t.Fatalf("%s: %v", row.source, err)
		}
		holds, err := compiled.Bool(expr.Scope{"body": []byte(row.body)})
		got := fmt.Sprint(holds)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, row.want) {
			t.Errorf("%s on %.40s: got %s, want %s", row.source, row.body, got, row.want)
		}
	}
}
