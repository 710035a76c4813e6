import { SECOND_MS } from '../api/duration.ts';
import type { WaitReason } from '../api/reason-codes.ts';
import * as text from '../messages/pdb-remedies.ts';
import { describePdb } from '../messages/wait-reasons.ts';
import { formatKey, getObjectKey, type OwnerReference } from '../model/object.ts';
import { findOperator, type PodDisruptionBudget, requiresAllPods } from '../model/pdb.ts';
import { isFinished, isReady, type Pod } from '../model/pod.ts';
import { explainStartup, findBestStartup } from '../workloads/pod-startup.ts';
import { explainReplica } from '../workloads/wait-classes.ts';
import type { CheckContext } from './pod-state-checks.ts';

/** The disruption controller updates a PDB's status well within this time. */
const STATUS_UPDATE_TIMEOUT_MS = 15 * SECOND_MS;
const SCALABLE_KINDS = ['Deployment', 'ReplicaSet', 'StatefulSet', 'ReplicationController'];

const describeOwner = (namespace: string, { kind, name }: OwnerReference) => `${kind} ${formatKey(namespace, name)}`;

function explainOperatorWait(pdb: PodDisruptionBudget, pod: Pod): WaitReason | undefined {
  const operator = findOperator(pdb, pod);
  return operator && { code: 'BudgetOwnedByOperator', details: describeOwner(pdb.namespace, operator) };
}

/** An operator's PDBs may overlap while it replaces one with another. */
export function explainMultiplePdbs(pdbs: PodDisruptionBudget[], pod: Pod): WaitReason {
  const operatorWaits = pdbs.map((pdb) => explainOperatorWait(pdb, pod));
  return {
    ...((operatorWaits.every(Boolean) && operatorWaits[0]) || { code: 'MultipleBudgets' }),
    object: `PDBs ${pdbs.map(getObjectKey).toSorted().join(' and ')}`,
  };
}

/** The disruption controller names the pod only if its controller does not exist, and otherwise that resource. */
function findUnscalablePod(selectedPods: Pod[], message: string): Pod | undefined {
  const suspects = selectedPods.filter(({ controller }) => controller && !SCALABLE_KINDS.includes(controller.kind));
  return (
    selectedPods.find(({ name }) => message.includes(`"${name}"`)) ??
    suspects.find(({ controller }) => message.toLowerCase().includes(controller?.kind.toLowerCase() ?? '')) ??
    suspects[0]
  );
}

function explainSyncFailure(pod: Pod, selectedPods: Pod[], message: string): WaitReason {
  const unscalable = findUnscalablePod(selectedPods, message);
  if (!unscalable?.controller) return { code: 'BudgetSyncFailed', details: message };
  const podKey = getObjectKey(unscalable);
  const details = text.describeUnscalablePod(podKey, describeOwner(pod.namespace, unscalable.controller), message);
  // Another workload's pod, such as a Job's, may be deleted at any time.
  return unscalable.controller.uid === pod.controller?.uid
    ? { code: 'BudgetSyncFailed', details }
    : { code: 'BudgetSyncFailed', details, severity: 'stalled', remedy: text.describeUnscalablePodRemedy(podKey) };
}

function explainCause(pdb: PodDisruptionBudget, pod: Pod, context: CheckContext): WaitReason {
  const { index, now, lastProgressAt } = context;
  const selectedPods = index.getSelectedPods(pdb);
  if (pdb.syncFailure) return explainSyncFailure(pod, selectedPods, pdb.syncFailure);
  if (!isReady(pod)) {
    const startup = explainStartup(pod, now);
    return startup.code === 'ReplacementStarting'
      ? startup
      : { code: 'UnhealthyPodProtected', details: startup.details };
  }
  // With an integer minAvailable, expectedPods counts only existing pods, so it dips while one is being replaced.
  if (requiresAllPods(pdb) && !selectedPods.some((other) => other.surged || other.deletionTimestamp)) {
    const remedy = text.describeNeverAllowsRemedy(pdb.minReplicasForDisruption);
    return explainOperatorWait(pdb, pod) ?? { code: 'BudgetNeverAllows', remedy };
  }
  if (pdb.expectedPods === 0 && pdb.currentHealthy > 0 && !pdb.statusOutdated)
    return { code: 'BudgetNeverAllows', remedy: text.NO_EXPECTED_PODS_REMEDY };

  const unhealthy = selectedPods.filter((other) => !isReady(other) && !(isFinished(other) && !other.deletionTimestamp));
  const replacement = findBestStartup(
    unhealthy.filter((other) => other.deletionTimestamp === undefined),
    now,
  );
  if (replacement) return explainReplica(replacement, context);
  if (unhealthy.length > 0) return { code: 'ReplacementStarting' };

  const changedAt = Math.max(lastProgressAt, ...selectedPods.map(({ readyAt = 0 }) => readyAt));
  if (pdb.statusOutdated || selectedPods.filter(isReady).length > pdb.desiredHealthy)
    return { code: now - changedAt < STATUS_UPDATE_TIMEOUT_MS ? 'BudgetUpdating' : 'BudgetStale' };
  return { code: 'ReplacementMissing' };
}

/** Why `pdb` allows no disruption for `pod`. */
export const explainPdbBlock = (pdb: PodDisruptionBudget, pod: Pod, context: CheckContext): WaitReason => ({
  ...explainCause(pdb, pod, context),
  object: describePdb(getObjectKey(pdb), pdb),
});
