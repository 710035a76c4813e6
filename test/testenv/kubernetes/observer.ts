// Checks a drainer from outside, using watches and the audit log. It shares no code with the drainer.
import { followAuditLog, isEviction, isPodDelete, isWrite } from './audit.ts';
import { replayAvailability } from './availability.ts';
import { getResourceVersion, startInformer } from './informer.ts';
import { checkRequests } from './request-checks.ts';
import { buildTimeline, findTargetPod } from './timeline.ts';

const SOURCES = [
  { collection: 'workloads', kind: 'Deployment', path: '/apis/apps/v1/deployments' },
  { collection: 'workloads', kind: 'ReplicaSet', path: '/apis/apps/v1/replicasets' },
  { collection: 'workloads', kind: 'StatefulSet', path: '/apis/apps/v1/statefulsets' },
  { collection: 'workloads', kind: 'ReplicationController', path: '/api/v1/replicationcontrollers' },
  { collection: 'pdbs', kind: 'PodDisruptionBudget', path: '/apis/policy/v1/poddisruptionbudgets' },
  { collection: 'nodes', kind: 'Node', path: '/api/v1/nodes' },
  { collection: 'volumes', kind: 'PersistentVolume', path: '/api/v1/persistentvolumes' },
];

async function recordHistory(api, pods) {
  const sources = await Promise.all(
    SOURCES.map(async (source) => ({ ...source, informer: await startInformer(api, source.path) })),
  );
  sources.push({ collection: 'pods', kind: 'Pod', informer: pods });
  await pods.waitForSync();

  const initialState = [];
  const changes = [];
  const subscriptions = sources.map(({ collection, kind, informer }) => {
    const toChange = (type, object) => ({ collection, type, object: { ...object, kind }, at: Date.now() });
    for (const object of informer.list()) initialState.push(toChange('FOUND', object));
    return informer.subscribe((type, object) => changes.push(toChange(type, object)));
  });

  return async () => {
    await Promise.all(sources.map(({ informer }) => informer.waitForSync()));
    for (const unsubscribe of subscriptions) unsubscribe();
    // Watch events arrive in any order, but resource versions from one etcd are totally ordered.
    return [...initialState, ...changes.sort((a, b) => getResourceVersion(a.object) - getResourceVersion(b.object))];
  };
}

/** Watches what users whose name starts with `user` do. They may write only to `nodes` (if given) and their pods. */
export async function startObserver({ api, pods, auditLog, stopTimes }, { user = 'spillway', nodes } = {}) {
  const stopRecording = await recordHistory(api, pods);
  const readRequests = followAuditLog(auditLog, user);

  return {
    /** `forceDeleteTime` is in epoch milliseconds, or a function from a timeline pod to such a time. */
    async finish({ forceDeleteTime = Infinity, allowDowntime = [], allowShortenedGracePeriod = false } = {}) {
      const history = await stopRecording();
      await api.close();
      const requests = await readRequests();
      const timeline = buildTimeline(history, stopTimes);

      const isForceDeleteDue = (pod, at) =>
        at >= (typeof forceDeleteTime === 'function' ? forceDeleteTime(pod) : forceDeleteTime);
      const writes = requests.filter(isWrite).map((request) => ({ request, pod: findTargetPod(request, timeline) }));
      const removals = writes.filter(({ request, pod }) => pod && (isEviction(request) || isPodDelete(request)));
      const unforcedUids = new Set(
        removals.filter(({ request, pod }) => !isForceDeleteDue(pod, request.at)).map(({ pod }) => pod.uid),
      );
      const availability = replayAvailability(history, {
        isUnforcedRemoval: (uid) => unforcedUids.has(uid),
        allowDowntime,
      });
      const requestViolations = checkRequests(writes, { nodes, isForceDeleteDue, allowShortenedGracePeriod });

      return {
        violations: [...new Set([...availability.violations, ...requestViolations])],
        requests,
        writes: requests.filter(isWrite),
        evictions: requests.filter(isEviction),
        forcedDeletes: requests.filter(isPodDelete),
        minReady: availability.minReady,
        // Apps of which the user removed a pod that was itself a replacement.
        appsEvictedTwice: [...new Set(removals.filter(({ pod }) => !pod.isPreexisting).map(({ pod }) => pod.app))],
        timeline,
        history,
        isForceDeleteDue,
      };
    },
  };
}
