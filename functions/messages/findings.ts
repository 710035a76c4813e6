import { getErrorMessage, SpillwayError } from '../api/errors.ts';
import type { Finding, HealthLayer } from '../api/reports.ts';
import { ENABLED_TAG, getClusterTagKey } from '../api/tags.ts';
import { formatList, sanitizeLine } from './text.ts';
import { REASON_TEXTS } from './wait-reasons.ts';

export const formatFindingLines = ({ layer, message, fix }: Finding) => [
  sanitizeLine(`${layer}: ${message}`),
  ...(fix ? [`fix: ${fix}`] : []),
];

const createFinding = (layer: HealthLayer, level: Finding['level'], message: string, fix?: string): Finding => ({
  layer,
  level,
  message,
  fix,
});

/** A SpillwayError has its own remedy. Any other error gets `defaultFix`. */
export function createErrorFinding(layer: HealthLayer, error: unknown, defaultFix: string, prefix = ''): Finding {
  const { message, remedy } =
    error instanceof SpillwayError ? error.problem : { message: getErrorMessage(error), remedy: defaultFix };
  return createFinding(layer, 'fail', prefix + message, remedy);
}

export const createAwsFinding = (operation: string, error: unknown) =>
  createErrorFinding(
    'aws',
    error instanceof AggregateError ? error.errors[0] : error,
    "if it persists, look for a permissions boundary or a service control policy that denies the call, and read the functions' logs",
    `could not ${operation}: `,
  );

export const CREDENTIALS_FIX = 'check the kubeconfig, and that the function can read its secret';

export const createConnectionFindings = (server: string, username = 'an unnamed user', groups: string[] = []) => [
  createFinding('network', 'ok', `${server} responds`),
  createFinding('tls', 'ok', 'the TLS handshake succeeds'),
  createFinding('identity', 'ok', `authenticated as ${username}, in the groups ${groups.join(', ')}`),
];

export const createPermissionsFinding = (level: Finding['level'], totalCount: number, missing: string) =>
  level === 'ok'
    ? createFinding('permissions', level, `all ${totalCount} permissions are granted`)
    : createFinding('permissions', level, `missing the permission to ${missing}`, REASON_TEXTS.Forbidden.remedy);

export const createProviderIdFinding = (nodeCount: number, namesWithoutId: string[]) =>
  namesWithoutId.length === 0
    ? createFinding('nodes', 'ok', `all ${nodeCount} nodes that were read have a provider ID`)
    : createFinding(
        'nodes',
        'fail',
        `${formatList(namesWithoutId)}: no spec.providerID, which identifies the node of an instance`,
        'run the AWS cloud controller manager, or start the kubelet with --provider-id=aws:///ZONE/INSTANCE',
      );

export const createWrongClusterFinding = (instanceIds: string[]) =>
  createFinding(
    'nodes',
    'fail',
    `no in-service instance of the enrolled groups (${formatList(instanceIds, 3)}) has a node in this cluster, so none would be drained`,
    'check that the kubeconfig secret or the cluster name selects the cluster that these instances join',
  );

export const createHookFinding = (
  group: string,
  hook: string,
  seconds: number,
  state: 'ok' | 'differs' | 'missing',
) => {
  const settings = `HeartbeatTimeout ${seconds} and DefaultResult CONTINUE`;
  const subject = `${group}: lifecycle hook ${hook}`;
  if (state === 'ok') return createFinding('hooks', 'ok', `${subject} has ${settings}`);
  return createFinding(
    'hooks',
    'fail',
    state === 'differs'
      ? `${subject} should have ${settings}`
      : `${subject} is missing, so its instances are not drained`,
    'fix the other failures; the reconciler then sets the hook within a minute',
  );
};

export const createOtherDrainerFinding = (group: string, hook: string) =>
  createFinding(
    'hooks',
    'fail',
    `${group}: another drainer's lifecycle hook, ${hook}, acts on the same nodes`,
    `remove that drainer and its hook, or tag the group ${ENABLED_TAG}=false`,
  );

export const createOtherHookFinding = (group: string, hook: string, seconds: number) =>
  createFinding(
    'hooks',
    'warn',
    `${group}: lifecycle hook ${hook} may also hold instances in Terminating:Wait, for ${seconds}s`,
    'delete the hook if nothing completes its lifecycle actions',
  );

export const TAG_FORMATS = { timeout: 'a duration from 1s to 24h, such as 45m', enabled: 'true or false' };

export const createInvalidTagFinding = (group: string, key: string, value: string | undefined, format: string) =>
  createFinding(
    'groups',
    'fail',
    `${group}: the tag ${key}=${value} is invalid, and is ignored`,
    `set it to ${format}`,
  );

/** Why a group is or is not enrolled. */
export const ENROLLMENT_REASONS = {
  noClusterTag: "it does not have the cluster's tag",
  notListed: 'the groups option does not list it',
  managed: 'EKS drains managed node groups itself; list it in groups to add Spillway',
  notWorker: 'it is not a worker group; list it in groups to enroll it',
  selfManaged: "it is a self-managed group with the cluster's tag",
};
export const describeOperatorPrincipal = (principal: string) => `only ${principal} may change it`;
export const describeEnabledTag = (value: string) => `its tag ${ENABLED_TAG} is ${value}`;
export const describeListedGroup = (glob: string) => `the groups option lists ${glob}`;

export const createEnrollmentFinding = (group: string, enrolled: boolean, reason: string) =>
  createFinding('groups', 'ok', `${group} is ${enrolled ? '' : 'not '}enrolled: ${reason}`);

export const createNoEnrollmentFinding = (cluster: string) =>
  createFinding(
    'groups',
    'fail',
    'no group is enrolled',
    `tag the groups and their instances ${getClusterTagKey(cluster)}, and check the groups option`,
  );

export const createUntaggedFinding = (cluster: string, group: string | undefined, instanceIds: string[]) =>
  createFinding(
    'groups',
    'fail',
    `${group}: ${formatList(instanceIds)}: no cluster tag, which Spot interruptions and operator commands need`,
    `tag the instances ${getClusterTagKey(cluster)}, and set PropagateAtLaunch on the group's tag`,
  );

export function createConcurrencyFinding(limit: number, recommendedLimit: number): Finding {
  const message = `the account's Lambda concurrency limit is ${limit}`;
  return limit >= recommendedLimit
    ? createFinding('lambda', 'ok', message)
    : createFinding(
        'lambda',
        'warn',
        `${message}, so large scale-ins will be slower`,
        `request ${recommendedLimit} or more concurrent executions in Service Quotas`,
      );
}
