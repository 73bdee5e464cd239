package checks

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEverySpellingOfYesAndNo(t *testing.T) {
	for want, spellings := range map[Answer][]string{
		Yes:   {"true", "True", "TRUE", "yes", "Y", "on", "1", " true\n"},
		No:    {"false", "False", "no", "N", "OFF", "0"},
		Unset: {"", "ture", "enabled", "2"},
	} {
		for _, spelling := range spellings {
			annotations := map[string]string{IgnoreAnnotation: spelling}
			answer, err := AnswerOf(annotations, IgnoreAnnotation)

			assert.Equal(t, want, answer, "%q", spelling)
			assert.Equal(t, want == Unset, err != nil, "%q", spelling)
			assert.Equal(t, want != No, Ignored(annotations), "%q", spelling)
			assert.Equal(t, want == Unset, Finding{}.Ignoring(Object{}, annotations).Status == Failed, "%q", spelling)
		}
	}
	assert.False(t, Ignored(nil))
}
