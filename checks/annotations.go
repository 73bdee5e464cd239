package checks

import (
	"fmt"
	"strings"
)

// AnnotationPrefix starts every annotation that driftmend reads or writes.
const AnnotationPrefix = "driftmend.io/"

// IgnoreAnnotation makes driftmend leave alone any object on which it says yes.
const IgnoreAnnotation = AnnotationPrefix + "ignore"

// FallbackAnnotation asks for a copy of the last good content of a source, or of all those in a Namespace.
const FallbackAnnotation = AnnotationPrefix + "fallback"

// Answer is what a yes-or-no annotation says.
type Answer int

// The answers, in rising order.
const (
	No Answer = iota - 1
	Unset
	Yes
)

// AnswerOf reads a yes-or-no annotation of driftmend's. It takes the spellings of YAML and of Go, in any case.
// A value that is none of them is Unset, with an error.
func AnswerOf(annotations map[string]string, key string) (Answer, error) {
	value, set := annotations[key]
	if !set {
		return Unset, nil
	}
	switch strings.ToLower(strings.TrimSpace(value)) {
	case "true", "t", "yes", "y", "on", "1":
		return Yes, nil
	case "false", "f", "no", "n", "off", "0":
		return No, nil
	}
	return Unset, fmt.Errorf(`%.60q is neither "true" nor "false"`, value)
}

// Ignored reports whether an object is to be left alone. An annotation that cannot be
// read may have meant that, so it counts too, and Finding.Ignoring reports it.
func Ignored(annotations map[string]string) bool {
	answer, err := AnswerOf(annotations, IgnoreAnnotation)
	return answer == Yes || err != nil
}
