import { defineProblems, type Problem } from '../../api/errors.ts';
import { MAX_NODE_COUNT } from '../../api/options.ts';
import { formatCount, formatList } from '../text.ts';

export const requestProblems = defineProblems({
  MultipleTargetKinds: () => ({
    message: 'node names, a selector and a group cannot be combined',
    remedy: 'give only one of them',
  }),
  GroupRequired: (action: string) => ({
    message: `${action} applies to a whole group`,
    remedy: 'name it with --group',
  }),
  NoTargets: () => ({ message: 'no nodes are named', remedy: 'give node names, instance IDs, a selector or a group' }),
  PodSelectorNotAllowed: (action: string) => ({
    message: `${action} would kill the pods that the pod selector does not match`,
    remedy: 'omit the pod selector, or use drain',
  }),
  ResumeNotAllowed: (action: string) => ({
    message: `${action} cannot resume, because the skipped nodes would be terminated undrained`,
    remedy: 'omit resume',
  }),
  InvalidSelector: (selector: string, cause?: string) => ({
    message: `the selector "${selector}" is invalid: ${cause}`,
    remedy: 'write it like role=worker,zone!=a',
  }),
  NoMatchingNodes: (selector: string) => ({
    message: `no node matches the selector "${selector}"`,
    remedy: 'list the labels with `kubectl get nodes --show-labels`',
  }),
  TooManyNodes: (nodeCount: number) => ({
    message: `${nodeCount} nodes exceed the limit of one rollout`,
    remedy: `narrow the targets. The limit is ${MAX_NODE_COUNT}, or fewer with very long names`,
  }),
  MissingProviderId: (nodes: string[], action: string) => ({
    message: `${formatList(nodes)} ${nodes.length === 1 ? 'has' : 'have'} no EC2 provider ID, which ${action} needs`,
    remedy: 'use `spillway maintain` with a kubeconfig instead of a stack',
  }),
  NodeRefused: (node: string, refusal: Problem) => ({ message: `${node}: ${refusal.message}`, remedy: refusal.remedy }),
  InsufficientCapacity: (pods: string[], cause: string) => ({
    message: `${formatList(pods)} would be unschedulable: ${cause}`,
    remedy: 'add nodes first, or pass --no-capacity-check if an autoscaler will add them',
  }),
});

export const groupProblems = defineProblems({
  GroupLookupFailed: (group: string, cause: string) => ({
    message: `cannot describe group ${group} in AWS: ${cause}`,
    remedy: 'check the name, and set AWS credentials and a Region',
  }),
  GroupNotFound: (group: string, searchedCluster: boolean) => ({
    message: `there is no group ${group}${searchedCluster ? ' in the cluster' : ''}`,
    remedy: 'give the name of an Auto Scaling group or a node group',
  }),
  AmbiguousGroup: (group: string, matches: string[]) => ({
    message: `${group} matches several groups: ${matches.join(', ')}`,
    remedy: 'give the name of one Auto Scaling group',
  }),
  GroupWithoutNodes: (group: string) => ({
    message: `group ${group} has no node in this cluster`,
    remedy: 'check the group and the cluster',
  }),
  InstanceNotJoined: (instanceId: string, group: string | undefined, joinDeadline: string) => ({
    message: `${instanceId} of group ${group} has no node yet, and would be terminated undrained`,
    remedy: `run the command again when it has joined, or after ${joinDeadline}, when --join-timeout ends`,
  }),
  GroupDeleted: (group?: string) => ({ message: `group ${group} no longer exists`, remedy: 'no action is needed' }),
  GroupScaledOut: (group: string) => ({
    message: `group ${group} launched an instance after the plan was made`,
    remedy: 'run the command again',
  }),
  NodesNotEmpty: (nodes: string[]) => ({
    message: `${formatList(nodes)} was uncordoned or received pods after each of its drains, so the group was not scaled to zero`,
    remedy: 'stop what uncordons the node or binds pods to it, and run the command again',
  }),
  GroupNotEmpty: (group: string, instanceCount: number) => ({
    message: `group ${group} is scaled to zero but still has ${formatCount(instanceCount, 'instance')}`,
    remedy: 'check for scale-in protection and other lifecycle hooks',
  }),
});
