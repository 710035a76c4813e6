import { attempt } from 'es-toolkit';
import * as z from 'zod';
import { createCodec } from './key-map.ts';
import { MAX_TIMEOUT_MS } from './options.ts';
import { timestampSchema } from './timestamp.ts';

export const DRAIN_STATE_ANNOTATION = 'spillway/marks';
/** Set with the annotation, so that a label selector can list the nodes that have one. */
export const DRAIN_STATE_LABEL = 'spillway/marked';
export const LOAD_BALANCER_EXCLUSION_LABEL = 'node.kubernetes.io/exclude-from-external-load-balancers';
export const UPCOMING_DRAIN_TAINT = { key: 'spillway/leaving', effect: 'PreferNoSchedule' };
export const OUT_OF_SERVICE_TAINT = {
  key: 'node.kubernetes.io/out-of-service',
  value: 'spillway',
  effect: 'NoSchedule',
};

// The objects are loose, so that an update preserves the fields of a later release.
const leaseSchema = z.looseObject({
  /** The execution's ARN, or `local:…` for an in-process run. */
  id: z.string(),
  trigger: z.string(),
  action: z.string(),
  startedAt: timestampSchema,
  deadline: timestampSchema,
  /** Absent in format version 1. */
  expiresAt: timestampSchema.optional(),
  /** The process of an in-process run. `hostId` identifies the namespace in which `pid` is valid. */
  holder: z.looseObject({ name: z.string(), hostId: z.string(), pid: z.int32().positive() }).optional(),
  /** What shows whether the destructive step of a dead run is over. */
  step: z
    .looseObject({
      /** The process of `--exec`, or if negative its process group. */
      commandPid: z.int32().optional(),
      /** The boot ID before an expected reboot. */
      bootId: z.string().optional(),
      /** Only an operator, or the command's exit, can say that it is over. */
      needsApproval: z.boolean().optional(),
    })
    .optional(),
  /** The options with which `status` repeats the run's decisions. */
  options: z
    .looseObject({
      podSelector: z.string(),
      onDeadline: z.enum(['force', 'abort']),
      shortTimeoutMs: z.number().min(0).max(MAX_TIMEOUT_MS),
      timeoutMs: z.number().min(0),
      surgeTimeoutMs: z.number().min(0),
      surge: z.boolean(),
      allowDowntime: z.boolean(),
      honorOptOuts: z.boolean(),
      evictDaemonSets: z.boolean(),
      force: z.boolean(),
      deleteEmptydirData: z.boolean(),
    })
    .partial()
    .optional(),
  /**
   * A rollout holds a node that it has not started as `upcoming` (tainted) or `reserved` (cordoned). In `drained`, a
   * destructive step may be running.
   */
  phase: z.enum(['upcoming', 'reserved', 'queued', 'moving', 'stalled', 'drained']),
});

const podRecordSchema = z.looseObject({
  pod: z.string(),
  uid: z.string(),
  reason: z.string(),
  message: z.string(),
  workload: z.string().optional(),
});

/** The pods in `namespace` whose label `key` is `value`, of which `podCount` had a node before the drain. */
const replicaGroupSchema = z.looseObject({
  namespace: z.string(),
  key: z.string(),
  value: z.string(),
  podCount: z.int(),
  /** The name and the short UID of one of them on this node. */
  podName: z.string(),
  podUid: z.string(),
  workload: z.string(),
  /** The pods' ReplicaSet or ReplicationController, if the label alone does not identify it. */
  controllerName: z.string().optional(),
  /** The pod of a StatefulSet was Ready before the drain. */
  wasReady: z.boolean().optional(),
});

/** The PVC `key`, and a pod of the node that used it. Both names have the form `namespace/name`. */
const evictedPvcSchema = z.looseObject({ key: z.string(), pod: z.string(), podUid: z.string() });

const drainStateSchema = z.looseObject({
  version: z.number(),
  leases: z.array(leaseSchema),
  /** Spillway set the cordon, the exclusion label or the out-of-service taint, and must remove it. */
  ownsCordon: z.boolean().optional(),
  ownsExclusionLabel: z.boolean().optional(),
  ownsOutOfServiceTaint: z.boolean().optional(),
  /** An instance refresh will replace this node. */
  outdated: z.boolean().optional(),
  /** A finished drain left the node cordoned and excluded from load balancers, as requested. */
  keptDrained: z.boolean().optional(),
  /** Since when the node has been excluded from load balancers. */
  excludedAt: timestampSchema.optional(),
  cordonedAt: timestampSchema.optional(),
  /** When a drain first listed the cordoned nodes. It is the tie-break between concurrent drains. */
  observedAt: timestampSchema.optional(),
  evictionStartedAt: timestampSchema.optional(),
  /** Short UIDs of the pods that were on the node at `evictionStartedAt` and could be mistaken for returned pods. */
  initialPodUids: z.array(z.string()).optional(),
  /** The pods that returned to the node, and are evicted once more before a destructive step. */
  returnedPods: z.array(z.looseObject({ uid: z.string(), owner: z.string() })).optional(),
  /** The number of pods to evict at `evictionStartedAt`. */
  podCount: z.int().optional(),
  replicaGroups: z.array(replicaGroupSchema).optional(),
  /** Written before the evictions, so that a later pass or run knows whose detach to wait for. */
  evictedPvcs: z.array(evictedPvcSchema).optional(),
  /** Written before the request is sent, so that a crash cannot turn a forced drain into a clean one. */
  forcedPods: z.array(podRecordSchema).optional(),
  impacts: z.array(podRecordSchema).optional(),
});

export type DrainLease = z.output<typeof leaseSchema>;
export type ReplicaGroup = z.output<typeof replicaGroupSchema>;
export type EvictedPvc = z.output<typeof evictedPvcSchema>;
export type NodeDrainState = z.output<typeof drainStateSchema>;

export const EMPTY_DRAIN_STATE: NodeDrainState = { version: 1, leases: [] };

const codec = createCodec<NodeDrainState>({
  leases: 'claims',
  ownsCordon: 'cordoned',
  ownsExclusionLabel: 'excluded',
  ownsOutOfServiceTaint: 'outOfService',
  keptDrained: 'held',
  observedAt: 'lookedAt',
  evictionStartedAt: 'evictingAt',
  initialPodUids: 'firstPods',
  forcedPods: 'forced',
  impacts: 'lost',
});

/** An invalid annotation parses as an empty state, so that restoring the node removes it. `error` says why. */
export function parseDrainState(annotation: string): { state: NodeDrainState; error?: string } {
  const [syntaxError, json] = attempt(() => JSON.parse(annotation) as unknown);
  if (syntaxError) return { state: EMPTY_DRAIN_STATE, error: 'it is not JSON' };
  const { data, error } = drainStateSchema.safeParse(codec.decode(json));
  const issue = error?.issues[0];
  return { state: data ?? EMPTY_DRAIN_STATE, error: issue && `${z.core.toDotPath(issue.path)}: ${issue.message}` };
}

export const formatDrainState = (state: NodeDrainState) => JSON.stringify(codec.encode(state));

/** Whether the lease's drain has cordoned the node and not finished evicting. */
export const isEvictionLease = ({ phase }: DrainLease) =>
  phase === 'queued' || phase === 'moving' || phase === 'stalled';
