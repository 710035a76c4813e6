// Violations that requests alone show: direct deletes, shortened grace periods, and writes outside the target nodes.
import { isEviction, isPodDelete } from './audit.ts';

const READ_ONLY_RESOURCES = ['poddisruptionbudgets', 'deployments', 'persistentvolumeclaims'];

function* checkRemoval({ request, pod }, { isForceDeleteDue, allowShortenedGracePeriod }) {
  const subject = `${request.namespace}/${request.name ?? '*'}`;
  if (isPodDelete(request) && !(pod && isForceDeleteDue(pod, request.at))) {
    yield `PDB-safe: deleted ${subject} before its force-delete time`;
  }
  if (
    !pod ||
    request.gracePeriodSeconds === undefined ||
    pod.finishedAt <= request.at ||
    request.gracePeriodSeconds >= pod.terminationGracePeriodSeconds
  )
    return;
  if (request.gracePeriodSeconds === 0) yield `Grace period: removed ${subject} with gracePeriodSeconds 0`;
  else if (!allowShortenedGracePeriod)
    yield `Grace period: shortened that of ${subject} from ${pod.terminationGracePeriodSeconds}s to ${request.gracePeriodSeconds}s`;
}

// An attempt counts even if RBAC or admission denied it.
function* checkTarget({ request: { resource, namespace, name }, pod }, { nodes }) {
  if (READ_ONLY_RESOURCES.includes(resource)) yield `Correctly targeted: wrote to ${resource} ${namespace}/${name}`;
  if (!nodes) return;
  if (resource === 'nodes' && !nodes.includes(name))
    yield `Correctly targeted: wrote to node ${name}, which is not a target`;
  if (pod?.node && !nodes.includes(pod.node)) {
    yield `Correctly targeted: wrote to pod ${namespace}/${name} on ${pod.node}, which is not a target`;
  }
}

/** Each write is `{ request, pod }`, where `pod` is the timeline entry of the target pod, if there is one. */
export function checkRequests(writes, rules) {
  return writes.flatMap((write) => [
    ...(isEviction(write.request) || isPodDelete(write.request) ? checkRemoval(write, rules) : []),
    ...checkTarget(write, rules),
  ]);
}
