import { HOSTNAME_LABEL } from '../../functions/model/node.ts';

export const NAMESPACE = 'spillway-check';

/**
 * One replica on one of `hostnames`, with a `minAvailable: 1` PDB. A Deployment can surge to satisfy the PDB; a
 * StatefulSet cannot, so its eviction is blocked.
 */
export function buildSingletonManifest(
  kind: 'Deployment' | 'StatefulSet',
  name: string,
  hostnames: string[],
  image: string,
): string {
  const metadata = { name, namespace: NAMESPACE };
  const selector = { matchLabels: { app: name } };
  const nodeSelectorTerms = [{ matchExpressions: [{ key: HOSTNAME_LABEL, operator: 'In', values: hostnames }] }];
  const template = {
    metadata: { labels: selector.matchLabels },
    spec: {
      containers: [{ name, image }],
      terminationGracePeriodSeconds: 5,
      affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
    },
  };
  return JSON.stringify({
    apiVersion: 'v1',
    kind: 'List',
    items: [
      {
        apiVersion: 'apps/v1',
        kind,
        metadata,
        spec: { selector, template, ...(kind === 'StatefulSet' && { serviceName: name }) },
      },
      { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata, spec: { selector, minAvailable: 1 } },
    ],
  });
}
