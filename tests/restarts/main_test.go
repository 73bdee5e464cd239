// Package restarts holds the scenarios of restarts on a cluster that many teams share.
package restarts

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestMain(m *testing.M) {
	scenario.Main(m, cluster.Options{Level: cluster.Node, Programs: []string{scenario.Driftmend}})
}

const (
	revision = "revision"
	fixed    = "fixed/SourceChanged"
)

var optIn = objects.Annotated("driftmend.io/revisions", "true")

// configFor covers the namespaces of teams. It has no waits but those in restarts, a YAML flow mapping's content.
func configFor(restarts string, teams ...*scenario.Scenario) string {
	names := make([]string, len(teams))
	for i, team := range teams {
		names[i] = team.Namespace
	}
	return fmt.Sprintf("namespaces: [%s]\naudit: false\nrestarts: {<<: {settle: 0s, soak: 0s}, %s}\n",
		strings.Join(names, ", "), restarts)
}

// newTeams returns scenarios in namespaces of their own, which share the ledger of s.
func newTeams(s *scenario.Scenario, count int) (teams []*scenario.Scenario) {
	for i := range count {
		teams = append(teams, s.In(fmt.Sprintf("%s-team-%d", s.Namespace, i)))
	}
	return teams
}

func set(s *scenario.Scenario, secret, password string) {
	s.Apply(objects.Secret(secret, objects.Data{"PASSWORD": password}))
}

// reading opts a workload in, and has it read Secrets, which are given a first value.
func reading(s *scenario.Scenario, secrets ...string) objects.Tweak {
	for _, secret := range secrets {
		set(s, secret, "first")
	}
	return func(w *objects.Workload) {
		optIn(w)
		for _, secret := range secrets {
			objects.EnvFromSecret(secret)(w)
		}
	}
}

// hollowReader runs a hollow Deployment that reads Secrets.
func hollowReader(s *scenario.Scenario, name string, secrets ...string) *appsv1.Deployment {
	return s.Deploy(name, objects.Hollow(), reading(s, secrets...))
}

// readyIf gives the last container a readiness probe.
func readyIf(script string) objects.Tweak {
	return func(w *objects.Workload) {
		w.Template.Spec.Containers[len(w.Template.Spec.Containers)-1].ReadinessProbe = &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"sh", "-c", script}}},
			PeriodSeconds: 1, TimeoutSeconds: 5, FailureThreshold: 1,
		}
	}
}

func scratch(dir string) objects.Tweak {
	return objects.Mount(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}, dir)
}

// baseline has the ledger record the sources. A change after it is later than every pod, also in whole seconds.
func baseline(s *scenario.Scenario, config string) {
	s.Run(config, "fix").Exits(0).RepairsNothing()
	s.NextSecond()
}

// rolledPodsAre sets the state of the pods that driftmend's rolls have made of some
// workloads, or of all.
func rolledPodsAre(s *scenario.Scenario, state hollow.State, workloads ...string) {
	s.SetHollowBehavior(func(pod *corev1.Pod) hollow.State {
		for key := range pod.Labels {
			wanted := len(workloads) == 0 || slices.Contains(workloads, pod.Labels[objects.AppLabel])
			if strings.HasPrefix(key, "revision.driftmend.io/") && wanted {
				return state
			}
		}
		return hollow.Ready
	})
}

// setFatal gives a Secret a value on which hollow pods crash.
func setFatal(s *scenario.Scenario, secrets ...string) {
	fatal := map[string]string{}
	for _, name := range secrets {
		secret := objects.Secret(name, objects.Data{"PASSWORD": "fatal"})
		s.Apply(secret)
		fatal["revision.driftmend.io/secret-"+name] = secret.ResourceVersion
	}
	s.SetHollowBehavior(func(pod *corev1.Pod) hollow.State {
		for label, version := range fatal {
			if pod.Labels[label] == version {
				return hollow.CrashLooping
			}
		}
		return hollow.Ready
	})
}

var (
	resumeCommand   = regexp.MustCompile(`run driftmend (resume[^;]*)`)
	annotateCommand = regexp.MustCompile(`run kubectl -n (\S+) annotate deployment (\S+) --overwrite ([^=]+)=([^;]+)`)
	deleteCommand   = regexp.MustCompile(`run kubectl -n (\S+) delete pod ([^;]+)`)
)

// resumeAsHinted runs the very command that a hint gives.
func resumeAsHinted(t *testing.T, s *scenario.Scenario, hint string) {
	t.Helper()
	if command := annotateCommand.FindStringSubmatch(hint); command != nil {
		failed := objects.Deployment(command[2])
		failed.Namespace = command[1]
		s.Update(failed, func() { failed.Annotations[command[3]] = command[4] })
		return
	}
	command := resumeCommand.FindStringSubmatch(hint)
	require.NotNil(t, command, hint)
	require.Contains(t, s.Run("", strings.Fields(command[1])...).Exits(0).Stdout, "resumed ")
}

func deleteAsHinted(t *testing.T, s *scenario.Scenario, hint string) {
	t.Helper()
	command := deleteCommand.FindStringSubmatch(hint)
	require.NotNil(t, command, hint)
	pod := objects.Pod(command[2])
	pod.Namespace = command[1]
	s.Delete(pod)
}

// heals runs fix until it leaves every workload with the current values.
func heals(s *scenario.Scenario, config string) {
	s.EventuallySucceeds("every workload is healed", func() error {
		for _, finding := range s.Run(config, "fix").Report.Findings {
			if finding.Status != "ok" && finding.Status != "fixed" {
				return fmt.Errorf("%s is %s: %s", finding.Object.Name, finding.Verdict(), finding.Message)
			}
		}
		return nil
	})
}

// rolled returns the workloads that a run has patched, as namespace/name, in order.
func rolled(result scenario.Result) (names []string) {
	for _, write := range result.Landed() {
		if write.Verb == "patch" {
			names = append(names, write.Namespace+"/"+write.Name)
		}
	}
	return names
}

func nameOf(object objects.Object) string { return object.GetNamespace() + "/" + object.GetName() }

func passwordIn(s *scenario.Scenario, pod *corev1.Pod) string {
	return strings.TrimSpace(s.Exec(pod, objects.App, "sh", "-c", "echo $PASSWORD"))
}
