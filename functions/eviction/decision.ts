import type { Policy } from '../api/policy.ts';
import type { Impact, WaitReason } from '../api/reason-codes.ts';
import type { PodDisruptionBudget } from '../model/pdb.ts';
import type { Pod } from '../model/pod.ts';
import type { EvictionDeadlines } from './deadlines.ts';

// The inputs and outputs of `decide`.

export type PodAction = 'skip' | 'wait' | 'evict' | 'force-delete' | 'surge' | 'unsurge';

export const isRemoval = (action?: PodAction) => action === 'evict' || action === 'force-delete';
export const isRequest = (action: PodAction) => action !== 'skip' && action !== 'wait';

/** A rejected request. It has no `waitReason` if a PDB rejected it, because the snapshot explains that better. */
export interface Rejection {
  waitReason?: WaitReason;
  /** The API server's own explanation, if the snapshot had no PDB for the pod. */
  unreadPdbWait?: WaitReason;
  retryAt: number;
  /** The API server found the request malformed or invalid, so a retry would be rejected too. */
  isInvalid?: boolean;
}

/** The latest request for a pod in the current pass. */
export interface Attempt {
  action: PodAction;
  /** When the request was sent, and then when its response arrived. */
  updatedAt: number;
  completed: boolean;
  rejection?: Rejection;
  /** The rejection that is expected, which is reported until the response arrives. */
  expectedRejection?: WaitReason;
  /** The pod's PDB at that time. Until its resourceVersion changes, its status does not include this eviction. */
  pdb?: Pick<PodDisruptionBudget, 'uid' | 'resourceVersion'>;
}

/** Whether the attempt is a removal that is in flight or was accepted. */
export const isUnrejectedRemoval = (attempt?: Attempt) => isRemoval(attempt?.action) && !attempt?.rejection;

export interface DecisionContext {
  policy: Policy;
  /** The instance is leaving service whatever the drain does. */
  isTerminating?: boolean;
  /** The node passed the check for consent, so a pod that needs one has arrived since. */
  enforcesConsent?: boolean;
  /** A reboot, a termination or a maintenance follows the drain. */
  hasDestructiveStep?: boolean;
  deadlines: EvictionDeadlines;
  now: number;
  lastProgressAt: number;
  /** Those of the previous decision. */
  workloadProgressTimes?: Record<string, number>;
  /** By pod UID. */
  attempts: ReadonlyMap<string, Attempt>;
  /** In eviction groups below this number, every pod had one eviction attempt in an earlier pass. */
  attemptedGroupCount: number;
  failedSurgeKeys: string[];
}

export interface PodDecision {
  pod: Pod;
  action: PodAction;
  evictionGroup: number;
  /** A removal has one if it is expected to be rejected, or if it overrides that reason. */
  waitReason?: WaitReason;
  skipReason?: string;
  /** The pod returned to the node, and is skipped only until every other pod has gone. */
  needsSecondEviction?: boolean;
  /** A removal overrides a class 1 wait or a rejection, or a skipped pod's stop is unconfirmed. */
  forced?: boolean;
  forceDeleteAt?: number;
  impacts?: Impact[];
  /** The snapshot cannot show whether the removal leaves the workload with a Ready replica. */
  needsDowntimeCheck?: boolean;
  pdb?: PodDisruptionBudget;
}

export interface Decision {
  podDecisions: PodDecision[];
  /** The decision depends on the snapshot's `placementFailures`. */
  usesForecast: boolean;
  /** By workload name, when a replica was last seen stopping or starting. */
  workloadProgressTimes: Record<string, number>;
  /** No Service loses its only endpoint if the node is now excluded from load balancers. */
  mayExcludeNode: boolean;
  /** The next time at which the decision changes although the cluster does not. */
  nextChangeAt: number;
  /** The next such time that a Wait state must not exceed. */
  nextRequiredAt: number;
}

/** What a decision takes from the limits that the pods of a node share. */
export type Reservation =
  /** The pod no longer counts as a serving replica. */
  | 'removal'
  /** One of the PDB's `disruptionsAllowed`. */
  | 'disruption'
  /** One of the eviction attempts that a pass makes while `disruptionsAllowed` is 0. */
  | 'probe'
  /** The one eviction request per PDB that may be in flight. */
  | 'pdb-request';

export interface CheckResult extends Omit<PodDecision, 'pod' | 'evictionGroup' | 'forceDeleteAt'> {
  reservations?: Reservation[];
}

export const EVICTING: WaitReason = { code: 'Evicting' };
