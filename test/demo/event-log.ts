// Prints the changes that it observes in the cluster and the AWS account.
import { styleText } from 'node:util';

const CATEGORY_COLORS = { blocked: 'yellow', forced: 'red', hook: 'green', surge: 'cyan' };
const CONTINUATION_INDENT = ' '.repeat(18);

const formatPodsByApp = (pods) =>
  [...Map.groupBy(pods, ({ metadata }) => metadata.labels.app)]
    .map(([app, appPods]) => (appPods.length > 1 ? `${appPods.length} ${app} pods` : appPods[0].metadata.name))
    .join(', ');

const isEvicted = ({ status }) => status.conditions.some(({ reason }) => reason === 'EvictionByEvictionAPI');
const isSpillwayPodWarning = ({ source, involvedObject, type }) =>
  source.component === 'spillway' && involvedObject.kind === 'Pod' && type === 'Warning';

export function createEventLog({ cluster, aws }, nodeName) {
  const startedAt = Date.now();
  const lines = [];
  const loggedKeys = new Set();

  const getElapsedSeconds = () => (Date.now() - startedAt) / 1000;
  /** Returns true the first time that it is called with `key`. */
  const recordKey = (key) => !loggedKeys.has(key) && Boolean(loggedKeys.add(key));

  function printLine(text, color?) {
    lines.push({ elapsedSeconds: getElapsedSeconds(), text, color });
    console.log(color ? styleText(color, text) : text);
  }

  function logEvent(category, message, ...details) {
    const color = CATEGORY_COLORS[category];
    printLine(`${getElapsedSeconds().toFixed(1).padStart(4)}s  ${category.padEnd(7)}  ${message}`, color);
    for (const detail of details) printLine(CONTINUATION_INDENT + detail, color);
  }

  /** Logs the changes since the previous call. Returns whether the lifecycle action is complete. */
  async function logChanges() {
    const [node, pods, kubernetesEvents] = await Promise.all([
      cluster.getNode(nodeName),
      cluster.listPods({ node: nodeName }),
      cluster.listEvents(),
    ]);
    for (const event of aws.events.all)
      if (event.detail.LifecycleHookName && recordKey('event'))
        logEvent('event', `${event['detail-type']} for ${event.detail.EC2InstanceId}`);
    if (node?.spec.unschedulable && recordKey('cordon')) logEvent('cordon', nodeName);

    const surgedPods = pods.filter(
      ({ metadata }) => metadata.annotations['spillway/surged'] && recordKey(`surge ${metadata.uid}`),
    );
    if (surgedPods.length > 0) logEvent('surge', `${formatPodsByApp(surgedPods)}: replacement starts before eviction`);
    const evictedPods = pods
      .filter(({ metadata }) => metadata.deletionTimestamp && recordKey(`evict ${metadata.uid}`))
      .filter(isEvicted);
    if (evictedPods.length > 0) logEvent('evict', formatPodsByApp(evictedPods));

    for (const { metadata, reason, message } of kubernetesEvents.filter(isSpillwayPodWarning)) {
      if (!recordKey(metadata.uid)) continue;
      if (reason === 'Forced') logEvent('forced', message.split(';')[0]);
      else logEvent('blocked', ...message.split('; '));
    }
    for (const { result, endedBy, instanceId } of aws.lifecycleActions)
      if (endedBy && recordKey('hook'))
        logEvent('hook', `lifecycle action completed with ${result}; ${instanceId} terminates`);
    return loggedKeys.has('hook');
  }

  return { lines, printLine, logEvent, logChanges };
}
