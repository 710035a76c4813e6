// Computes whether a drain removed a pod of a StatefulSet before another that it had removed was Ready again.
import { assessDowntime } from './downtime.ts';
import { DECISION_LATENCY_MS, isUnreachable } from './evidence.ts';
import { holdsSometime, holdsThroughout } from './kubernetes/object-history.ts';
import { isReady, matchesSelector } from './kubernetes/pod-state.ts';

const wasReady = ({ pod, at }) => holdsThroughout(pod, isReady, at - DECISION_LATENCY_MS, at - 1);

function isExempt({ pdbs, nodes }, { pod, at, isForceDeleteDue }) {
  const isScaled = new Set(pod.controller?.versions.map(({ object }) => object.spec?.replicas)).size > 1;
  const hasPdb = pdbs.some(({ latest }) => matchesSelector(latest, pod.latest));
  return isForceDeleteDue || isScaled || hasPdb || holdsSometime(nodes.get(pod.node), isUnreachable, -Infinity, at);
}

export function* findPacingViolations(evidence, { possibleRemovals, ownRemovals }) {
  const statefulRemovals = possibleRemovals.filter(({ pod }) => pod.workload?.startsWith('StatefulSet '));
  for (const [workload, removals] of Map.groupBy(statefulRemovals, ({ pod }) => pod.workload)) {
    // A downtime is reported instead.
    const mayBeDowntime = removals.some((removal) => assessDowntime(evidence, removal));
    for (const removal of removals) {
      const window = [removal.at - DECISION_LATENCY_MS, removal.at + DECISION_LATENCY_MS];
      const earlierRemovals = removals.filter(({ pod, at }) => pod.name !== removal.pod.name && at <= window[1]);
      for (const earlier of earlierRemovals) {
        const successors = evidence.podsByWorkload
          .get(workload)
          .filter((pod) => pod.name === earlier.pod.name && pod !== earlier.pod);
        const minReadyMs = (removal.pod.controller?.latest.spec?.minReadySeconds ?? 0) * 1000;
        if (successors.some((pod) => holdsThroughout(pod, isReady, window[0] - minReadyMs, removal.at))) continue;
        const isCertain =
          earlier.at <= removal.at &&
          [earlier, removal].every((each) => ownRemovals.includes(each) && wasReady(each)) &&
          !successors.some((pod) => holdsSometime(pod, isReady, ...window)) &&
          !mayBeDowntime &&
          !isExempt(evidence, removal);
        yield { workload, reason: 'PacingExceeded', isCertain };
      }
    }
  }
}
