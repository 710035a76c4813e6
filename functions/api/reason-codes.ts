/** A `moving` wait ends soon without intervention, a `stalled` wait may, and a `stuck` wait does not. */
export type Severity = 'moving' | 'stalled' | 'stuck';

/**
 * Who asks for a wait, which decides how it ends. Class 1 is declared by a PDB, a webhook or an annotation, and class 2
 * avoids an outage; both last until the deadline. Class 3 is Spillway's own precaution, and has its own timeout.
 */
export type WaitClass = 1 | 2 | 3;

interface ReasonTraits {
  severity: Severity;
  /** Absent if the wait is no choice, such as for a response or a terminating pod. */
  waitClass?: WaitClass;
}

/** Scripts and alerts match on the codes, so they never change. */
const TRAITS_BY_CODE = {
  Evicting: { severity: 'moving' },
  Stopping: { severity: 'moving' },
  EarlierWave: { severity: 'moving', waitClass: 3 },
  ReplacementStarting: { severity: 'moving', waitClass: 3 },
  SurgeQueued: { severity: 'moving', waitClass: 3 },
  WebhookStarting: { severity: 'moving', waitClass: 3 },
  BudgetUpdating: { severity: 'moving', waitClass: 1 },
  Throttled: { severity: 'moving' },
  Conflict: { severity: 'moving' },
  NamespaceTerminating: { severity: 'moving' },
  VolumeDetaching: { severity: 'moving', waitClass: 3 },
  LoadBalancerDelay: { severity: 'moving', waitClass: 3 },
  SchedulerBehind: { severity: 'moving', waitClass: 3 },
  Queued: { severity: 'moving', waitClass: 3 },
  PeersCordoning: { severity: 'moving', waitClass: 3 },
  NodeNotFound: { severity: 'moving' },
  AwaitingReady: { severity: 'moving' },
  ReplacementScheduling: { severity: 'moving', waitClass: 3 },
  AwaitingEvent: { severity: 'moving' },
  AwaitingApproval: { severity: 'stalled' },
  ReplacementPending: { severity: 'stalled', waitClass: 2 },
  ReplacementFailing: { severity: 'stalled', waitClass: 3 },
  NoCapacity: { severity: 'stalled', waitClass: 2 },
  ReplacementMissing: { severity: 'stalled', waitClass: 3 },
  SurgeLimit: { severity: 'stalled', waitClass: 3 },
  LastReplica: { severity: 'stalled', waitClass: 2 },
  BudgetOwnedByOperator: { severity: 'stalled', waitClass: 1 },
  BudgetStale: { severity: 'stalled', waitClass: 1 },
  BudgetRefused: { severity: 'stalled', waitClass: 1 },
  BudgetOverdrawn: { severity: 'stalled', waitClass: 1 },
  NodeUnreachable: { severity: 'stalled', waitClass: 1 },
  JobRunning: { severity: 'stalled', waitClass: 1 },
  DoNotDisruptPeriod: { severity: 'stalled', waitClass: 1 },
  WebhookDenied: { severity: 'stalled', waitClass: 1 },
  WebhookUnavailable: { severity: 'stalled', waitClass: 1 },
  StopOverdue: { severity: 'stalled' },
  ApiError: { severity: 'stalled' },
  ClusterUnreachable: { severity: 'stalled' },
  TaskFailed: { severity: 'stalled' },
  BudgetNeverAllows: { severity: 'stuck', waitClass: 1 },
  UnhealthyPodProtected: { severity: 'stuck', waitClass: 1 },
  MultipleBudgets: { severity: 'stuck', waitClass: 1 },
  BudgetSyncFailed: { severity: 'stuck', waitClass: 1 },
  ConsentRequired: { severity: 'stuck', waitClass: 1 },
  OptedOut: { severity: 'stuck', waitClass: 1 },
  Forbidden: { severity: 'stuck' },
  Unauthorized: { severity: 'stuck' },
  UntrustedCertificate: { severity: 'stuck' },
} satisfies Record<string, ReasonTraits>;

export type ReasonCode = keyof typeof TRAITS_BY_CODE;
export const REASON_TRAITS: Record<ReasonCode, ReasonTraits> = TRAITS_BY_CODE;

/** Why a pod or a node waits. `messages/wait-reasons.ts` formats it as a message and a remedy. */
export interface WaitReason {
  code: ReasonCode;
  /** Overrides the class of `code`: the same replacement may be awaited for a PDB, or as a precaution. */
  waitClass?: WaitClass;
  /** Overrides the severity of `code`. */
  severity?: Severity;
  /** When a class 3 wait ends, unless the workload makes progress. */
  endsAt?: number;
  /** The object that causes the wait, such as `PDB payments/api`. */
  object?: string;
  /** A count, or a message from Kubernetes or AWS. */
  details?: string;
  /** The name of another pod that this pod waits for. */
  relatedPod?: string;
  /** Replaces the general remedy of `code`. */
  remedy?: string;
  /** Why the pod cannot be surged. */
  surgeBlocker?: string;
}

export const getSeverity = ({ code, severity }: WaitReason) => severity ?? REASON_TRAITS[code].severity;
export const getWaitClass = ({ code, waitClass }: WaitReason) => waitClass ?? REASON_TRAITS[code].waitClass;

/** The impacts that can name a workload. */
export type DisruptionCode =
  'Downtime' | 'PacingExceeded' | 'Unschedulable' | 'NotRecreated' | 'Returned' | 'Preempted';

/** A consequence of an eviction. These codes never change either. */
export interface Impact {
  code:
    | 'NoOwner'
    | 'NoController'
    | 'LeftOnNode'
    | DisruptionCode
    | 'EmptyDir'
    | 'JobInterrupted'
    | 'NowhereToGo'
    | 'Unconfirmed'
    | 'VolumeAttached'
    | 'Unverified'
    | 'Finalizers';
  details?: string;
  /** The workload that this impact disrupts, such as `Deployment shop/api`. It makes the outcome `disrupted`. */
  workload?: string;
}
