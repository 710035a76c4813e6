// Runs the forecast on pods that are written as manifests, so that the converter is tested with the filters.
import { convertPod } from '../../../functions/kubernetes/converters.ts';
import { forecastPlacement } from '../../../functions/scheduling/forecast.ts';
import { explainPlacement } from '../../../functions/scheduling/placement-failure.ts';
import { createClusterState, createSchedulableNode } from '../factories.ts';

export const ZONE = 'topology.kubernetes.io/zone';
export const HOSTNAME = 'kubernetes.io/hostname';

/** Its `app` label is `name` up to the first hyphen. */
export const createSpecPod = (name, { metadata, status, ...spec } = {}, overrides?) => ({
  ...convertPod({
    metadata: { name, uid: name, namespace: 'shop', labels: { app: name.split('-')[0] }, ...metadata },
    spec: { containers: [], ...spec },
    status,
  }),
  volumes: [],
  ...overrides,
});

export const createContainer = (requests, fields?) => ({ name: 'main', resources: { requests }, ...fields });
export const requestResources = (requests) => ({ containers: [createContainer(requests)] });
export const createTerm = (app, topologyKey, fields?) => ({
  labelSelector: { matchLabels: { app } },
  topologyKey,
  ...fields,
});
export const requireAffinity = (kind, ...terms) => ({
  affinity: { [kind]: { requiredDuringSchedulingIgnoredDuringExecution: terms } },
});
export const requireSpread = (fields?) => ({
  topologySpreadConstraints: [createTerm('web', ZONE, { maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule', ...fields })],
});

/** Nodes `a`, `b` and `c`, in `zone-1`, `zone-2` and `zone-2`. `nodeOverrides` is by node name. */
export const createNodes = (nodeOverrides = {}) =>
  Object.entries({ a: 'zone-1', b: 'zone-2', c: 'zone-2' }).map(([name, zone]) =>
    createSchedulableNode(name, { zone, ...nodeOverrides[name] }),
  );

export function runForecast(pods, { nodes, existing, ...contents } = {}) {
  const cluster = createClusterState(createNodes(nodes), existing, contents);
  const forecast = forecastPlacement(pods, cluster);
  const failures = pods.map((pod) => explainPlacement(pod, forecast.placements.get(pod.uid), cluster));
  return { ...forecast, cluster, failures, results: pods.map(({ uid }) => forecast.placements.get(uid).result) };
}
