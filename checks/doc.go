// Package checks is the contract between driftmend's engine and its checks.
//
// A check only reads. It compares what is declared with what is really
// running, and returns findings. A finding may carry repairs, as data; the
// engine merges them, performs them, and observes again to see whether they
// worked. A check therefore knows nothing of dry runs, retries or budgets, and
// its verdicts can be pure functions of objects and the time.
//
// A [Check] declares its [Needs], and is given an [Env] to observe: a [Cluster] that cannot write, and the
// [Scope] that it is asked about. It returns a [Finding] for each [Object]. One that is not healthy may have
// a [Repair], whose [Action] is what the engine then does.
//
// Package apps reads workloads and their pods.
package checks
