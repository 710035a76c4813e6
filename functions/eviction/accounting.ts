import type { PodDisruptionBudget } from '../model/pdb.ts';
import { type Pod } from '../model/pod.ts';
import type { SnapshotIndex } from '../model/snapshot.ts';
import type { PendingRequests } from '../workloads/context.ts';
import {
  type Attempt,
  type DecisionContext,
  isRequest,
  isUnrejectedRemoval,
  type PodDecision,
  type Rejection,
  type Reservation,
} from './decision.ts';

/** Concurrent evictions under one PDB conflict in the API server, which retries each after 500 ms. */
const PDB_REQUEST_INTERVAL_MS = 50;
/** A surge needs three requests before its replacement starts, and a burst of evictions would delay each of them. */
const SURGE_PRIORITY_DELAY_MS = 250;

/** `stopping`: a pod of an earlier eviction group is being removed. `blocked`: one waits, and has not timed out. */
export type GroupWait = 'stopping' | 'blocked' | 'none';

export interface PdbAccount {
  /** `disruptionsAllowed`, less the evictions that the PDB's status does not include yet. */
  remainingDisruptions: number;
  nextRequestAt: number;
  attemptCount: number;
}

/** The limits that a node's pods share during one call of `decide`. Checks read it, and only `decide` records in it. */
export class Accounting implements PendingRequests {
  /** The number of requests that `batchSize` still allows. */
  remainingRequests: number;
  /** Until this time, evictions of pods without a PDB wait for a surge. */
  surgePriorityEndsAt: number;
  /** Set while a whole batch of requests waits for Retry-After. Fewer delay only their own pods. */
  readonly throttling?: Rejection;
  /** The decisions so far for the pods that have not stopped, in eviction order. */
  readonly remaining: PodDecision[] = [];
  /** By eviction group, what its pods wait for. */
  readonly groupWaits = new Map<number, GroupWait>();

  readonly #context: DecisionContext;
  readonly #index: SnapshotIndex;
  readonly #attemptsByPdb: Map<string | undefined, Attempt[]>;
  readonly #pdbAccounts = new Map<PodDisruptionBudget, PdbAccount>();
  readonly #reservedRemovalUids = new Set<string>();
  readonly #reservedSurgeUids = new Set<string>();

  constructor(context: DecisionContext, index: SnapshotIndex) {
    const attempts = [...context.attempts.values()];
    const inFlight = attempts.filter(({ completed }) => !completed);
    this.#context = context;
    this.#index = index;
    this.#attemptsByPdb = Map.groupBy(attempts, ({ pdb }) => pdb?.uid);
    this.remainingRequests = context.policy.batchSize - inFlight.length;
    this.surgePriorityEndsAt = Math.max(
      0,
      ...inFlight.map(({ action, updatedAt }) => (action === 'surge' ? updatedAt + SURGE_PRIORITY_DELAY_MS : 0)),
    );
    const throttled = attempts.filter(
      ({ rejection }) => rejection?.waitReason?.code === 'Throttled' && context.now < rejection.retryAt,
    );
    this.throttling = throttled[context.policy.batchSize - 1]?.rejection;
  }

  getPdbAccount(pdb: PodDisruptionBudget): PdbAccount {
    return this.#pdbAccounts.getOrInsertComputed(pdb, () => {
      const evictions = (this.#attemptsByPdb.get(pdb.uid) ?? []).filter(({ action }) => action === 'evict');
      const accepted = evictions.filter(({ rejection }) => !rejection);
      const unobserved = accepted.filter((attempt) => attempt.pdb?.resourceVersion === pdb.resourceVersion);
      return {
        remainingDisruptions: pdb.disruptionsAllowed - unobserved.length,
        nextRequestAt: Math.max(
          0,
          ...accepted.map(({ completed, updatedAt }) => (completed ? updatedAt + PDB_REQUEST_INTERVAL_MS : Infinity)),
        ),
        attemptCount: evictions.length,
      };
    });
  }

  hasReservedRemoval(pod: Pod): boolean {
    return this.#reservedRemovalUids.has(pod.uid);
  }

  isBeingRemoved(pod: Pod): boolean {
    return this.hasReservedRemoval(pod) || isUnrejectedRemoval(this.#context.attempts.get(pod.uid));
  }

  hasPendingSurge(pod: Pod): boolean {
    const attempt = this.#context.attempts.get(pod.uid);
    const isSent = attempt?.action === 'surge' && !attempt.rejection && !pod.surged;
    return isSent || this.#reservedSurgeUids.has(pod.uid);
  }

  countPendingSurges(pod: Pod): number {
    return this.#index.getReplicas(pod).filter((other) => this.hasPendingSurge(other)).length;
  }

  /** A surge counts against `maxSurge` even if another check delays it, so that the same pod gets it next time. */
  reserveSurge(pod: Pod): void {
    this.#reservedSurgeUids.add(pod.uid);
  }

  recordDecision(decision: PodDecision, reservations: Reservation[]): void {
    const { pod, action } = decision;
    if (isRequest(action)) this.remainingRequests -= 1;
    if (action === 'surge') this.surgePriorityEndsAt = this.#context.now + SURGE_PRIORITY_DELAY_MS;
    if (action === 'skip') return;
    this.remaining.push(decision);
    if (reservations.length === 0) return;

    if (reservations.includes('removal')) this.#reservedRemovalUids.add(pod.uid);
    const [pdb, secondPdb] = this.#index.getPdbs(pod);
    if (!pdb || secondPdb) return;
    const account = this.getPdbAccount(pdb);
    if (reservations.includes('disruption')) account.remainingDisruptions -= 1;
    if (reservations.includes('probe')) account.attemptCount += 1;
    if (reservations.includes('pdb-request') && action === 'evict') account.nextRequestAt = Infinity;
  }
}
