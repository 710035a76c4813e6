import { uniqBy } from 'es-toolkit';
import { createCodec, type KeyMap } from './key-map.ts';
import type { Action, Trigger } from './options.ts';
import type { ReducedRole } from './permissions.ts';
import type { ReasonCode, Severity, WaitClass } from './reason-codes.ts';

// The codecs convert to the documented JSON of execution outputs, events, logs and `--json`.

export type Outcome =
  'clean' | 'disrupted' | 'forced' | 'failed' | 'aborted' | 'never-joined' | 'instance-gone' | 'released';

export const isFailure = (outcome: Outcome) => outcome === 'failed' || outcome === 'aborted';

/** A wait reason, formatted for display. */
export interface Blocker {
  reason: ReasonCode;
  severity: Severity;
  waitClass?: WaitClass;
  /** `namespace/name`. Absent when the whole node waits. */
  pod?: string;
  /** The number of other pods that wait with the same reason and object. */
  similarPodCount?: number;
  object?: string;
  message: string;
  cause?: string;
  remedy: string;
  /** What happens, and when, if the wait does not end. */
  deadlineAction: string;
}

/** A pod that was force-deleted, or whose eviction had an impact. */
export type PodRecord = {
  pod: string;
  /** The first 8 characters of the pod's UID. */
  uid: string;
  reason: string;
  message: string;
  /** The workload that the impact disrupts. */
  workload?: string;
};

/** A workload that reached zero Ready, was left unschedulable, or had a pod on the node at a destructive step. */
export interface Disruption {
  workload: string;
  reason: string;
  message: string;
}

export const listDisruptions = (impacts: PodRecord[]): Disruption[] =>
  uniqBy(
    // In format version 1, a Downtime record names only the pod.
    impacts.flatMap(({ pod, reason, message, workload = reason === 'Downtime' ? pod : undefined }) =>
      workload ? { workload, reason, message } : [],
    ),
    ({ workload, reason }) => workload + reason,
  );

/** The error and cause of an ASL Fail state. */
interface ExecutionFailure {
  error: string;
  cause: string;
}

/** The output of a drain execution. */
export interface DrainReport {
  name: string;
  instanceId?: string;
  group?: string;
  trigger: Trigger;
  action: Action;
  outcome: Outcome;
  summary: string;
  /** `summary` without a stalled or stuck blocker, for output that lists `blockers` separately. */
  shortSummary?: string;
  seconds: number;
  evictedPodCount: number;
  cordonedBefore?: boolean;
  blockers: Blocker[];
  forcedPods: PodRecord[];
  impacts: PodRecord[];
  disruptions: Disruption[];
  /** The first few workloads of `disruptions`, which is all that fits in the state of a rollout. */
  disruptedWorkloads: string[];
  reducedRole?: ReducedRole;
  /** Fails the execution. A rollout's child execution never fails, so that the rollout can read its output. */
  failure?: ExecutionFailure;
}

export type NodeResult = Pick<DrainReport, 'name' | 'outcome' | 'summary'>;

export interface PlannedStep {
  pod: string;
  action: 'evict' | 'surge' | 'skip' | 'blocked';
  /** Seconds from the start of the drain. */
  offsetSeconds?: number;
  note?: string;
}

export interface NodePlan {
  name: string;
  outcome: 'clean' | 'disrupted' | 'forced' | 'blocked' | 'refused';
  /** Why the drain would be refused. */
  detail?: string;
  /** An estimate, based on the startup times of the node's pods. */
  seconds: number;
  steps: PlannedStep[];
  blockers: Blocker[];
  impacts: PodRecord[];
  disruptions: Disruption[];
  /** Pods whose replacements fit on no schedulable node. */
  unschedulablePods: { pod: string; message: string; remedy?: string }[];
  /** Pods whose replacements the forecast cannot model. The plan assumes that they get a node. */
  unknownPlacements?: { pod: string; message: string }[];
}

export interface Plan {
  outcome: NodePlan['outcome'];
  seconds: number;
  nodes: NodePlan[];
  /** Steps, and then nodes, were omitted to fit the payload limit of an execution. */
  truncated?: boolean;
  reducedRole?: ReducedRole;
}

/** The output of a rollout execution. */
export interface RolloutReport {
  action: Action;
  outcome: 'clean' | 'disrupted' | 'forced' | 'failed' | 'aborted';
  summary: string;
  counts: Partial<Record<Outcome, number>>;
  notStartedCount: number;
  /** The first nodes that failed, were aborted, were forced or disrupted a workload. */
  problemNodes: NodeResult[];
  detail?: string;
  resumeToken?: string;
  plan?: Plan;
  failure?: ExecutionFailure;
}

/** A drain as `spillway status` shows it. */
export interface NodeStatus {
  name: string;
  instanceId?: string;
  trigger?: string;
  action?: string;
  /** The run that holds the node's lease. */
  owner?: string;
  leaseExpiresAt?: string;
  /** Why the node has a drain state but no running drain. */
  detail?: string;
  phase:
    | 'upcoming'
    | 'queued'
    | 'moving'
    | 'blocked'
    | 'awaiting-approval'
    | 'returning'
    | 'finishing'
    | 'drained'
    | 'marked';
  evictedPodCount?: number;
  remainingPodCount?: number;
  deadline?: string;
  blockers: Blocker[];
  /** Commands that the operator can run to resolve the wait. */
  commands: string[];
}

export type HealthLayer =
  'network' | 'tls' | 'identity' | 'permissions' | 'nodes' | 'groups' | 'hooks' | 'lambda' | 'aws';

/** The result of one health check. */
export interface Finding {
  layer: HealthLayer;
  level: 'ok' | 'warn' | 'fail';
  message: string;
  fix?: string;
}

export const isFailedFinding = (finding: Finding) => finding.level === 'fail';

export const BLOCKER_KEYS: KeyMap<Blocker> = {
  severity: 'pace',
  waitClass: 'class',
  similarPodCount: 'alike',
  deadlineAction: 'outlook',
};

export const PLAN_KEYS: KeyMap<Plan> = {
  truncated: 'shortened',
  nodes: [
    'nodes',
    {
      steps: ['steps', { offsetSeconds: 'after' }],
      blockers: ['blockers', BLOCKER_KEYS],
      impacts: 'lost',
      unschedulablePods: 'homeless',
    },
  ],
};

export const blockerCodec = createCodec<Blocker>(BLOCKER_KEYS);
export const planCodec = createCodec<Plan>(PLAN_KEYS);

export const drainReportCodec = createCodec<DrainReport>({
  evictedPodCount: 'moved',
  blockers: ['blockers', BLOCKER_KEYS],
  forcedPods: 'forced',
  impacts: 'lost',
});

export const rolloutReportCodec = createCodec<RolloutReport>({
  notStartedCount: 'notStarted',
  problemNodes: 'notable',
  resumeToken: 'resume',
  plan: ['plan', PLAN_KEYS],
});

export const nodeStatusCodec = createCodec<NodeStatus>({
  evictedPodCount: 'moved',
  remainingPodCount: 'left',
  blockers: ['blockers', BLOCKER_KEYS],
});
