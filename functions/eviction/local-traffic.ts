import { describeService } from '../messages/wait-reasons.ts';
import { isReady, type Pod } from '../model/pod.ts';
import { matchesSelector } from '../model/selector.ts';
import type { LocalTrafficService } from '../model/workload.ts';
import { isServing } from '../workloads/context.ts';
import { getForceDeleteTime } from './deadlines.ts';
import type { CheckResult, PodDecision } from './decision.ts';
import type { Candidate, CheckContext } from './pod-state-checks.ts';

// With `externalTrafficPolicy: Local`, a load balancer reaches a pod only through its own node. The order is therefore:
// another node serves, this node is excluded, `loadBalancerDelay` passes, and the pod is evicted.

const isEndpoint = (service: LocalTrafficService, pod: Pod) =>
  pod.namespace === service.namespace && isReady(pod) && matchesSelector(service.selector, pod.labels);

const isServedElsewhere = (service: LocalTrafficService, { snapshot, index }: CheckContext) =>
  snapshot.workloadPods.some((pod) => isEndpoint(service, pod) && index.isOnSchedulableNode(pod));

/** While only this node serves, a pod that is not its last endpoint goes at once: its replacement will serve elsewhere. */
const awaitsExclusion = (service: LocalTrafficService, pod: Pod, context: CheckContext) =>
  isServedElsewhere(service, context) ||
  !context.snapshot.pods.some((other) => other !== pod && isEndpoint(service, other) && isServing(other, context));

export function checkLocalTraffic({ pod }: Candidate, context: CheckContext): CheckResult | undefined {
  const { snapshot, policy, deadlines, now, timers } = context;
  const service = snapshot.localTrafficServices?.find(
    (candidate) => isEndpoint(candidate, pod) && awaitsExclusion(candidate, pod, context),
  );
  if (!service || snapshot.node.unreachable) return undefined;
  // This wait is a precaution, so it leaves the pod time to stop before the deadline.
  const endsAt = Math.min(
    (snapshot.node.drainState?.excludedAt ?? Infinity) + policy.loadBalancerDelayMs,
    getForceDeleteTime(deadlines, policy.gracePeriodSeconds ?? pod.terminationGracePeriodSeconds),
  );
  timers.addRequired(endsAt);
  return now < endsAt
    ? { action: 'wait', waitReason: { code: 'LoadBalancerDelay', object: describeService(service) } }
    : undefined;
}

/** Whether each Service is served by another node, or has only endpoints here that nothing else holds. */
export function mayExcludeNode(decisions: PodDecision[], context: CheckContext): boolean {
  const isHeld = ({ action, forced, waitReason }: PodDecision) =>
    action !== 'skip' && !forced && waitReason?.code !== 'LoadBalancerDelay';
  return (context.snapshot.localTrafficServices ?? []).every(
    (service) =>
      !decisions.some((decision) => isEndpoint(service, decision.pod) && isHeld(decision)) ||
      isServedElsewhere(service, context),
  );
}
