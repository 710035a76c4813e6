import type { Impact } from '../api/reason-codes.ts';

export const IMPACT_TEXTS: Record<
  Impact['code'],
  { description: string; formatMessage: (details?: string, workload?: string) => string }
> = {
  NoOwner: {
    description: 'The pod has no owner reference, so nothing recreates it.',
    formatMessage: () => 'has no owner and will not be recreated',
  },
  NoController: {
    description: 'The pod has an owner reference, but none that is its controller, so it may not be recreated.',
    formatMessage: (owner) => `may not be recreated: its owner, ${owner}, is not a controller`,
  },
  LeftOnNode: {
    description:
      'The pod has emptyDir data or no owner, and an eviction would delete it, so it stays through a scheduled reboot.',
    formatMessage: () => 'stays on the node through the scheduled event, because an eviction would delete its data',
  },
  EmptyDir: {
    description: "The data in the pod's emptyDir volumes is deleted with it.",
    formatMessage: () => 'loses its emptyDir data',
  },
  JobInterrupted: {
    description:
      "A Job's pod was evicted before it completed. Annotate it with `spillway/drain: wait` to let it finish.",
    formatMessage: () => 'is interrupted, and its Job must restart it',
  },
  Downtime: {
    description:
      "The pod was its workload's last Ready replica. It was evicted, or it stayed on an instance that was due to reboot or terminate. The outcome is `disrupted`.",
    formatMessage: (cause, workload) =>
      `downtime: ${workload} has 0 Ready replicas${cause ? `, because ${cause}` : ''}`,
  },
  PacingExceeded: {
    description:
      'The pod of a StatefulSet was evicted before another evicted pod had recovered, because the wait timed out or was futile. The outcome is `disrupted`.',
    formatMessage: (podName, workload) => `${workload} lost this pod before ${podName} had recovered`,
  },
  Unschedulable: {
    description: "The scheduler found no node for the pod's replacement. The outcome is `disrupted`.",
    formatMessage: (message, workload) => `its replacement in ${workload} is unschedulable: ${message}`,
  },
  NotRecreated: {
    description:
      "The pod's replacement cannot be created: admission or a ResourceQuota rejects it, or its StatefulSet waits for a failing pod. The outcome is `disrupted`.",
    formatMessage: (message, workload) => `its replacement in ${workload} cannot be created: ${message}`,
  },
  Preempted: {
    description:
      "The scheduler preempted this pod of another node for a replacement. If it was its workload's last Ready replica, or its own replacement is unschedulable, the outcome is `disrupted`. A pod with a negative priority is not reported.",
    formatMessage: (loss, workload) => `is preempted by a replacement${workload ? `, so ${workload} has ${loss}` : ''}`,
  },
  NowhereToGo: {
    description:
      "The pod's volume is local to the node, or in a zone with no schedulable node. The replacement is Pending until there is one.",
    formatMessage: (pvcName) => `will be Pending: ${describeUnmountableVolume(pvcName)}`,
  },
  Returned: {
    description:
      'The pod tolerates the cordon, and its replacement was scheduled on the same node. Before a destructive step it is evicted once more; if it returns again, the outcome is `disrupted`. Remove the wildcard toleration.',
    formatMessage: (_, workload) =>
      workload
        ? `returned to the cordoned node again, so the destructive step kills this pod of ${workload}`
        : 'returned to the cordoned node, and is not evicted again',
  },
  Unconfirmed: {
    description:
      'The node is unreachable or `skipWaitForDeleteTimeout` has passed, so the kubelet did not confirm that the pod stopped. The outcome is `forced`, unless EC2 reports the instance as stopped.',
    formatMessage: (details) => `the kubelet does not confirm that it has stopped${details ? `, and ${details}` : ''}`,
  },
  VolumeAttached: {
    description:
      "The pod's volume did not detach from the node within the class 3 timeout. Read the CSI controller's log.",
    formatMessage: (volumeName) => `its PersistentVolume ${volumeName} is still attached to the node`,
  },
  Unverified: {
    description:
      "The pod's replacement was not seen on a node, and a read that would show why failed or was forbidden.",
    formatMessage: (workload) => `its replacement in ${workload} could not be verified, because a read failed`,
  },
  Finalizers: {
    description:
      "The pod's containers have stopped, but finalizers keep the object. Spillway never removes finalizers.",
    formatMessage: (finalizers) => `has stopped, but the object remains until the finalizer ${finalizers} is removed`,
  },
};

export const formatImpact = ({ code, details, workload }: Impact) =>
  IMPACT_TEXTS[code].formatMessage(details, workload);

export const PREEMPTION_LOSSES = { downtime: '0 Ready replicas', unschedulable: 'an unschedulable pod' };

export const REMAINING_REPLICA_CAUSE = 'this pod is not evicted, and stops with the instance';

export const NO_STATEFUL_REPLACEMENT = 'its StatefulSet creates no replacement until then';

export const describeUnmountableVolume = (pvcName?: string) =>
  `no schedulable node can mount PersistentVolumeClaim ${pvcName}`;

export const describeBlockingOrdinal = (podName: string) =>
  `the StatefulSet waits for ${podName}, which is failing to become Ready`;
