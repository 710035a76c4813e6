import type { CaughtError } from './errors.ts';
import type { Action, Trigger } from './options.ts';
import type { Permission } from './permissions.ts';
import type { Policy } from './policy.ts';
import type { ReasonCode, Severity } from './reason-codes.ts';
import type { Blocker, Outcome, PodRecord } from './reports.ts';

// The state of a drain execution. A running execution invokes the newest functions, so a change other than a new
// optional field needs a migration.

export interface ClusterEndpoint {
  server: string;
  /** Base64 PEM. */
  certificateAuthority?: string;
}

/** The time that a drain has, in epoch milliseconds. */
export interface TimeWindow {
  startedAt: number;
  deadline: number;
}

/** The Task states between which the drain state machine branches. */
export type DrainStateName =
  | 'CheckApproval'
  | 'Cordon'
  | 'Evict'
  | 'RunNodeAction'
  | 'WaitForNodeReady'
  | 'RestoreNode'
  | 'CompleteLifecycleAction';

/**
 * How a drain leaves its node. `restore` returns it to its original state, `uncordon` makes it schedulable whoever
 * cordoned it, `keep-cordon` leaves only the cordon, and `hold` also leaves the load balancer exclusion label.
 */
export type RestoreMode = 'restore' | 'uncordon' | 'keep-cordon' | 'hold';

export interface DrainProgress {
  totalPodCount: number;
  /** Pods that have not stopped. Undefined until the pods have been listed. */
  remainingPodCount?: number;
  /** Remaining pods whose deletion has not started. */
  runningPodCount?: number;
  /** When a pod was last evicted or surged, or stopped. */
  lastProgressAt: number;
  /** By workload name, when a replica was last seen stopping or starting. Class 3 timeouts count from it. */
  workloadProgressTimes?: Record<string, number>;
  stalledAt?: number;
  /** Since when no schedulable node will remain. */
  shortTimeoutStartedAt?: number;
  /** Since when the node has been Ready=Unknown. */
  unreachableAt?: number;
  /** The drain's window after an overlapping trigger or `shortTimeout` has shortened it. */
  shortenedWindow?: TimeWindow;
  /** The number of eviction groups in which every pod has had one eviction attempt. */
  attemptedGroupCount: number;
  /** `namespace/name` of the Deployments whose surge was refused or rolled back. */
  failedSurgeKeys: string[];
  /** When those Deployments may be surged again. */
  surgeRetryAt?: number;
  /** Since when the surge patch of the Deployment `key` has failed with a server error. */
  surgeRejections?: { key: string; rejectedAt: number }[];
  /** A Service or Ingress whose load balancer has instance targets, or null if there is none. */
  loadBalancer?: string | null;
  /** One of those has `externalTrafficPolicy: Local`, so each pass reads them again. */
  hasLocalTraffic?: boolean;
  recordedEventKeys: string[];
  /** For the report only. Each pass tries them again. */
  missingPermissions?: Permission[];
  /** The most severe current wait. Control flow reads this, and never `blockers`. */
  currentWait?: { code: ReasonCode; severity: Severity };
  blockers: Blocker[];
  forcedPods: PodRecord[];
  /** The terminating pods, which are forced if the deadline passes first. */
  unconfirmedPods?: PodRecord[];
  impacts: PodRecord[];
}

/** The node as it was requested. Cordon adds its UID, which is its identity from then on. */
export interface NodeReference {
  name?: string;
  uid?: string;
  instanceId?: string;
  dnsName?: string;
  bootId?: string;
  cordonedBefore?: boolean;
  /** This drain replaced the lease of another run. */
  tookOverLease?: boolean;
  /** The destructive step of that run may still be running. */
  tookOverStep?: boolean;
  /** The rollout took the node's lease at its start. */
  reserved?: boolean;
}

export interface Drain {
  version: 2;
  id: string;
  rolloutId?: string;
  trigger: Trigger;
  action: Action;
  policy: Policy;
  /** Absent when a kubeconfig provides the endpoint. */
  cluster?: ClusterEndpoint;
  node: NodeReference;
  group?: {
    name: string;
    /** Its DesiredCapacity is 0, so it will launch no replacement. */
    scalingToZero?: boolean;
    /** Its other terminating instances. */
    terminatingInstanceIds?: string[];
    /** Its instances before `replace` terminated one. */
    previousInstanceIds?: string[];
  };
  hook?: {
    name: string;
    heartbeatTimeoutMs: number;
    /** When the lifecycle action times out unless a heartbeat is recorded. */
    expiresAt: number;
  };
  /** The end of the window of the scheduled event that the node is drained for. */
  eventEndsAt?: number;
  /** EC2 reports the instance as stopped or terminated. */
  instanceStopped?: boolean;
  /** The instances that WaitForNodeReady waits for, instead of the drained node. */
  awaitedInstanceIds?: string[];
  startedAt: number;
  window: TimeWindow;
  /** Set when `expire` moves the deadline into the past: one more Evict pass force-deletes the remaining pods. */
  needsFinalPass?: boolean;
  /** Set by `extend`, which overrides `shortTimeout`. */
  extended?: boolean;
  /** When RunNodeAction first failed. Its request may have taken effect. */
  nodeActionFailedAt?: number;
  nextState: DrainStateName;
  stateEnteredAt: number;
  /** A Wait state and CheckDeadline run before `nextState`. */
  waiting: boolean;
  waitSeconds: number;
  progress: DrainProgress;
  /** The notification of a blocked drain has been sent. */
  notified?: boolean;
  restoreMode?: RestoreMode;
  outcome?: Outcome;
  detail?: string;
  /** What RestoreNode had to leave in place. */
  restoreNotes?: string[];
  error?: CaughtError;
}

export const getNodeLabel = ({ node }: Pick<Drain, 'node'>) => node.name ?? node.instanceId ?? '';

export const isDraining = ({ nextState }: Drain) => nextState === 'Cordon' || nextState === 'Evict';
