import type { V1Node } from '@kubernetes/client-node';
import type { ClusterEndpoint } from '../../api/drain-state.ts';
import type { ReasonCode } from '../../api/reason-codes.ts';
import type { Finding, HealthLayer } from '../../api/reports.ts';
import { useClient } from '../../drain/cluster-client.ts';
import type { ClusterContext } from '../../drain/context.ts';
import { getUserInfo, isRequestAllowed } from '../../kubernetes/access-reviews.ts';
import type { Client } from '../../kubernetes/client.ts';
import { parseProviderId } from '../../kubernetes/converters.ts';
import { ClusterError, ignoreStatusCodes } from '../../kubernetes/errors.ts';
import { listNodesWithDrainState } from '../../kubernetes/nodes.ts';
import { isOptionalPermission, PERMISSIONS } from '../../kubernetes/rbac.ts';
import { formatPermission, NODES } from '../../kubernetes/resources.ts';
import {
  CREDENTIALS_FIX,
  createConnectionFindings,
  createErrorFinding,
  createPermissionsFinding,
  createProviderIdFinding,
} from '../../messages/findings.ts';
import { formatList } from '../../messages/text.ts';
import type { Node } from '../../model/node.ts';
import type { LeasedNode } from '../stale-state.ts';

/** The reconciler runs every minute, so it reads only this many nodes. `doctor` reads all of them. */
const SAMPLE_SIZE = 50;
const LAYERS: Partial<Record<ReasonCode, HealthLayer>> = {
  UntrustedCertificate: 'tls',
  Unauthorized: 'identity',
  Forbidden: 'permissions',
};

export interface ClusterInspection {
  findings: Finding[];
  /** Undefined if the nodes could not be listed. */
  leasedNodes?: LeasedNode[];
  /** The instances of the first nodes. */
  sampledInstanceIds?: string[];
}

async function checkPermissions(client: Client, exhaustive: boolean): Promise<Finding> {
  const requests = PERMISSIONS.flatMap(([ref, verbs]) => verbs.map((verb) => ({ verb, ...ref })));
  const allowed = await Promise.all(requests.map((request) => isRequestAllowed(client, request)));
  const denied = requests.filter((_, index) => !allowed[index]);
  const level = denied.length === 0 ? 'ok' : denied.every(isOptionalPermission) ? 'warn' : 'fail';
  return createPermissionsFinding(
    level,
    requests.length,
    formatList(denied.map(formatPermission), exhaustive ? Infinity : 5),
  );
}

async function checkProviderIds(client: Client, exhaustive: boolean) {
  const namesWithoutId: string[] = [];
  const instanceIds: string[] = [];
  let nodeCount = 0;
  for await (const { items } of client.listPages<V1Node>(NODES, exhaustive ? undefined : SAMPLE_SIZE)) {
    nodeCount += items.length;
    namesWithoutId.push(...items.filter(({ spec }) => !spec?.providerID).map(({ metadata }) => metadata?.name ?? ''));
    instanceIds.push(...items.flatMap(({ spec }) => parseProviderId(spec?.providerID) ?? []));
    if (!exhaustive) break;
  }
  return {
    finding: createProviderIdFinding(nodeCount, namesWithoutId),
    instanceIds: instanceIds.slice(0, SAMPLE_SIZE),
  };
}

function convertToLeasedNode({ name, uid, instanceId, unschedulable, bootId, ready, drainState }: Node): LeasedNode {
  const { leases = [], keptDrained, outdated } = drainState ?? {};
  return { name, uid, instanceId, unschedulable, bootId, ready, leases, keptDrained, outdated };
}

/** Checks the network, TLS, identity, permissions and nodes in that order, and stops at the first error. */
export async function inspectCluster(
  { cluster, exhaustive = false }: { cluster?: ClusterEndpoint; exhaustive?: boolean },
  context: ClusterContext,
): Promise<ClusterInspection> {
  const findings: Finding[] = [];
  try {
    return await useClient(context, cluster, async (client) => {
      const { username, groups } = await getUserInfo(client);
      findings.push(
        ...createConnectionFindings(client.server, username, groups),
        await checkPermissions(client, exhaustive),
      );
      const [providerIds, nodes] = await Promise.all([
        checkProviderIds(client, exhaustive).catch(ignoreStatusCodes(403)),
        exhaustive ? undefined : listNodesWithDrainState(client).catch(ignoreStatusCodes(403)),
      ]);
      return {
        findings: providerIds ? [...findings, providerIds.finding] : findings,
        sampledInstanceIds: providerIds?.instanceIds,
        leasedNodes: nodes?.map(convertToLeasedNode),
      };
    });
  } catch (error) {
    const layer = error instanceof ClusterError ? (LAYERS[error.waitReason.code] ?? 'network') : 'identity';
    return { findings: [...findings, createErrorFinding(layer, error, CREDENTIALS_FIX)] };
  }
}
