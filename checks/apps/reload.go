package apps

// Reload says that a container is made to load a changed source while it runs.
type Reload struct {
	Container string
	// Keys are those whose change sets off a reload. WholeSource stands for all.
	Keys []string
}

// WholeSource is the key that stands for all the content of a Secret or ConfigMap. No real key can have this name.
const WholeSource = "*"
