# Every reason code, for driftmend explain and for the generated page. A page is a file of the manual.

- title: Any check
  reasons:
    - code: Healthy
      meaning: It was observed, and is right
      cure: None needed
    - code: Ignored
      meaning: It or its Namespace is annotated `driftmend.io/ignore`
      cure: Remove the annotation to have it checked
    - code: NotApplicable
      meaning: There is nothing to judge, as in an APIService that the API server itself serves
      cure: None needed
    - code: NotFound
      meaning: An object that the config names does not exist, or went away during the run
      cure: "Correct the name, or set `optional: true` if it is installed later"
    - code: NoPods
      meaning: The workload has no pods, or the selector of a `sidecars` entry matches none
      cure: "None needed for a workload. Correct the selector, or set `optional: true`"
    - code: Forbidden
      meaning: RBAC refused a request
      cure: Grant the rule in the message. `driftmend rbac` prints all that a config needs
    - code: Timeout
      meaning: A request or the run took too long
      cure: Look at the API server's health, or raise `--timeout`
    - code: Unreachable
      meaning: A request failed for another cause, which the message quotes
      cure: Check the kubeconfig, the credentials and the network
    - code: SourceMissing
      meaning: A Secret, a ConfigMap or a key in one does not exist
      cure: Create it, or make the reference optional. Nothing is rolled until then
    - code: SourceInvalid
      meaning: "The source cannot be used: it has no CA that verifies its leaf, lacks a key that a probe names, or holds a value that `requires` rejects"
      cure: Correct the source, or the key in the config. Name a CA that lies elsewhere with `ca`
    - code: RolloutInProgress
      meaning: Another rollout is replacing the pods, or an Argo Rollout's update is trying the change
      cure: Wait, as `driftmend wait` does. Promote a paused update
    - code: LedgerUnavailable
      meaning: The ledger cannot be read or written, so nothing is restarted
      cure: "Follow the hint: create the state namespace, grant access to it, run the newer release, or delete a damaged Secret"
    - code: TooLarge
      meaning: The workload, or its namespace, is beyond a limit on templates, pods, revisions, windows or room in the ledger
      cure: "Follow the hint: make it smaller, delete what is not needed, or opt it out"
    - code: InternalError
      meaning: A check or the engine panicked, or a check made a record that the ledger cannot store. The run exits 3
      cure: Run it again, and report the stack that is in the log
    - code: Interrupted
      meaning: A signal stopped the run
      cure: Run it again. It goes on where this one ended

- title: Bundles
  page: trust.md#repair-a-bundle
  reasons:
    - code: EmptyBundle
      meaning: "`caBundle` is empty"
      cure: List it under `caBundles`, and run `fix`
    - code: InvalidBundle
      meaning: "`caBundle` holds no certificate, or only expired ones"
      cure: List it under `caBundles`, and run `fix`
    - code: UnknownAuthority
      meaning: "`caBundle` does not verify what a pod serves, or the certificate in the Secret"
      cure: List it under `caBundles`, and run `fix`. If it stays so, name the Secret that the pods really serve
    - code: CAExpired
      meaning: The CA that signed what the pods serve has expired, so writing it again cures nothing
      cure: Have its owner make a new CA, or add the `issue` entries in the hint
    - code: PinnedCertificate
      meaning: Under `servedBy`, the bundle holds only a certificate that someone else signed, so its renewal will break every call
      cure: Name the Secret with `secret`, and its CA with `ca`
    - code: StalePods
      meaning: Pods serve an older certificate than the Secret's
      cure: "Restart them, or set `restartStale: true`"
    - code: ServedCertificateInvalid
      meaning: "The API server rejects a pod's certificate for what it is: its dates, names, usage, signature or key"
      cure: Issue it again, as the hint says
    - code: NotTLS
      meaning: The port answers, but not with TLS
      cure: Point the Service's `targetPort` at the TLS port, or turn TLS on
    - code: HandshakeFailed
      meaning: The server speaks TLS, and the handshake fails
      cure: "Follow the hint: give it its certificate and key, or a current TLS version and cipher"
    - code: ServicePortMissing
      meaning: The Service has no such port, or its pods have no such `targetPort`
      cure: Make the client config, the Service and the pods agree
    - code: EndpointDown
      meaning: One ready endpoint does not answer, while others do
      cure: Restart that pod, and give it a readiness probe
    - code: WebhookUnreachable
      meaning: The API server cannot reach the webhook's pods
      cure: Let the control plane reach the pods' port
    - code: ClientCertificateRequired
      meaning: The webhook turns away callers that have no certificate
      cure: Let it accept them. If the API server has one, prove that with a probe
    - code: PortIntercepted
      meaning: A proxy, such as a mesh's sidecar, answers the API server in the server's place
      cure: Let that port past the proxy. The hint has the annotation for Istio, Linkerd, Kuma and Consul
    - code: PathUnknown
      meaning: The server answers 404 at the webhook's path, as after a rollback
      cure: Run the version that the webhook belongs to, or correct or remove the webhook
    - code: ForeignEndpoint
      meaning: The Service also selects a pod that the `servedBy` workload does not own
      cure: Find out whose it is, and take it out of the Service
    - code: SourceExpired
      meaning: The CA or the leaf in the Secret has expired
      cure: Have it issued again, or add `issue` to its entry
    - code: NameMismatch
      meaning: The source's certificate names none of the target's Services
      cure: Name the source that belongs to this backend
    - code: NoConsent
      meaning: Under `compat.certManager`, the Secret lacks the annotation that allows injection
      cure: Add the annotation in the hint
    - code: NotSeenLive
      meaning: Not every endpoint could be reached for a handshake
      cure: Let driftmend reach the pods' port, or grant `get` and `create` on `pods/portforward`
    - code: NoEndpoints
      meaning: The Service has no ready endpoint
      cure: Look at the backend's pods
    - code: BackendMissing
      meaning: The Service does not exist. A dead APIService keeps namespaces in Terminating
      cure: Install the backend again, or delete what points at it
    - code: ExpiresSoon
      meaning: A certificate is near its end
      cure: Have it renewed, and see that the pods load it
    - code: CouldDeadlock
      meaning: This webhook works, but once it is down it would keep the cluster from bringing it back
      cure: Run the command in the hint, and put its selector in the webhook's chart
    - code: NotJudged
      meaning: A fault in driftmend kept it from judging this object. All others were judged
      cure: Report it
    - code: CouldBlockDriftmend
      meaning: This webhook works, but would refuse driftmend's own pod if it broke
      cure: Exempt driftmend's namespace, or use resident mode

- title: Issuing
  page: trust.md#issue-the-certificate
  reasons:
    - code: RenewalDue
      meaning: The certificate has less than a third of its life left
      cure: Run `fix`
    - code: NewCAMissing
      meaning: A new certificate is staged, and a bundle lacks its CA
      cure: Run `fix`. If it stays so, stop whatever undoes the patch
    - code: CertificateStaged
      meaning: Every bundle has the new CA, and the pods have yet to be given the certificate
      cure: Run `fix`
    - code: AwaitingReload
      meaning: The Secret was renewed less than two minutes ago, and pods still serve the old certificate
      cure: Wait
    - code: OldCAUnused
      meaning: The bundle holds a CA that no endpoint needs
      cure: Run `fix`
    - code: OldCAKept
      meaning: The bundle keeps an old CA for an endpoint that is not ready
      cure: Make that pod ready, or delete it
    - code: SecretNotOurs
      meaning: driftmend did not make the Secret, or something else owns it
      cure: "Set `adopt: true`. If it has an owner, remove `issue` or name another Secret"
    - code: SecretImmutable
      meaning: The Secret cannot be changed
      cure: Delete it, run `fix`, and replace its pods
    - code: IssuingBlocked
      meaning: A holder that depends on the Secret is not listed; a target is absent, ignored or called by URL; or there is no Service to name
      cure: Add the entry in the hint, correct the target, mark it `optional`, or set `issue.services`

- title: APIs and webhooks
  page: trust.md#hold-a-deploy-until-it-works
  reasons:
    - code: APIUntrusted
      meaning: The API server does not trust the backend
      cure: List the APIService under `caBundles`, and run `fix`. Just after a repair, wait
    - code: APIUnavailable
      meaning: The API server cannot reach the backend
      cure: Look at the pods and the Service's ports, then at firewalls between the control plane and the pods
    - code: APIWrongAnswer
      meaning: The answer is not this group's resource list
      cure: Check the Service's selector and port, and that the backend trusts the front-proxy certificate
    - code: VersionMismatch
      meaning: The APIService and the workload differ in `versionAnnotation`
      cure: Finish the upgrade
    - code: NoWebhooks
      meaning: The target has no webhook
      cure: "Some add-ons fill their configuration once they have started: look at its pods"
    - code: WebhookCallFailed
      meaning: The API server could not call a webhook for the probe
      cure: Follow the hint, which goes by the API server's own words
    - code: ProbeAnswerUnexpected
      meaning: The probe was not allowed, denied or mutated as `expect` says
      cure: If the webhook fails open, see whether it can be called. Else correct its policy, or the probe
    - code: ProbeInvalid
      meaning: No webhook matches the probe, or something else refused it
      cure: Correct its resource, namespace, labels or fields

- title: Sidecars
  page: sidecars.md
  reasons:
    - code: ConfigMismatch
      meaning: A probe does not show the source's current content
      cure: Give the entry a `repair`, and run `fix`
    - code: SidecarMissing
      meaning: The pod lacks the container, as when its injector was down
      cure: Mend the injector. An `evict` or `restart` step then replaces the pod
    - code: ImageMismatch
      meaning: An `image` probe fails, as for a pod that was injected before the proxy's upgrade
      cure: See that the injector or the template names the new image, then replace the pod. An `evict` or `restart` step does that
    - code: ProbeReadsSource
      meaning: The probes only read the mounted source, so they also pass while the process runs on old config
      cure: Add a probe that asks the process
    - code: SidecarCrashLooping
      meaning: The sidecar keeps crashing, so nothing is tried
      cure: Read its log with `kubectl logs --previous`
    - code: SidecarStarting
      meaning: It is not running or listening yet. After ten minutes, an error such as `ImagePullBackOff` is drift
      cure: Wait. If it lasts, describe the pod
    - code: VolumeNotRefreshed
      meaning: The kubelet has not yet updated the mounted source
      cure: Wait up to two minutes
    - code: ProbeFailed
      meaning: A probe could not run, hung, or printed too much
      cure: Use a probe that suits the image. A `file` probe needs `cat`
    - code: LogRotated
      meaning: The log no longer reaches back far enough to tell
      cure: Add a `touch`, `http` or `exec` step that makes it log again, or use another probe
    - code: NoConfig
      meaning: The optional source does not exist, so there is nothing to load
      cure: None needed

- title: Sources
  page: restarts.md
  reasons:
    - code: SourceChanged
      meaning: A value that the workload uses changed after a pod started
      cure: Run `fix`
    - code: OlderThanSource
      meaning: With no config, `check` counts the untracked workloads whose pods started before the last write to a source. It is `skipped`, since that write may have changed nothing
      cure: Restart those that do not reload, and opt them in
    - code: SuspectedStale
      meaning: The pods are older than the source's last write, and the ledger is newer than they are or was restored. That write may have changed nothing
      cure: Leave it until the next deploy, or run `fix --roll-suspects`
    - code: NoBaseline
      meaning: The pods are older than the source's last write, and there is no record of its content. `check` cannot make one
      cure: Run `fix` once. It restarts nothing for this
    - code: RolloutStuck
      meaning: The rollout that would replace the stale pods has stood still for `restarts.deadline`
      cure: Find out why its new pods are not ready
    - code: Partitioned
      meaning: Pods below a StatefulSet's partition keep the old values
      cure: Lower the partition, or delete those pods
    - code: ImmutableSource
      meaning: An immutable source was made again, and a kubelet may hand new pods the old values
      cure: Give it a new name
    - code: InvalidAnnotation
      meaning: An annotation cannot be read or is too long, `driftmend.io/after` makes a cycle, or `driftmend.io/windows` never meets the other windows
      cure: Correct it, on the workload or its Namespace. Nothing is rolled until then
    - code: UnknownAnnotation
      meaning: An annotation under `driftmend.io/` has a name that driftmend does not know
      cure: Use the name in the hint
    - code: NotCarriedOver
      meaning: Reloader or Wave would do something for this workload or Job that driftmend does not
      cure: Follow the hint
    - code: NotReloaded
      meaning: A source that a `sidecars` entry reloads has changed, but only in keys that no probe compares
      cure: Add a probe of the key, replace the pods, or list the source in `driftmend.io/extra-sources`
    - code: InjectedSourceChanged
      meaning: A source that the pods use, and their template does not name, changed after a pod started
      cure: List it in `driftmend.io/extra-sources` or `driftmend.io/ignore-sources`
    - code: InvalidTemplate
      meaning: An Argo Rollout's template, or the object that its `workloadRef` names, cannot be used
      cure: Correct the Rollout, or create the Deployment
    - code: TooManyWorkloads
      meaning: The namespace's tracked workloads are beyond a limit, so some are left out
      cure: Move some to another namespace, or opt them out
    - code: TooManySources
      meaning: The workload uses more than 256 Secrets and ConfigMaps
      cure: Leave some out with `driftmend.io/ignore-sources`, or merge them
    - code: AwaitingSync
      meaning: A SecretProviderClass was rotated, and the CSI driver may be about to change a synced Secret that the pods read too
      cure: Wait a few seconds, so that one restart serves both
    - code: NothingSelected
      meaning: "`revisions.podSelector` matches no pod"
      cure: Compare it with the pods' labels

- title: The installation
  page: operate.md
  reasons:
    - code: LimitsUnread
      meaning: The run could not read the limits of an installation that shares its ledger, and keeps only to its own
      cure: Grant the rule in the hint, or give the run the same `restarts`
    - code: NoInstallation
      meaning: The namespace has no installation, has several, or has one whose settings cannot be read
      cure: "Follow the hint: name the right one, or give `--config` and `--state-namespace`"

- title: Repairs
  reasons:
    - code: Verifying
      meaning: A repair was made, and has not taken effect yet. Restarts wait for that of a `caBundle`
      cure: Run again, or leave out `--no-wait`
    - code: NotVerified
      meaning: The run ended between a repair or a rollout and the look at its result
      cure: Run again, or raise `--timeout`
    - code: ConfigRefused
      meaning: A reload answered 5xx or exited nonzero, so no pod is replaced
      cure: "Correct the config. If a new pod would take it, set `afterRefusal: true` in the step"
    - code: RepairFailed
      meaning: Every step was tried, and the fault is still there
      cure: The message says how each step ended
    - code: RepairRejected
      meaning: The API server refused the write
      cure: Grant the rule in the hint, or allow the change in the admission policy that the message names. An eviction needs a pod that at most one PodDisruptionBudget selects
    - code: Reverted
      meaning: Another writer undid the repair, and driftmend does not insist. `--watch` tries a patch again after growing pauses
      cure: Have that deployer keep driftmend's change. For a label, then run `driftmend resume`

- title: Restarts
  page: restarts.md#canaries-and-halts
  reasons:
    - code: RollingOut
      meaning: driftmend's rollout or eviction is under way
      cure: Wait. A later run follows it
    - code: RolledOut
      meaning: driftmend's rollout or eviction has ended well
      cure: None needed
    - code: Settling
      meaning: The source changed less than `restarts.settle` ago
      cure: Wait
    - code: AwaitingCanary
      meaning: Another workload takes the change first, its wave has not come, or another of its operator has lost a pod
      cure: Wait, or see the finding about the workload that it names
    - code: AwaitingPredecessor
      meaning: A workload in its `driftmend.io/after` has yet to take the change
      cure: Wait, or see that workload's finding
    - code: OutsideWindow
      meaning: No window in `restarts.windows` or in `driftmend.io/windows` is open
      cure: Wait for the time in the message, or run `fix --now`
    - code: ConcurrencyLimit
      meaning: "`restarts.maxConcurrent` workloads are rolling"
      cure: Wait, or raise it. If they stand still, `driftmend status` says why
    - code: RunLimit
      meaning: This run has reached `restarts.maxPerRun`
      cure: Wait for the next, or raise it
    - code: HourlyLimit
      meaning: The workload has reached `restarts.maxPerWorkloadPerHour`
      cure: Wait for the time in the message, or run `fix --now`
    - code: Flapping
      meaning: The source alternates between two writers or two values, or never settles
      cure: Find the two writers in its `managedFields`, and stop one
    - code: RestartsDisabled
      meaning: The run has `--no-restarts`
      cure: Run `fix` without it
    - code: LeaseHeld
      meaning: Another run is restarting pods
      cure: Wait. The Lease of a run that was killed expires by itself
    - code: DisruptionBudget
      meaning: A PodDisruptionBudget refuses the eviction
      cure: Bring up more ready pods. A later run tries again
    - code: Paused
      meaning: The Deployment is paused, or it or its Namespace is annotated `driftmend.io/paused`
      cure: "`kubectl rollout resume` it, or remove the annotation. driftmend never does"
    - code: NotTracked
      meaning: No check follows the workload that `--workload` names, or nothing uses the `--source`
      cure: "`driftmend explain` says why"
    - code: OnDelete
      meaning: Its update strategy rolls nothing
      cure: "Delete its pods when it suits you, or annotate it `driftmend.io/restart-by: evict`"
    - code: RolloutBlocked
      meaning: No new pod is made or can start, a node is down, or an evicted pod has got no successor. Nothing is halted
      cure: Mend what the message names, and it goes on by itself
    - code: RolloutFailed
      meaning: A new pod crashes, or stays unready until the deadline. The source is now halted, unless the pods were down before too
      cure: Correct the source, and this workload goes first. If the cause lay elsewhere, run `driftmend resume`, or give the workload a new value of the annotation `driftmend.io/resume`
    - code: RestartIneffective
      meaning: The new pods have the same fault, so no more are replaced
      cure: Mend the cause, such as the injector, and run `driftmend resume`
    - code: UpdateAborted
      meaning: The update of an Argo Rollout had the change, and was aborted. Its stable pods stay
      cure: Correct the source or put it back. Otherwise retry the update, or roll it back
    - code: SourceSuspect
      meaning: A pod that was made after the change is crashing on the value, and this workload could be hurt by trying it
      cure: "Correct the source, or mend that pod. `driftmend.io/canary: \"true\"` lets this workload try it"
    - code: Halted
      meaning: "Others' failures hold it back: with this source, in this namespace, or across the cluster"
      cure: Correct the source. `driftmend status` names the workload that failed

- title: Falling back
  page: restarts.md#fall-back-to-the-last-good-value
  reasons:
    - code: CopyDue
      meaning: The source's content is not in its copy yet
      cure: Run `fix`. If a user has no pod to try the content, scale that up for the probation
    - code: FallingBack
      meaning: The source is halted, so new pods of its users get the last good copy
      cure: Correct the source
    - code: FallbackOver
      meaning: A redirect has outlived its halt, or a copy its opt-in
      cure: Run `fix`
    - code: NotProtected
      meaning: The source asks for a fallback, and has no copy that could help. The message says why
      cure: Follow the hint, or wait for the end of the probation
    - code: NoAdmissionPolicy
      meaning: "`restarts.fallback` is on, and the cluster lacks the chart's MutatingAdmissionPolicy"
      cure: Upgrade the chart on a cluster that has that API. `helm template` needs `--api-versions admissionregistration.k8s.io/v1/MutatingAdmissionPolicy`
