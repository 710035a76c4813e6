import type { V1ResourceQuota } from '@kubernetes/client-node';
import type { ResourceQuota } from '../model/workload.ts';
import type { Client } from './client.ts';
import { convertResourceQuota } from './converters.ts';
import { ignoreStatusCodes } from './errors.ts';
import { RESOURCE_QUOTAS } from './resources.ts';

/** By namespace, the quotas whose usage is above a limit, as after that limit was lowered. Empty after a 403. */
export async function listExceededQuotas(client: Client): Promise<Map<string, ResourceQuota[]>> {
  const quotas = await client
    .list(RESOURCE_QUOTAS, (item: V1ResourceQuota) => {
      const quota = convertResourceQuota(item);
      const isExceeded = quota && Object.values(quota.remaining).some((amount) => amount < 0);
      return isExceeded ? { ...quota, namespace: item.metadata?.namespace ?? '' } : undefined;
    })
    .catch(ignoreStatusCodes(403));
  return Map.groupBy(quotas ?? [], ({ namespace }) => namespace);
}
