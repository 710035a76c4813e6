// A custom resource that owns a ReplicaSet, as in Argo Rollouts. No controller runs, so its status never changes.
import { waitUntil } from '../processes.ts';

export const ROLLOUT_API_VERSION = 'argoproj.io/v1alpha1';
export const ROLLOUT_TEMPLATE_HASH = '6b8f7c9d4';

const ROLLOUT_CRD = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'rollouts.argoproj.io' },
  spec: {
    group: 'argoproj.io',
    scope: 'Namespaced',
    names: { kind: 'Rollout', plural: 'rollouts' },
    versions: [
      {
        name: 'v1alpha1',
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
        subresources: {
          scale: {
            specReplicasPath: '.spec.replicas',
            statusReplicasPath: '.status.replicas',
            labelSelectorPath: '.status.selector',
          },
        },
      },
    ],
  },
};

export function buildRolloutReplicaSet({ apiVersion, kind, metadata: { name, namespace, uid }, spec }) {
  const addHash = (labels) => ({ ...labels, 'rollouts-pod-template-hash': ROLLOUT_TEMPLATE_HASH });
  const labels = addHash(spec.template.metadata.labels);
  const ownerReferences = [{ apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true }];
  return {
    apiVersion: 'apps/v1',
    kind: 'ReplicaSet',
    metadata: { name: `${name}-${ROLLOUT_TEMPLATE_HASH}`, namespace, labels, ownerReferences },
    spec: {
      replicas: spec.replicas,
      minReadySeconds: spec.minReadySeconds,
      selector: { matchLabels: addHash(spec.selector.matchLabels) },
      template: { ...spec.template, metadata: { ...spec.template.metadata, labels } },
    },
  };
}

/** Creates the CRD, the Rollout and its ReplicaSet. */
export async function applyRollout(api, manifest) {
  await api.apply(ROLLOUT_CRD);
  await waitUntil('the Rollout CRD to be served', () => api.getPath(manifest));
  const { replicas, selector } = manifest.spec;
  const status = { replicas, selector: `app=${selector.matchLabels.app}` };
  const [rollout] = await api.apply({ ...manifest, status });
  await api.apply(buildRolloutReplicaSet(rollout));
}
