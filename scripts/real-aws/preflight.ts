import type { V1Node } from '@kubernetes/client-node';
import { findDeployedStack } from '../../cli/deployed-stack.ts';
import { RefusedError, SpillwayError } from '../../functions/api/errors.ts';
import { createAccountApi } from '../../functions/aws/account.ts';
import { parseProviderId } from '../../functions/kubernetes/converters.ts';
import { HOSTNAME_LABEL } from '../../functions/model/node.ts';
import type { CommandRunner } from './commands.ts';
import { NAMESPACE } from './manifests.ts';

export const STACK_NAME = 'SpillwayCheck';
/** Two nodes are terminated, and the third receives their pods. */
const MIN_NODE_COUNT = 3;

const createRefusal = (message: string, remedy: string) =>
  new RefusedError({ code: 'PreflightFailed', message, remedy });

export interface CheckOptions {
  cluster: string;
  group: string;
  image: string;
  context?: string;
  yes?: boolean;
}

/** Reads the Auto Scaling group and its nodes. Throws if the checks would modify an existing hook, namespace or stack. */
export async function runPreflightChecks(options: CheckOptions, { runKubectl }: CommandRunner) {
  const account = createAccountApi();
  const group = await account.describeGroup(options.group);
  if (!group)
    throw createRefusal(
      `Auto Scaling group ${options.group} does not exist`,
      'check --group, AWS_PROFILE and AWS_REGION',
    );
  const { items: nodes }: { items: V1Node[] } = JSON.parse(await runKubectl(['get', 'nodes', '--output=json']));
  const instanceIdsByNode = new Map<string, string>();
  for (const { metadata, spec } of nodes) {
    const member = group.instances.find(({ id }) => id === parseProviderId(spec?.providerID));
    if (metadata?.name && member?.lifecycleState === 'InService' && !spec?.unschedulable)
      instanceIdsByNode.set(metadata.name, member.id);
  }
  if (instanceIdsByNode.size < MIN_NODE_COUNT)
    throw createRefusal(
      `the kubeconfig's cluster has ${instanceIdsByNode.size} schedulable nodes in Auto Scaling group ${group.name}, and the check requires ${MIN_NODE_COUNT}`,
      "check --context, or increase the group's desired capacity",
    );

  const hostnames = nodes.flatMap(({ metadata }) =>
    instanceIdsByNode.has(metadata?.name ?? '') ? (metadata?.labels?.[HOSTNAME_LABEL] ?? []) : [],
  );

  const [existingHook] = await account.listLifecycleHooks(group.name);
  if (existingHook)
    throw createRefusal(
      `Auto Scaling group ${group.name} already has the lifecycle hook ${existingHook.name}`,
      'use a self-managed group with no lifecycle hooks',
    );
  if (await runKubectl(['get', 'namespace', NAMESPACE, '--ignore-not-found']))
    throw createRefusal(`namespace ${NAMESPACE} already exists`, 'delete it');
  const existingStack = await findDeployedStack(STACK_NAME).catch((error: Error) =>
    error instanceof SpillwayError && error.problem.code === 'StackNotFound' ? undefined : Promise.reject(error),
  );
  if (existingStack) throw createRefusal(`stack ${STACK_NAME} already exists`, 'delete it');

  const originalSize = { MinSize: group.minSize, MaxSize: group.maxSize, DesiredCapacity: group.desiredCapacity };
  return { ...options, account, originalSize, instanceIdsByNode, hostnames };
}

export type CheckTarget = Awaited<ReturnType<typeof runPreflightChecks>>;
