// Command demo starts a throwaway cluster, breaks it in three ways, and lets
// driftmend heal it. Then an application survives a bad password.
package main

import (
	"context"
	"log"
	"os"

	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

const driftmend = "./runner/cmd/driftmend"

var options = cluster.Options{
	Level: cluster.Node, AdmissionPolicies: true, Programs: []string{driftmend}, Tools: []tools.Tool{tools.Helm4},
}

func main() {
	log.SetFlags(0)
	options.Greeting = "Starting a throwaway Kubernetes cluster. " +
		"The first time, fetching and building take a few minutes.\n"
	code, err := cluster.Run(options, func(c *cluster.Cluster) int {
		if err := tell(context.Background(), c, setting{"shop", "driftmend", c.NoNode}, os.Stdout); err != nil {
			log.Print("the demo failed: ", err)
			return 1
		}
		return 0
	})
	if err != nil {
		log.Fatal(err)
	}
	if code == 0 {
		log.Print("\nThe cluster is removed.")
	}
	os.Exit(code)
}
