import * as z from 'zod';
import { HOUR_MS, parseDuration, SECOND_MS } from './duration.ts';

export const MAX_NODE_COUNT = 1000;
/** With the requeue delays of a drain, this keeps an execution under half of its 25,000 history events. */
export const MAX_TIMEOUT_MS = 24 * HOUR_MS;

function describeInvalidDuration(value: unknown): string {
  const text = String(value).trim();
  return /^\d+(\.\d+)?$/.test(text)
    ? `${text} has no unit: write ${text}s or ${text}m`
    : `${JSON.stringify(value)} is not a duration such as 90s, 10m or 1h30m`;
}

/** A duration option stays text; `resolvePolicy` converts it to milliseconds. */
export const createDurationSchema = (minMs = 0, maxMs = MAX_TIMEOUT_MS) =>
  z.string({ error: ({ input }) => describeInvalidDuration(input) }).superRefine((text, context) => {
    const durationMs = parseDuration(text);
    if (durationMs === undefined) context.addIssue(describeInvalidDuration(text));
    else if (durationMs < minMs || durationMs > maxMs)
      context.addIssue(`${text} is not between ${minMs / SECOND_MS}s and ${maxMs / HOUR_MS}h`);
  });

/** An enum that ignores letter case and surrounding spaces. */
const createEnumSchema = <const Values extends readonly [string, ...string[]]>(...values: Values) =>
  z.preprocess((value) => (typeof value === 'string' ? value.trim().toLowerCase() : value), z.enum(values));

/** Options of the stack's policy that a manual execution can also set. */
const drainFields = {
  timeout: createDurationSchema(SECOND_MS).describe('The maximum duration of the drain of one node.'),
  onDeadline: createEnumSchema('force', 'abort').describe(
    'Whether pods that are still blocked near the deadline are force-deleted, or the drain is aborted. The drain of a terminating instance always forces.',
  ),
  batchSize: z.int().min(1).max(200).describe('The maximum number of concurrent eviction requests per node.'),
  surge: z
    .boolean()
    .describe(
      "Start the replacement pod before evicting a Deployment's last Ready replica or a pod that a PDB blocks.",
    ),
  surgeTimeout: createDurationSchema().describe(
    'How long a class 3 wait lasts without progress. It is extended for a pod that starts slowly, and is at most a third of `timeout`.',
  ),
  allowDowntime: z
    .boolean()
    .describe(
      'Evict a last Ready replica whose replacement lacks capacity or does not become Ready, without waiting until the deadline.',
    ),
  honorOptOuts: z
    .boolean()
    .describe("Leave pods with other tools' do-not-evict annotations running until their force-delete time."),
  deleteEmptydirData: z
    .boolean()
    .describe(
      'Let a manual action or a scheduled reboot evict pods with emptyDir volumes, which deletes their data. Not valid in `overrides`.',
    ),
  evictDaemonSets: z.boolean().describe('Evict DaemonSet pods too, in the last eviction group.'),
  loadBalancerDelay: createDurationSchema().describe(
    'How long load balancers with instance targets get to deregister the node.',
  ),
  maxConcurrentDrains: z
    .int()
    .min(1)
    .max(1000)
    .describe('The maximum number of nodes that evict pods concurrently. Stalled drains do not count.'),
  joinTimeout: createDurationSchema(SECOND_MS).describe('How long a new or rebooted node may take to become Ready.'),
};

/** Options that apply only to drains that an AWS event starts. */
const automaticFields = {
  shortTimeout: createDurationSchema(SECOND_MS).describe(
    'The timeout when no schedulable node will remain, and how long PDBs and annotations hold on an unreachable node.',
  ),
  launchGate: z
    .boolean()
    .describe('Hold a new instance in `Pending:Wait` until its node is Ready, and abandon it after `joinTimeout`.'),
  maintenanceLead: createDurationSchema().describe(
    'How long before a scheduled event, in addition to `timeout`, the instance is replaced or its node is drained.',
  ),
};

export const policySchema = z.strictObject({ ...drainFields, ...automaticFields }).partial();
export type PolicyOptions = z.output<typeof policySchema>;

/** Overrides do not apply to manual actions, so `deleteEmptydirData: false` in one would protect nothing. */
export const overrideSchema = policySchema.omit({ deleteEmptydirData: true });

export const clusterNameSchema = z
  .string()
  .trim()
  .regex(/^[A-Za-z0-9][\w.-]{0,99}$/, 'expected up to 100 letters, digits, dots, hyphens and underscores');

const nameSchema = z.string().trim().min(1).max(260);
const NODE_PREFIX = /^(nodes?|no)\//i;
export const nodeTargetSchema = nameSchema.refine((text) => text.replace(NODE_PREFIX, '') !== '', {
  error: ({ input }) => `"${String(input)}" has no node name`,
});

const manualFields = {
  action: createEnumSchema('drain', 'uncordon', 'maintain', 'restart', 'replace', 'retire').describe(
    'The action to run on the nodes.',
  ),
  nodes: z
    .array(nodeTargetSchema)
    .min(1)
    .max(MAX_NODE_COUNT)
    .describe('Node names (also `node/NAME`) or instance IDs.'),
  force: z.boolean().describe('Evict running pods that have no owner reference. Nothing recreates them.'),
  deleteLocalVolumeData: z
    .boolean()
    .describe('Let `replace` and `retire` terminate an instance that holds a local PersistentVolume.'),
  ignoreDaemonsets: z.boolean().describe('Skip DaemonSet pods. When false, a node that has one is refused.'),
  gracePeriod: z.int().min(1).describe("The grace period in seconds, instead of each pod's own."),
  podSelector: z.string().trim().min(1).max(4096).describe('Evict only the pods that match this label selector.'),
  skipWaitForDeleteTimeout: z
    .int()
    .min(0)
    .describe('Stop waiting for a pod this many seconds after its grace period has ended.'),
  takeOver: z.boolean().describe('Take a node from a run that is still alive, or whose destructive step may be.'),
  waitForReboot: z.boolean().describe('Make `maintain` wait for a new boot ID too.'),
  keepCordon: z.boolean().describe('Leave a node cordoned when its drain is aborted.'),
  leaveLoadBalancers: z
    .boolean()
    .describe('Exclude the node from external load balancers. The default is true for every action except `drain`.'),
  approve: createEnumSchema('both', 'after').describe(
    'When `maintain` waits for approval: before the drain and after the maintenance, or only after it.',
  ),
};

const rolloutFields = {
  selector: z.string().trim().min(1).max(4096).describe('A label selector for nodes.'),
  group: nameSchema.describe('An Auto Scaling group or a node group.'),
  dryRun: z.boolean().describe('Only plan. With no targets, each node of the cluster is planned separately.'),
  maxUnavailable: z
    .union(
      [z.int().min(1), z.string().regex(/^([1-9]\d?|100)%$/, 'expected a percentage from 1% to 100%')],
      'expected a count from 1, or a percentage like 25%',
    )
    .describe('The number of nodes in a batch: a count or a percentage of the targets, at most 40.'),
  pause: createDurationSchema().describe('The delay between batches of nodes.'),
  byZone: z.boolean().describe('Finish one Availability Zone before starting the next.'),
  capacityCheck: z.boolean().describe('Refuse to `retire` a group whose pods do not fit on the remaining nodes.'),
  resume: z
    .string()
    .trim()
    .max(16_384)
    .describe('The resume token of an earlier run, whose finished nodes are skipped.'),
};

/** The input of the rollout state machine. The CLI converts its flags to this. */
export const rolloutRequestSchema = z.strictObject({ ...manualFields, ...rolloutFields, ...drainFields }).partial();
export type RolloutRequest = z.output<typeof rolloutRequestSchema>;
export type Action = NonNullable<RolloutRequest['action']>;

/** The input of the drain state machine. Only the event router sets `trigger`, and only a rollout sets `parent`. */
export const drainRequestSchema = z
  .strictObject({
    ...manualFields,
    ...drainFields,
    trigger: z.enum(['hook', 'spot', 'down', 'launch', 'scheduled']),
    parent: z.strictObject({
      id: z.string(),
      uid: z.string(),
      instanceId: z.string().optional(),
      reserved: z.boolean().optional(),
    }),
  })
  .partial()
  .extend({
    nodes: z.tuple(
      [nodeTargetSchema],
      'expected one node name or instance ID; the rollout state machine takes several',
    ),
  });
export type DrainRequest = z.output<typeof drainRequestSchema>;
export type Trigger = NonNullable<DrainRequest['trigger']> | 'manual';

const INSTANCE_ID = /^i-([0-9a-f]{8}|[0-9a-f]{17})$/;

/** Parses a node name, `node/NAME` or an instance ID. None of them can contain an upper-case letter. */
export function parseNodeTarget(text: string): { name?: string; instanceId?: string } {
  const target = text.toLowerCase();
  return INSTANCE_ID.test(target) ? { instanceId: target } : { name: target.replace(NODE_PREFIX, '') };
}
