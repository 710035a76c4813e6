// The No data loss invariant: Spillway never deletes data by its own choice without explicit consent.
import { isTerminatingTrigger } from './drain-records.ts';
import { getStopTime, listPodsOnNode } from './evidence.ts';
import { getObjectAt } from './kubernetes/object-history.ts';
import { isNodeBound, isTerminating, matchesSelector } from './kubernetes/pod-state.ts';
import { lacksEmptyDirConsent } from './pod-rules.ts';

const TERMINATING_STEPS = ['termination', 'scale to zero'];

const isRunning = (pod) => pod?.status.phase === 'Running' && !isTerminating(pod);

function* checkEvictions({ removals, drains: allDrains }) {
  for (const { pod, node, at, drains } of removals) {
    const isInstanceTerminating = allDrains.some(
      (drain) =>
        drain.node === node && isTerminatingTrigger(drain.trigger) && drain.startedAt <= at && at <= drain.endedAt,
    );
    // `uncordon` evicts a pod only to complete the surge of an earlier run, which needed the consent.
    const lacksConsent = ({ action, options }) => action !== 'uncordon' && lacksEmptyDirConsent(pod.latest, options);
    if (
      !isInstanceTerminating &&
      isRunning(getObjectAt(pod, at - 1)) &&
      drains.length > 0 &&
      drains.every(lacksConsent)
    )
      yield `pod ${pod.name} was evicted without consent to delete its emptyDir data`;
  }
}

/** The only field that a node selector term can match is `metadata.name`. */
function matchesTerm({ matchExpressions = [], matchFields = [] }, { metadata: { name, labels } }) {
  const selector = { matchExpressions: [...matchExpressions, ...matchFields] };
  return matchesSelector(
    { metadata: {}, spec: { selector } },
    { metadata: { labels: { ...labels, 'metadata.name': name } } },
  );
}

/** A volume of another source than `local` or `hostPath` is local if more than its zone restricts it to this node. */
function isLocalVolume({ spec }, node, otherNodes, isMounted) {
  const usesNodeDisk = Boolean(spec.local ?? spec.hostPath);
  const terms = spec.nodeAffinity?.required.nodeSelectorTerms;
  if (!terms) return usesNodeDisk && isMounted;
  const isNodeSpecific = (term) =>
    [...(term.matchExpressions ?? []), ...(term.matchFields ?? [])].some(({ key }) => !/zone|region/.test(key)) &&
    !otherNodes.some((other) => matchesTerm(term, other));
  return terms.some((term) => matchesTerm(term, node) && (usesNodeDisk || isNodeSpecific(term)));
}

function listLocalVolumes(evidence, { node: nodeName, at }) {
  const node = getObjectAt(evidence.nodes.get(nodeName), at);
  if (!node) return [];
  const otherNodes = [...evidence.nodes.values()]
    .map(({ latest }) => latest)
    .filter(({ metadata }) => metadata.name !== nodeName);
  const listClaims = (getClaimName) =>
    listPodsOnNode(evidence, nodeName).flatMap(({ latest: { metadata, spec } }) =>
      (spec.volumes ?? []).map((volume) => `${metadata.namespace}/${getClaimName(volume, metadata.name)}`),
    );
  const mountedClaims = listClaims(({ persistentVolumeClaim }) => persistentVolumeClaim?.claimName);
  // Kubernetes deletes a generic ephemeral volume with its pod.
  const ephemeralClaims = listClaims(({ ephemeral, name }, podName) => ephemeral && `${podName}-${name}`);
  return evidence.volumes
    .map((volume) => getObjectAt(volume, at))
    .filter((volume) => {
      if (volume?.status.phase !== 'Bound') return false;
      const claim = `${volume.spec.claimRef.namespace}/${volume.spec.claimRef.name}`;
      return !ephemeralClaims.includes(claim) && isLocalVolume(volume, node, otherNodes, mountedClaims.includes(claim));
    });
}

function* checkTermination(evidence, step) {
  const { kind, node, at, drain } = step;
  if (!drain?.options.deleteLocalVolumeData)
    for (const { metadata } of listLocalVolumes(evidence, step))
      yield `the ${kind} of node ${node} started without consent to delete local PersistentVolume ${metadata.name}`;
  // Without a drain, this is the replacement for a scheduled event, after which the instance is terminating.
  if (!drain) return;
  for (const pod of listPodsOnNode(evidence, node)) {
    const isLeftRunning =
      isRunning(getObjectAt(pod, at)) && getStopTime(evidence, pod) > at && !isNodeBound(pod.latest);
    if (isLeftRunning && lacksEmptyDirConsent(pod.latest, drain.options))
      yield `the ${kind} of node ${node} started without consent to delete the emptyDir data of pod ${pod.name}`;
  }
}

export function* checkNoDataLoss(evidence) {
  yield* checkEvictions(evidence);
  for (const step of evidence.steps) if (TERMINATING_STEPS.includes(step.kind)) yield* checkTermination(evidence, step);
}
