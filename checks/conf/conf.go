// Package conf holds the values that the config of a check is made of, and the means to validate them.
package conf

// A Problem is a fault in one section of the config.
type Problem struct {
	// Key is the offending key within the section, or empty for the whole.
	Key     string
	Message string
}

// A Validator is a config section with rules that its types cannot express.
type Validator interface {
	Validate() []Problem
}
