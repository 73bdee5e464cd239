package backend

import (
	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/permit"
)

// FindEndpoints allows finding the endpoints of the Services in a subject's namespace.
var FindEndpoints = permit.All(permit.Any("get", checks.Service), permit.Any("list", checks.EndpointSlice))
