import { getWaitClass, type ReasonCode, type WaitReason } from '../api/reason-codes.ts';
import { formatCount, formatTime, sanitizeLine } from './text.ts';

interface ReasonText {
  /** For the manual. */
  description: string;
  formatMessage: (reason: WaitReason) => string;
  formatCause?: (reason: WaitReason) => string;
  remedy: string;
}

const NO_REMEDY = 'no action is needed';
const formatWaiting = ({ object }: WaitReason) => `waiting for ${object}`;
const formatBlocked = ({ object }: WaitReason) => `blocked by ${object}`;

export const REASON_TEXTS: Record<ReasonCode, ReasonText> = {
  Evicting: {
    description: 'The eviction or surge request for the pod is about to be sent, or is in flight.',
    formatMessage: () => 'eviction is in progress',
    remedy: NO_REMEDY,
  },
  Stopping: {
    description: 'The pod was evicted and is terminating, within its grace period.',
    formatMessage: () => 'terminating',
    remedy: NO_REMEDY,
  },
  EarlierWave: {
    description: 'The pod is in a later eviction group, because other pods may need it or it may return to the node.',
    formatMessage: ({ details }) => `waiting for an earlier eviction group, because ${details}`,
    remedy: NO_REMEDY,
  },
  ReplacementStarting: {
    description: 'Another replica must become available first, and is starting.',
    formatMessage: formatWaiting,
    formatCause: ({ relatedPod }) =>
      relatedPod ? `replacement ${relatedPod} is starting` : 'the replacement is being created',
    remedy: NO_REMEDY,
  },
  SurgeQueued: {
    description:
      'A ResourceQuota has room for only some of the surges in the namespace, so they run one after another.',
    formatMessage: formatWaiting,
    formatCause: ({ details }) => `its surge waits for room in ResourceQuota ${details}`,
    remedy: NO_REMEDY,
  },
  WebhookStarting: {
    description: "The backend of a mutating webhook was evicted, and must be Ready to review the pod's replacement.",
    formatMessage: formatWaiting,
    remedy: NO_REMEDY,
  },
  BudgetUpdating: {
    description: "The disruption controller has not yet updated the PodDisruptionBudget's status.",
    formatMessage: formatWaiting,
    formatCause: () => 'the PDB status is being updated',
    remedy: NO_REMEDY,
  },
  Throttled: {
    description: 'The API server returned 429 Too Many Requests. Spillway waits for the `Retry-After` period.',
    formatMessage: () => 'throttled by the API server',
    remedy: 'if it persists, lower batchSize or give Spillway a FlowSchema with a higher priority',
  },
  Conflict: {
    description: 'The eviction conflicted with a concurrent update of the pod or its PDB (409 or 504), and is retried.',
    formatMessage: () => 'retrying after a conflict with a concurrent update',
    remedy: NO_REMEDY,
  },
  NamespaceTerminating: {
    description: "The pod's namespace is terminating. Kubernetes refuses evictions there, and deletes the pod itself.",
    formatMessage: ({ object }) => `waiting for the deletion of ${object}`,
    remedy: "if it persists, read the namespace's conditions",
  },
  VolumeDetaching: {
    description: 'A volume of an evicted pod is still attached to the node, so the replacement cannot mount it.',
    formatMessage: ({ object }) => `waiting for ${object} to detach`,
    remedy: "if it persists, read the CSI controller's log",
  },
  LoadBalancerDelay: {
    description: 'Load balancers with instance targets get `loadBalancerDelay` to stop sending traffic to the node.',
    formatMessage: ({ object }) => `waiting for the load balancer of ${object} to deregister the node`,
    remedy: 'lower loadBalancerDelay if your load balancers deregister targets sooner',
  },
  SchedulerBehind: {
    description: 'A pod was being scheduled when the node was cordoned, and may still be bound to it.',
    formatMessage: ({ relatedPod }) => `waiting for the scheduler to bind ${relatedPod}`,
    remedy: NO_REMEDY,
  },
  Queued: {
    description: '`maxConcurrentDrains` other nodes are ahead in the queue. The node is already cordoned.',
    formatMessage: ({ details }) => `queued behind ${formatCount(Number(details), 'other node')}`,
    remedy: 'raise maxConcurrentDrains',
  },
  PeersCordoning: {
    description:
      'Other instances of the group are terminating too. Their nodes get 15 s, plus 0.5 s each, to be cordoned, so that no pod is evicted twice.',
    formatMessage: ({ details }) =>
      `waiting for ${formatCount(Number(details), 'other terminating node')} to be cordoned`,
    remedy: NO_REMEDY,
  },
  NodeNotFound: {
    description: "No node has the instance's provider ID. Spillway checks once more before it releases the instance.",
    formatMessage: ({ object }) => `no node was found for ${object}; checking again`,
    remedy: 'if the instance joined the cluster, check that its node has a spec.providerID',
  },
  AwaitingReady: {
    description: 'A new, rebooted or maintained node is not Ready yet.',
    formatMessage: ({ object, details }) => `waiting for ${object} ${details}`,
    remedy: "if it persists, read the instance's console output and the kubelet's log",
  },
  ReplacementScheduling: {
    description: 'The node is empty, and the scheduler gets up to 2 s to place the replacement of an evicted pod.',
    formatMessage: ({ relatedPod }) => `waiting for the replacement of ${relatedPod} to be scheduled`,
    remedy: NO_REMEDY,
  },
  AwaitingEvent: {
    description: 'The node is drained for an EC2 scheduled event, and stays cordoned until EC2 reports it complete.',
    formatMessage: ({ details }) => `waiting for EC2 to complete the scheduled ${details}`,
    remedy: NO_REMEDY,
  },
  AwaitingApproval: {
    description: '`maintain` waits for approval, before the drain or after the maintenance.',
    formatMessage: ({ details }) => `waiting for approval to ${details}`,
    remedy: 'answer the prompt, or with a stack run `spillway approve`',
  },
  ReplacementPending: {
    description: 'The replica that must become available first is unschedulable.',
    formatMessage: formatBlocked,
    formatCause: ({ relatedPod, details }) => `replacement ${relatedPod} is Pending: ${details}`,
    remedy: 'add a node on which the replacement can be scheduled',
  },
  ReplacementFailing: {
    description: 'The replica that must become available first crashes, cannot pull its image or is not Ready.',
    formatMessage: formatBlocked,
    formatCause: ({ relatedPod, details }) => `${relatedPod} is not Ready: ${details}`,
    remedy: "read that pod's events and logs, and repair or roll back the workload",
  },
  NoCapacity: {
    description:
      "The pod is its workload's last Ready replica and cannot be surged, and its replacement would fit on no node.",
    formatMessage: formatBlocked,
    formatCause: ({ details }) =>
      `its replacement would be Pending (${details}), and no autoscaler reacts before a pod is Pending`,
    remedy: 'add a node on which the replacement can be scheduled',
  },
  ReplacementMissing: {
    description: 'Too few replicas exist, and the controller is not creating one.',
    formatMessage: formatBlocked,
    formatCause: ({ details }) => details ?? 'no replacement is being created',
    remedy: "read the controller's events: a ResourceQuota or an admission policy may reject new pods",
  },
  SurgeLimit: {
    description: 'The Deployment has as many pods as `maxSurge` allows, because of a rolling update or another drain.',
    formatMessage: formatBlocked,
    formatCause: () => "the Deployment's maxSurge allows no additional pod",
    remedy: "let the Deployment's rolling update finish, or roll it back",
  },
  LastReplica: {
    description: 'The pod cannot be surged, so it runs until a replica on another draining node has been replaced.',
    formatMessage: formatBlocked,
    formatCause: ({ relatedPod }) => `${relatedPod} is evicted first`,
    remedy: 'run `spillway status` to see why that pod waits',
  },
  BudgetOwnedByOperator: {
    description:
      'An operator manages the PodDisruptionBudget, and changes or deletes it when the pod can go. `plan` assumes that it will.',
    formatMessage: formatBlocked,
    formatCause: ({ details }) => `the operator of ${details} manages the PDB, and has not released the pod yet`,
    remedy: "if it persists, read that object's status and its operator's log",
  },
  BudgetStale: {
    description: "The PodDisruptionBudget's status does not reflect its spec or its pods.",
    formatMessage: formatBlocked,
    formatCause: () => 'the PDB status is out of date',
    remedy: 'check that kube-controller-manager is running',
  },
  BudgetRefused: {
    description:
      'The Eviction API refused because of a PodDisruptionBudget that Spillway cannot read. It retries every 5 s.',
    formatMessage: formatBlocked,
    formatCause: ({ details }) => `the API server returned: ${details}`,
    remedy:
      'check the PDB with `kubectl describe pdb`, or let Spillway list poddisruptionbudgets so that it can explain the wait',
  },
  BudgetOverdrawn: {
    description:
      "The PodDisruptionBudget's `disruptionsAllowed` is negative, or it has too many `disruptedPods` (403).",
    formatMessage: formatBlocked,
    formatCause: ({ details }) => `the API server returned: ${details}`,
    remedy: 'check that kube-controller-manager is running; disruptedPods entries expire after two minutes',
  },
  NodeUnreachable: {
    description: 'The pod is not Ready because its node is `Ready=Unknown`, and its PodDisruptionBudget protects it.',
    formatMessage: formatBlocked,
    formatCause: () => "the pod's node is unreachable, and may recover with the pod running",
    remedy: 'repair the node, or stop its instance if it cannot be repaired',
  },
  JobRunning: {
    description: "A Job's pod has a do-not-evict annotation, and may run to completion.",
    formatMessage: ({ object, details }) =>
      `waiting for ${object} to complete, because of the annotation or label ${details}`,
    remedy: 'let the Job complete, extend the drain, or remove the annotation',
  },
  DoNotDisruptPeriod: {
    description: 'The pod has `karpenter.sh/do-not-disrupt` with a duration, and started less than that long ago.',
    formatMessage: ({ details }) => `protected by the annotation or label ${details}`,
    remedy: 'let that time pass, extend the drain, or remove the annotation',
  },
  WebhookDenied: {
    description:
      'An admission webhook or policy denied the eviction. Some operators do this while they migrate the pod themselves.',
    formatMessage: ({ object }) => `eviction denied by ${object}`,
    formatCause: ({ details }) => `it returned: ${details}`,
    remedy: "if the pod's operator does not migrate it, read that operator's log",
  },
  WebhookUnavailable: {
    description: 'An admission webhook that must review the eviction does not respond.',
    formatMessage: ({ object }) => `eviction fails because ${object} does not respond`,
    formatCause: ({ details }) => `the API server returned: ${details}`,
    remedy: "repair the webhook's Service, or delete its configuration if it is obsolete",
  },
  StopOverdue: {
    description: "The pod's grace period has ended, and the kubelet has not confirmed that it stopped.",
    formatMessage: () => 'still terminating after its grace period',
    remedy: "read the kubelet's log: the usual causes are a volume that does not unmount and a hung container runtime",
  },
  ApiError: {
    description: 'The API server returned an error that has no more specific reason code.',
    formatMessage: ({ details }) => `the API server returned an error: ${details}`,
    remedy: "check the control plane's health",
  },
  ClusterUnreachable: {
    description: 'The API server is unreachable. The lifecycle action is not completed early.',
    formatMessage: ({ object, details }) => `cannot reach ${object}: ${details}`,
    remedy: 'check the address, the route tables and the security groups',
  },
  TaskFailed: {
    description: 'A Lambda function crashed, timed out or was throttled, or an AWS call failed. The task is retried.',
    formatMessage: ({ details }) => `a task failed: ${details}`,
    remedy: "if it persists, run `spillway doctor` and read the functions' logs",
  },
  BudgetNeverAllows: {
    description: 'The PodDisruptionBudget requires every replica, so `disruptionsAllowed` is always 0.',
    formatMessage: formatBlocked,
    formatCause: () => 'the PDB allows no disruption even when every pod is healthy',
    remedy: 'change the PDB to `maxUnavailable: 1`, or add replicas if it has a `minAvailable` below 100%',
  },
  UnhealthyPodProtected: {
    description:
      'The pod is not Ready, and its PodDisruptionBudget protects unhealthy pods while `currentHealthy` is below `desiredHealthy`.',
    formatMessage: formatBlocked,
    formatCause: ({ details }) => `the pod is not Ready (${details}), and the PDB protects unhealthy pods`,
    remedy: 'set unhealthyPodEvictionPolicy: AlwaysAllow on the PDB, or repair the pod',
  },
  MultipleBudgets: {
    description: 'More than one PodDisruptionBudget selects the pod, which the Eviction API does not support (500).',
    formatMessage: ({ object }) => `selected by ${object}, and the Eviction API refuses a pod with more than one PDB`,
    remedy: 'delete all but one of the PDBs, or narrow their selectors',
  },
  BudgetSyncFailed: {
    description:
      "The disruption controller cannot compute the PodDisruptionBudget's status, usually because the controller of a selected pod has no scale subresource. It is `stalled` if that pod belongs to another workload.",
    formatMessage: formatBlocked,
    formatCause: ({ details }) => `the PDB status cannot be computed: ${details}`,
    remedy: 'give the PDB an integer minAvailable, which works with any controller',
  },
  ConsentRequired: {
    description: 'The pod arrived after the drain had started, and has emptyDir data or no owner. It is never forced.',
    formatMessage: () => 'arrived during the drain, and an eviction would delete its data or the pod itself',
    remedy: 'delete the pod yourself, or run the command again with --delete-emptydir-data or --force',
  },
  OptedOut: {
    description: 'The pod has a do-not-evict annotation or label.',
    formatMessage: ({ details }) => `blocked by the annotation or label ${details}`,
    remedy: "remove the annotation or delete the pod; honorOptOuts: false ignores other tools' annotations",
  },
  Forbidden: {
    description: 'RBAC does not grant a permission that Spillway needs (403).',
    formatMessage: ({ details }) => `missing the permission to ${details}`,
    remedy: 'apply the role with `spillway rbac | kubectl apply -f -`, and bind this identity to it',
  },
  Unauthorized: {
    description: "The API server rejects Spillway's credentials (401), or no credentials could be loaded.",
    formatMessage: ({ object, details }) => `cannot authenticate to ${object}: ${details}`,
    remedy: "renew the kubeconfig's credentials, or check the role's access entry or aws-auth mapping",
  },
  UntrustedCertificate: {
    description: "The API server's certificate is not signed by the configured certificate authority.",
    formatMessage: ({ object, details }) => `cannot verify the certificate of ${object}: ${details}`,
    remedy: "put the cluster's current certificate authority in the kubeconfig",
  },
};

export function formatWaitReason(reason: WaitReason): { message: string; cause?: string; remedy: string } {
  const { formatMessage, formatCause, remedy: generalRemedy } = REASON_TEXTS[reason.code];
  const remedy = sanitizeLine(reason.remedy ?? generalRemedy);
  const causes = [formatCause?.(reason), reason.surgeBlocker && `cannot surge because ${reason.surgeBlocker}`];
  return {
    message: sanitizeLine(formatMessage(reason)),
    cause: sanitizeLine(causes.filter(Boolean).join('; '), 600) || undefined,
    remedy: getWaitClass(reason) === 2 ? `${remedy}, or accept the outage with --allow-downtime` : remedy,
  };
}

/** The message and its cause as one clause. */
export function formatWaitClause(reason: WaitReason): string {
  const { message, cause } = formatWaitReason(reason);
  return cause ? `${message}: ${cause}` : message;
}

/** Values of `WaitReason.details` and `WaitReason.object`. */
export const WAIT_DETAILS = {
  mayReturn: 'it tolerates the cordon and may return to the node',
  systemCritical: 'it is system-critical',
  systemCriticalMayReturn: 'it is system-critical and may return to the node',
  webhookBackend: 'it is the last backend of a mutating webhook',
  daemonSetPod: 'it is a DaemonSet pod',
  restarting: 'a container keeps restarting',
  noResponse: 'the request timed out',
  unauthorized: 'the API server returned 401 Unauthorized',
  unlistedServices: 'any Service (Services could not be listed)',
  toLaunch: 'to launch a replacement',
  toJoin: 'to join the cluster',
  toReboot: 'to report a new boot ID',
  toBeReady: 'to be Ready',
  'approve-drain': 'drain the node',
  'approve-return': 'return the node to service',
};

export const describeSlowStartup = (seconds: number, isInitializing?: boolean) =>
  `${isInitializing ? 'its containers have not started' : 'its readiness probe has not passed'} in ${seconds}s or more`;

export const describeAvailability = (workload = '') => `the minimum availability of ${workload}`;

export const describeUnreadPdb = (namespace: string, name?: string) =>
  name ? `PDB ${namespace}/${name}` : `the PDBs in ${namespace}`;

export const describePacing = (workload: string) => `the pacing of ${workload}, which loses one pod at a time`;

export const describeWebhookBackend = (webhook: string) => `a Ready backend of the mutating webhook ${webhook}`;

export const describeSurgedPodPdb = (podName: string) => `the PDB of the surged pod ${podName}`;

export const describePdb = (
  key: string,
  status: { disruptionsAllowed: number; currentHealthy: number; desiredHealthy: number },
) =>
  `PDB ${key} (disruptionsAllowed ${status.disruptionsAllowed}, currentHealthy ${status.currentHealthy}, desiredHealthy ${status.desiredHealthy})`;

export const describeService = ({ namespace, name }: { namespace?: string; name?: string }) =>
  `Service ${namespace}/${name}`;

/** `endsAt` is Infinity until the pod has started. */
export const describeAnnotationPeriod = (annotation: string, endsAt: number, now: number) =>
  `${annotation}, ${endsAt === Infinity ? 'which counts from when the pod starts' : `until ${formatTime(endsAt, now)}`}`;
