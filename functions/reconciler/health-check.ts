import type { ClusterEndpoint } from '../api/drain-state.ts';
import { resolvePolicy } from '../api/policy.ts';
import type { Finding } from '../api/reports.ts';
import { getWindowTagKey } from '../api/tags.ts';
import type { Stack } from '../drain/context.ts';
import { hasClusterTag } from '../drain/group-policy.ts';
import { createAwsFinding, createConcurrencyFinding, createWrongClusterFinding } from '../messages/findings.ts';
import { type GroupWithHooks, isEnrolled } from './enrollment.ts';
import { checkGroups, checkInstanceTags, describeEnrolledInstances } from './group-health.ts';
import { listGroupsWithHooks } from './inventory.ts';
import type { ClusterInspection } from './tasks/inspect-cluster.ts';

/** Each evicting drain occupies one function, and the event router and the reconciler need some more. */
const SPARE_CONCURRENCY = 10;

type Inspection = ClusterInspection & { cluster?: ClusterEndpoint };

/** Inspects the cluster through the `cluster` function, which is the path that drains use. */
export async function invokeInspection(stack: Stack, exhaustive: boolean): Promise<Inspection> {
  try {
    const cluster = await stack.getClusterEndpoint();
    return {
      ...(await stack.invokeClusterTask<ClusterInspection>('InspectCluster', { cluster, exhaustive })),
      cluster,
    };
  } catch (error) {
    return { findings: [createAwsFinding('inspect the cluster', error)] };
  }
}

/** A kubeconfig of another cluster passes every other check, and each drain then finds no node. */
export async function checkClusterMatch(
  stack: Stack,
  groups: GroupWithHooks[],
  { sampledInstanceIds, cluster }: Inspection,
): Promise<Finding[]> {
  const instanceIds = groups
    .filter(({ group }) => isEnrolled(group, stack.settings))
    .flatMap(({ group }) =>
      group.instances.flatMap(({ id, lifecycleState }) => (lifecycleState === 'InService' ? id : [])),
    );
  if (!sampledInstanceIds || instanceIds.length === 0 || instanceIds.some((id) => sampledInstanceIds.includes(id)))
    return [];
  const { nodeCount } = await stack.invokeClusterTask<{ nodeCount: number }>('FindInstanceNodes', {
    cluster,
    instanceIds,
  });
  if (nodeCount > 0) return [];
  const { account, settings, clock } = stack;
  const [instances, nodeInstances] = await Promise.all(
    [instanceIds, sampledInstanceIds].map(account.describeInstances),
  );
  // New instances may still be joining, unless the nodes show that this is another cluster.
  const hasForeignNodes =
    sampledInstanceIds.length > 0 && !nodeInstances?.some(({ tags }) => hasClusterTag(tags, settings));
  const joinedBy = clock.now() - resolvePolicy(settings.policy).joinTimeoutMs;
  return hasForeignNodes || instances?.some(({ launchedAt }) => launchedAt < joinedBy)
    ? [createWrongClusterFinding(instanceIds)]
    : [];
}

async function checkAccount(stack: Stack, inspection: Promise<Inspection>): Promise<Finding[]> {
  const { account, settings } = stack;
  const groups = await listGroupsWithHooks(stack);
  const instances = await describeEnrolledInstances(stack, groups);
  const findings = [
    ...checkGroups(groups, settings),
    ...checkInstanceTags(instances, settings),
    ...(await checkClusterMatch(stack, groups, await inspection)),
  ];
  const sample = instances.find(({ tags }) => hasClusterTag(tags, settings));
  if (sample)
    await account
      .checkTagPermission(sample.id, getWindowTagKey('spot'))
      .catch((error: unknown) =>
        findings.push(createAwsFinding(`tag ${sample.id}, which Spot interruptions and operator commands need`, error)),
      );
  return findings;
}

/** Every check of `spillway doctor --stack`. It changes nothing. */
export async function runHealthChecks(stack: Stack): Promise<Finding[]> {
  const recommendedLimit = resolvePolicy(stack.settings.policy).maxConcurrentDrains + SPARE_CONCURRENCY;
  const inspection = invokeInspection(stack, true);
  const findings = await Promise.all([
    inspection.then((result) => result.findings),
    checkAccount(stack, inspection).catch((error: unknown) => createAwsFinding('describe the groups', error)),
    stack.getConcurrencyLimit().then(
      (limit) => createConcurrencyFinding(limit, recommendedLimit),
      (error: unknown) => createAwsFinding("read Lambda's account settings", error),
    ),
  ]);
  return findings.flat();
}
