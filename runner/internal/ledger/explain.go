package ledger

import (
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/driftmend/driftmend/checks"
)

// Explain adds the cure to an error from the ledger or the Lease.
func Explain(err error, namespace string) *checks.LedgerError {
	explained := &checks.LedgerError{
		Err: err, Cure: "run driftmend again; nothing is restarted until the ledger can be used",
	}
	var request *checks.RequestError
	switch {
	case errors.Is(err, ErrNewer):
		explained.Cure = "run the newer driftmend; the ledger is left as it is"
	case errors.Is(err, ErrDamaged):
		explained.Cure = "delete that Secret: driftmend then records a new baseline, and restarts nothing"
	case errors.As(err, &request) && request.Denied():
		explained.Cure = request.Cure()
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		explained.Cure = fmt.Sprintf("the namespace %s is being deleted: "+
			"create it again once it is gone, or name another with --state-namespace", namespace)
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), " quota"):
		explained.Cure = fmt.Sprintf("a ResourceQuota in the namespace %s "+
			"refuses the ledger's Secret or its Lease: raise it", namespace)
	case strings.Contains(err.Error(), "failed calling webhook"):
		explained.Cure = fmt.Sprintf("mend the webhook that the error names, or exempt the namespace %s from it", namespace)
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		explained.Cure = fmt.Sprintf("have the admission policy that the error names "+
			"allow driftmend's Secrets and Lease in the namespace %s", namespace)
	case apierrors.IsNotFound(err):
		explained.Cure = fmt.Sprintf("run kubectl create namespace %s, "+
			"or name the right one with --state-namespace", namespace)
	case apierrors.IsAlreadyExists(err):
		explained.Cure = "if this lasts, that Secret has lost its label " + Label + ": put it back, or delete the Secret"
	}
	return explained
}
