// Package apiprobe sends a real request to an aggregated API, and explains the
// answer. The Available condition is no evidence: it stays true on a wrong caBundle.
package apiprobe

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/diagnosis"
	"github.com/driftmend/driftmend/checks/prose"
)

// The reasons why a request fails.
const (
	ReasonUntrusted   checks.Reason = "APIUntrusted"
	ReasonUnavailable checks.Reason = "APIUnavailable"
	ReasonWrongAnswer checks.Reason = "APIWrongAnswer"
)

// Outcome is the result of one request.
type Outcome struct {
	// Reason is empty if the API answered with its resource list.
	Reason checks.Reason
	// Evidence quotes the API server, Cause interprets it, and Hint advises.
	Evidence, Cause, Hint string
	// Layer is how far a request got that the API server could not deliver.
	Layer diagnosis.Layer
}

// BlamesBundle reports whether the API server refused the backend for want of its CA.
func (o Outcome) BlamesBundle() bool { return o.Layer == diagnosis.Bundle }

// Probe asks for the API's resource list through the API server. An error means
// that the API server itself could not be asked.
func Probe(ctx context.Context, cluster checks.Cluster, api *apiregistrationv1.APIService) (Outcome, error) {
	path := "/apis/" + api.Spec.Group + "/" + api.Spec.Version
	if api.Spec.Group == "" {
		path = "/api/" + api.Spec.Version
	}
	reply, err := cluster.Request(ctx, path)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		// The API server has just returned the APIService, so it is the backend that hangs.
		return unavailable(api, "GET "+path+" got no answer in time", ""), nil
	}
	if err != nil {
		return Outcome{}, err
	}
	return Explain(api, path, reply), nil
}

// Explain interprets the reply to a request for path.
func Explain(api *apiregistrationv1.APIService, path string, reply checks.Reply) Outcome {
	if reply.Code == http.StatusOK {
		want := metav1.GroupVersion{Group: api.Spec.Group, Version: api.Spec.Version}.String()
		if isResourceList(reply.Body, want) {
			return Outcome{Evidence: "GET " + path + " returned its resource list"}
		}
		return Outcome{
			Reason: ReasonWrongAnswer, Evidence: "GET " + path + " returned 200, but not the resource list of " + want,
			Cause: "something else answers in its place", Hint: "check the port and selector of the APIService's Service",
		}
	}
	words := diagnosis.Message(reply.Body)
	evidence := fmt.Sprintf("GET %s returned %d: %s", path, reply.Code, prose.Quote(words))
	if reply.Code < http.StatusInternalServerError {
		return refused(evidence)
	}
	return unavailable(api, evidence, words)
}

// isResourceList reads no further than it must, since a large list arrives cut off.
func isResourceList(body []byte, groupVersion string) bool {
	decoder := json.NewDecoder(bytes.NewReader(body))
	if opening, err := decoder.Token(); err != nil || opening != json.Delim('{') {
		return false
	}
	for decoder.More() {
		var value json.RawMessage
		key, err := decoder.Token()
		if err == nil {
			err = decoder.Decode(&value)
		}
		switch {
		case err != nil:
			return key == "resources" && errors.Is(err, io.ErrUnexpectedEOF)
		case key == "groupVersion":
			var got string
			return json.Unmarshal(value, &got) == nil && got == groupVersion
		}
	}
	return false
}

func refused(evidence string) Outcome {
	return Outcome{
		Reason: ReasonWrongAnswer, Evidence: evidence, Cause: "the request was refused",
		Hint: "check that the backend serves this group and version, and trusts the API server's front-proxy certificate",
	}
}

// unavailable also reads the Available condition. While that is false, every
// request gets a bare 503, and the cause is only in the condition's message. From
// Kubernetes 1.36 on, that is also how a wrong caBundle shows.
func unavailable(api *apiregistrationv1.APIService, evidence, words string) Outcome {
	found := diagnosis.Of(words)
	for _, condition := range api.Status.Conditions {
		if condition.Type != apiregistrationv1.Available || condition.Status == apiregistrationv1.ConditionTrue {
			continue
		}
		evidence += fmt.Sprintf("; the API server says %s: %s", condition.Reason, prose.Quote(condition.Message))
		switch {
		case condition.Reason == "ServiceNotFound":
			found = diagnosis.Diagnosis{
				Cause: "its Service does not exist", Cure: "install the backend again, or delete the APIService",
			}
		case condition.Reason == "MissingEndpoints", condition.Reason == "EndpointsNotFound":
			found = diagnosis.NoEndpoint
		case strings.Contains(condition.Message, "bad status from"):
			return refused(evidence)
		default:
			found = cmp.Or(found, diagnosis.Of(condition.Message))
		}
	}
	switch found.Layer {
	case diagnosis.Bundle, diagnosis.Certificate:
		return Outcome{Reason: ReasonUntrusted, Evidence: evidence, Cause: found.Cause, Hint: found.Cure, Layer: found.Layer}
	case diagnosis.ClientCertificate:
		return refused(evidence)
	}
	found = cmp.Or(found, diagnosis.Unreachable)
	return Outcome{Reason: ReasonUnavailable, Evidence: evidence, Cause: found.Cause, Hint: found.Cure, Layer: found.Layer}
}
