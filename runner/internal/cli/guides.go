package cli

import "github.com/driftmend/driftmend/runner/internal/usage"

func example(purpose, line string) usage.Example { return usage.Example{Purpose: purpose, Line: line} }

// guides holds what help and the manual say of the program and of each command.
var guides = map[string]usage.Command{
	"driftmend": {
		About: "driftmend finds Kubernetes state that has silently gone wrong, repairs it, and proves the repair.",
		Examples: []usage.Example{
			example("Audit every caBundle in the cluster. This needs no config, and writes nothing", "driftmend check"),
			example("Write a first config, then uncomment what may be repaired", "driftmend init > driftmend.yaml"),
			example("See what would change", "driftmend fix --config driftmend.yaml --dry-run"),
		},
	},
	"check": {
		About: "Observes the cluster once and reports, problems first. It writes nothing. With no config, it audits " +
			"every caBundle, and judges the workloads that have opted in.",
		Examples: []usage.Example{
			example("Audit the cluster of the current context", "driftmend check"),
			example("Run one check in one namespace", "driftmend check --config driftmend.yaml --only revision -n shop"),
			example("Fail a pipeline on warnings too, such as a certificate about to expire",
				"driftmend check --fail-on warning -o junit > driftmend.xml"),
			example("Check every cluster of the kubeconfig, each with the config that is installed there",
				"driftmend check --all-contexts --installed driftmend"),
		},
	},
	"fix": {
		About: "Observes, repairs what the config lists and what has opted in, and observes again. Only what was then " +
			"seen healthy is fixed. A run that repairs everything exits 0.",
		Examples: []usage.Example{
			example("Show each change, and have the API server validate it", "driftmend fix --config driftmend.yaml --dry-run"),
			example("Repair, and restart no pod", "driftmend fix --config driftmend.yaml --no-restarts"),
			example("Repair two clusters from a laptop, within the limits of their installations",
				"driftmend fix --context east --context west --installed driftmend"),
			example("Restart the users of a leaked Secret at once",
				"driftmend fix --installed driftmend --source secret/db -n shop --now"),
			example("Heal kapp-controller, with no config file", "driftmend fix --preset kapp-controller"),
			example("Stay, and run again ten seconds after each run",
				"driftmend fix --config driftmend.yaml --schedule '@every 10s'"),
			example("Stay, and react to each change at once", "driftmend fix --config driftmend.yaml --watch"),
		},
	},
	"wait": {
		About: "Holds a deploy back. It writes nothing, and exits 0 once everything configured is healthy three times in " +
			"a row. It exits 1, with the last cause, at the timeout or as soon as a halt makes waiting pointless.",
		Examples: []usage.Example{
			example("Hold a deploy until kapp-controller's API answers from its new pods",
				"driftmend wait --preset kapp-controller --timeout 5m"),
			example("Wait for the aggregated APIs alone", "driftmend wait --config driftmend.yaml --only api-ready"),
		},
	},
	"init": {
		About: "Reads the cluster, and prints a config with its bundles and their likely Secrets, its aggregated APIs, " +
			"the presets that apply, and the workloads that other tools reload. What would grant trust is commented " +
			"out. With --preset, it needs no cluster, and prints that preset in full.",
		Examples: []usage.Example{
			example("Write a first config", "driftmend init > driftmend.yaml"),
			example("Look at two namespaces only", "driftmend init -n shop -n ingress"),
			example("Print a preset, to edit it", "driftmend init --preset kapp-controller:carvel"),
		},
	},
	"validate": {
		About: "Checks a config without a cluster. It lists every error, each with its line, and then exits 2.",
		Examples: []usage.Example{
			example("Check a file", "driftmend validate --config driftmend.yaml"),
			example("Check what another program prints",
				"driftmend init --preset kapp-controller | driftmend validate --config -"),
		},
	},
	"rbac": {
		About: "Prints the least roles and bindings that a config needs, without a cluster.",
		Examples: []usage.Example{
			example("Grant a ServiceAccount what fix needs",
				"driftmend rbac --config driftmend.yaml --service-account ops/driftmend > rbac.yaml"),
			example("Print what check and wait need", "driftmend rbac --config driftmend.yaml --read-only"),
			example("Print what fix --watch needs", "driftmend rbac --config driftmend.yaml --watch"),
		},
	},
	"explain": {
		About: "Says whether and why one workload is tracked, which sources and keys count, which pods are stale, what " +
			"its restart waits for, and how its recent restarts ended. It writes nothing, and finds the installation by " +
			"itself. With rights in that namespace alone it goes by the published settings and the workload's Events. " +
			"It exits 0 whatever it finds, 1 if the workload does not exist, and 3 if that cannot be read.",
		Examples: []usage.Example{
			example("See why a Deployment has not been restarted", "driftmend explain -n shop deployment/web"),
			example("Look up a reason", "driftmend explain Halted"),
			example("Explain under a config that is not installed, for a script",
				"driftmend explain --workload shop/deployment/web --config driftmend.yaml -o json"),
		},
	},
	"status": {
		About: "Reads the ledger of the installation, and shows the halts and the recent rollouts and evictions: all, or " +
			"those of one workload or source. Repairs that restart nothing are not in the ledger: they leave Events.",
		Examples: []usage.Example{
			example("See why nothing rolls", "driftmend status"),
			example("See the restarts for one Secret", "driftmend status -n shop secret/db"),
			example("Find the clusters in which restarts are halted", "driftmend status --all-contexts"),
		},
	},
	"resume": {
		About: "Lifts halts, so that the next fix rolls the workloads that were held back. It also lets a workload whose " +
			"label was reverted be rolled once more. Unless it is narrowed, it resets the breaker too. " +
			"Correcting the Secret or ConfigMap lifts its halt without this.",
		Examples: []usage.Example{
			example("Lift the halt of one Secret", "driftmend resume -n shop secret/db"),
			example("Lift the halt that one workload has caused", "driftmend resume -n shop deployment/web"),
			example("Lift every halt", "driftmend resume"),
		},
	},
	"schema": {
		About:    "Prints the config's JSON Schema, with which an editor completes and checks a config.",
		Examples: []usage.Example{example("Save it beside the config", "driftmend schema > driftmend.schema.json")},
	},
	"completion": {
		About: "Prints a script that completes commands, flags and their values.",
		Words: usage.Shells(),
		Examples: []usage.Example{
			example("In ~/.bashrc", "source <(driftmend completion bash)"),
			example("In ~/.zshrc, after compinit", "source <(driftmend completion zsh)"),
			example("In ~/.config/fish/config.fish", "driftmend completion fish | source"),
		},
	},
	"version": {
		About:    "Prints the version, with the Go release and the platform that it was built for.",
		Examples: []usage.Example{example("For a bug report", "driftmend version")},
	},
}
