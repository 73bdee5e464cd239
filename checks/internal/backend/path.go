package backend

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/prose"
)

// route is a path of a Service.
type route struct {
	service Service
	path    string
}

// Path finds out whether the server has a handler at a path, by sending it the request that
// review returns. Only a 404 says that it has none.
func (o *Observer) Path(ctx context.Context, b Backend, path string, review func() ([]byte, error)) View {
	return o.paths.Value(route{b.Service, path}, func() View {
		asked := endsOfEachController(b.Seen.Where(func(h Handshake) bool { return !h.NeedsClientCertificate }))
		if len(asked) == 0 {
			return View{}
		}
		body, err := review()
		if err != nil {
			return pathUnseen(path, err)
		}
		var failures error
		for _, h := range asked {
			code, err := o.cluster.Review(ctx, checks.Review{
				Endpoint: h.Endpoint, Route: h.Route, Host: b.Service.Host(), Port: b.Service.Port, Path: path, Body: body,
			})
			if failures = errors.Join(failures, err); code == http.StatusNotFound {
				return View{
					Evidence: "a dry-run review got 404",
					Fault: &Fault{
						ReasonPathUnknown, fmt.Sprintf("%s has no handler at the path %s", h, prose.Quote(path)),
						"run the version of the server that this webhook belongs to; or, if it is left over from another, " +
							"correct its service.path or remove it",
					},
				}
			}
		}
		if failures != nil {
			return pathUnseen(path, failures)
		}
		return View{Evidence: "it answered a dry-run review at " + prose.Quote(path)}
	})
}

func pathUnseen(path string, err error) View {
	return View{
		Err:      err,
		Evidence: fmt.Sprintf("whether it knows the path %s was not seen: %s", prose.Quote(path), prose.Quote(err.Error())),
	}
}

// endsOfEachController returns the first and the last of the pods whose names differ only in their last part.
// A ReplicaSet's are all alike, and a StatefulSet is updated from one end.
func endsOfEachController(sorted Handshakes) (ends Handshakes) {
	stem := func(i int) string { return sorted[i].Pod.Name[:strings.LastIndex(sorted[i].Pod.Name, "-")+1] }
	for i, h := range sorted {
		if i == 0 || i == len(sorted)-1 || stem(i) != stem(i-1) || stem(i) != stem(i+1) {
			ends = append(ends, h)
		}
	}
	return ends
}
