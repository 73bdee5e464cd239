package conf

import (
	"fmt"
	"regexp"
	"strconv"
	"time"
)

var leadingDays = regexp.MustCompile(`^\d+(\.\d+)?d`)

// ParseDuration is time.ParseDuration for a text that may begin with days of 24 hours, as 365d and 1d12h do.
func ParseDuration(text string) (time.Duration, error) {
	days := leadingDays.FindString(text)
	if days == "" {
		return time.ParseDuration(text)
	}
	count, err := strconv.ParseFloat(days[:len(days)-1], 64)
	if err != nil {
		return 0, err
	}
	return time.ParseDuration(fmt.Sprintf("%fh%s", 24*count, text[len(days):]))
}
