import type { V1NetworkPolicy, V1NetworkPolicyPeer, V1Service } from '@kubernetes/client-node';
import { createSelector } from '../model/selector.ts';
import type { SurgeConstraints } from '../model/workload.ts';
import { selectsOnTemplateHash } from '../workloads/surge.ts';
import type { Client } from './client.ts';
import { convertResourceQuota } from './converters.ts';
import { NETWORK_POLICIES, RESOURCE_QUOTAS, SERVICES } from './resources.ts';
import { convertLabelSelector } from './selector-converters.ts';
import { createTolerantConverter } from './tolerant-converter.ts';

function listPolicySelectors({ metadata, spec }: V1NetworkPolicy) {
  // The generated type calls this field `_from`, but the JSON has `from`.
  const ingress = (spec?.ingress ?? []) as { from?: V1NetworkPolicyPeer[] }[];
  const peers = [...ingress.flatMap(({ from = [] }) => from), ...(spec?.egress ?? []).flatMap(({ to = [] }) => to)];
  return [spec?.podSelector, ...peers.map(({ podSelector }) => podSelector)].map((selector) => ({
    object: `NetworkPolicy ${metadata?.name}`,
    selector: convertLabelSelector(selector),
  }));
}

const convertService = createTolerantConverter(({ metadata, spec }: V1Service) => ({
  object: `Service ${metadata?.name}`,
  selector: createSelector(spec?.selector),
}));
const convertNetworkPolicy = createTolerantConverter((policy: V1NetworkPolicy) => ({
  selectors: listPolicySelectors(policy),
}));

export async function readSurgeConstraints(client: Client, namespace: string): Promise<SurgeConstraints> {
  const [serviceSelectors, policies, quotas] = await Promise.all([
    client.list({ ...SERVICES, namespace }, convertService),
    client.list({ ...NETWORK_POLICIES, namespace }, convertNetworkPolicy),
    client.list({ ...RESOURCE_QUOTAS, namespace }, convertResourceQuota),
  ]);
  const selectors = [...serviceSelectors, ...policies.flatMap((policy) => policy.selectors)];
  return { hashSelectors: selectors.filter(({ selector }) => selectsOnTemplateHash(selector)), quotas };
}
