import { defineProblems } from '../../api/errors.ts';
import { getClusterTagKey } from '../../api/tags.ts';
import { formatList } from '../text.ts';

const START_STATE_MACHINE = 'start a state machine instead of invoking the function';

export const invocationProblems = defineProblems({
  UnknownTask: (task?: string) => ({
    message: `the event names no known task (${JSON.stringify(task)})`,
    remedy: START_STATE_MACHINE,
  }),
  MissingInput: (task?: string) => ({ message: `the event for ${task} has no input`, remedy: START_STATE_MACHINE }),
  MissingCluster: () => ({ message: 'the event has no cluster endpoint', remedy: START_STATE_MACHINE }),
  NoExecutionName: (instanceId: string, attemptCount: number) => ({
    message: `no unused execution name was found for ${instanceId} in ${attemptCount} attempts`,
    remedy: 'check that the function may describe the executions of the drain state machine',
  }),
});

export const drainProblems = defineProblems({
  RolloutOnlyAction: (action: string) => ({
    message: `action: the drain state machine does not support ${action}`,
    remedy: 'start the rollout state machine with the same input',
  }),
  ReservedTrigger: () => ({ message: 'trigger: only Spillway sets this field', remedy: 'omit it' }),
  NodeNotFound: (names: string[], suggestion?: string) => ({
    message: `the cluster has no node ${formatList(names)}`,
    remedy: suggestion ? `did you mean ${suggestion}?` : 'check the name with `kubectl get nodes`',
  }),
  PodsWithoutOwner: (pods: string[]) => ({
    message: `pods with no owner would not be recreated: ${formatList(pods)}`,
    remedy: 'delete them yourself, or pass --force',
  }),
  EmptyDirData: (pods: string[]) => ({
    message: `pods would lose their emptyDir data: ${formatList(pods)}`,
    remedy: 'pass --delete-emptydir-data, or set deleteEmptydirData in the execution input',
  }),
  DaemonSetPods: (pods: string[]) => ({
    message: `DaemonSet pods cannot be drained: ${formatList(pods)}`,
    remedy: 'pass --ignore-daemonsets',
  }),
  LocalVolumeData: (volumes: { name: string; pvcKey: string }[]) => ({
    message: `terminating the instance would delete the data of local PersistentVolume ${formatList(
      volumes.map(({ name, pvcKey }) => `${name} (PersistentVolumeClaim ${pvcKey})`),
    )}`,
    remedy:
      'migrate the data and delete the PersistentVolumeClaim and a retained PersistentVolume, or pass --delete-local-volume-data',
  }),
  LocalVolumesUnknown: () => ({
    message: 'cannot check for local PersistentVolumes without the permission to list persistentvolumes',
    remedy: 'run `spillway rbac | kubectl apply -f -`, or pass --delete-local-volume-data',
  }),
  UncordonTerminating: (node: string, instanceId: string | undefined, trigger: string) => ({
    message: `cannot uncordon ${node}: instance ${instanceId} is terminating (trigger: ${trigger})`,
    remedy: 'let the instance terminate',
  }),
  RestoreFailed: (node: string) => ({
    message: 'the node could not be restored',
    remedy: `run \`spillway uncordon ${node}\``,
  }),
  MaintenanceFailed: (node: string) => ({
    message: 'the maintenance failed, so the node stays cordoned',
    remedy: `when it is healthy, run \`spillway uncordon ${node}\``,
  }),
});

export const instanceProblems = defineProblems({
  InstanceNotFound: (instanceId: string, node?: string) => ({
    message: `EC2 has no instance ${instanceId}, the instance of ${node}`,
    remedy: 'check the account and the Region',
  }),
  MissingClusterTag: (action: string, node: string | undefined, cluster: string) => ({
    message: `the stack's IAM policy does not allow it to ${action} ${node}`,
    remedy: `tag the instance and its group ${getClusterTagKey(cluster)}`,
  }),
  NoAutoScalingGroup: (node?: string) => ({
    message: `${node} is in no Auto Scaling group, so nothing would replace it`,
    remedy: 'use `spillway drain`',
  }),
  OperatorManagedGroup: (group: string, principal: string) => ({
    message: `only ${principal} may change group ${group}`,
    remedy: 'use `spillway drain`',
  }),
  LaunchSuspended: (group: string) => ({
    message: `group ${group} has its Launch process suspended`,
    remedy: 'resume the process',
  }),
});

/** `target` is the arguments that select the instance in a command. */
export const scheduledEventProblems = defineProblems({
  PodsDoNotFit: (pods: string[], cause: string) => ({
    message: `${formatList(pods)} would be unschedulable: ${cause}`,
    remedy: 'add capacity before the event, and Spillway then drains the node',
  }),
  NodeBusy: (message: string) => ({
    message,
    remedy: 'end that run before the event, and Spillway then drains the node',
  }),
  GroupBusy: (target: string, otherInstanceId: string) => ({
    message: `${otherInstanceId} of the same group is drained for its own event, and this node waits until that is complete`,
    remedy: `reschedule one of the events in EC2, or run \`spillway drain ${target}\``,
  }),
  ScaleInProtection: (target: string) => ({
    message: 'the instance is protected from scale-in, so it is not terminated',
    remedy: `remove the protection, or run \`spillway replace ${target}\``,
  }),
  DataLossRisk: (target: string, risk: { message: string; remedy: string }) => ({
    message: risk.message,
    remedy: `${risk.remedy} to \`spillway replace ${target}\``,
  }),
});
