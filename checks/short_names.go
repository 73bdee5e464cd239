package checks

import "slices"

// ShortNames returns the abbreviations of the kind that kubectl accepts, and so references do.
func (k Kind) ShortNames() []string { return slices.Clone(k.names().short) }
