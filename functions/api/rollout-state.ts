import type { ClusterEndpoint } from './drain-state.ts';
import type { CaughtError } from './errors.ts';
import type { Action, DrainRequest, RolloutRequest } from './options.ts';
import type { Policy } from './policy.ts';
import type { NodeResult, Outcome, Plan } from './reports.ts';

// The state of a rollout execution. A running execution invokes the newest functions, so a change other than a new
// optional field needs a migration.

/** Only nodes of one partition share a batch. Tuples keep 1,000 targets within the payload limit. */
export type RolloutTarget = [name: string, uid: string, instanceId: string | null, partition: string];

export type RolloutStateName =
  | 'DescribeGroup'
  | 'PlanRollout'
  | 'RunPreflightChecks'
  | 'SuspendScaling'
  | 'ReserveNodes'
  | 'SelectNextNodes'
  | 'DrainNodes'
  | 'VerifyNodes'
  | 'ScaleGroupToZero'
  | 'WaitForEmptyGroup'
  | 'ReleaseNodes'
  | 'ReportResult';

export interface Rollout {
  version: 2;
  id: string;
  request: RolloutRequest & { action: Action };
  policy: Policy;
  cluster?: ClusterEndpoint;
  startedAt: number;
  nextState: RolloutStateName;
  /** `wasScaledToZero`: an earlier `retire` ended between scaling the group to zero and restoring its settings. */
  group?: { name: string; instanceIds?: string[]; scaledToZeroAt?: number; wasScaledToZero?: boolean };
  /** A node that must be drained again is appended a second time. */
  targets: RolloutTarget[];
  reserved?: boolean;
  /** The targets before this index have been started. */
  nextTargetIndex: number;
  batch: { name: string; input: DrainRequest }[];
  /** A child execution that ended without a report has an `error`. */
  results?: (NodeResult & { error?: CaughtError; disruptedWorkloads?: string[] })[];
  waitSeconds: number;
  counts: Partial<Record<Outcome, number>>;
  /** The first nodes that failed, were aborted, were forced or disrupted a workload. */
  problemNodes: NodeResult[];
  /** The first workloads that the drains disrupted. */
  disruptedWorkloads?: string[];
  /** The blockers that the plan predicts. */
  warnings: string[];
  plan?: Plan;
  outcome?: 'failed' | 'aborted';
  detail?: string;
  resumeToken?: string;
  error?: CaughtError;
}
