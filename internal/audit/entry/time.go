package entry

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
)

// timeLayouts are read after a T between date and time has become a space. Those without a zone are in UTC.
var timeLayouts = []string{
	"2006-1", "2006-1-2", "2006-1-2 15:04", "2006-1-2 15:04:05",
	"2006-1-2 15:04Z07:00", "2006-1-2 15:04:05Z07:00", "2006-1-2 15:04 Z07:00", "2006-1-2 15:04:05 Z07:00", "2006-1-2 15:04:05 Z0700",
	"2 Jan 2006", "2 Jan 2006 15:04", "2 Jan 2006 15:04:05", "2 January 2006",
}

var (
	timeSeparator = regexp.MustCompile(`(\d)T(\d)`)
	ageSyntax     = regexp.MustCompile(`^(\d{1,4}) ?([a-z]+)(?: ago)?$`)
	ageUnits      = map[string]time.Duration{
		"minute": time.Minute, "min": time.Minute, "m": time.Minute, "hour": time.Hour, "h": time.Hour,
		"day": day, "d": day, "week": 7 * day, "w": 7 * day,
	}
)

const day = 24 * time.Hour

// ParseTime reads one end of a range as people type it, and gives zero for no text. name is what the refusal calls it.
// No spelling in which day and month could be taken for each other is accepted.
func ParseTime(name, text string, now time.Time) (time.Time, error) {
	text, now = strings.ToLower(strings.Join(strings.Fields(text), " ")), now.UTC()
	today := now.Truncate(day)
	month := today.AddDate(0, 0, 1-today.Day())
	if at, ok := map[string]time.Time{
		"": {}, "now": now, "today": today, "yesterday": today.Add(-day), "this month": month, "last month": month.AddDate(0, -1, 0),
	}[text]; ok {
		return at, nil
	}
	if age, ok := parseAge(text); ok {
		return now.Add(-age).Truncate(time.Second), nil
	}
	text = timeSeparator.ReplaceAllString(strings.TrimSuffix(strings.ToUpper(text), " UTC"), "$1 $2")
	for _, layout := range timeLayouts {
		if at, err := time.Parse(layout, text); err == nil {
			return at.UTC(), nil
		}
	}
	return time.Time{}, intent.Refuse(intent.CodeInvalid,
		"%q must be a time in UTC such as 2026-03-01 13:00, a date or a month such as 2026-03, an age such as 24h or 7d, or today, yesterday, this month or last month.", name)
}

func parseAge(text string) (time.Duration, bool) {
	if parts := ageSyntax.FindStringSubmatch(text); parts != nil {
		count, _ := strconv.Atoi(parts[1]) // It is a few digits.
		// Only a word has a plural: "ms" is not minutes.
		if unit := ageUnits[strings.TrimSuffix(parts[2], "s")]; unit != 0 && len(parts[2]) != 2 {
			return time.Duration(count) * unit, true
		}
	}
	age, err := time.ParseDuration(text)
	return age, err == nil && age >= 0
}

// FormatTime spells a time so that ParseTime reads exactly that time back.
func FormatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return strings.TrimSuffix(t.UTC().Format("2006-01-02 15:04:05.999999999"), " 00:00:00")
}
