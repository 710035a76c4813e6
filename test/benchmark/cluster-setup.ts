// Creates the environments, nodes and workloads that the sections measure.
import { setTimeout as sleep } from 'node:timers/promises';
import { range } from 'es-toolkit';
import pMap from 'p-map';
import { startTestEnvironment } from '../testenv/environment.ts';
import { buildDeployment, buildPdb, buildStatefulSet } from '../testenv/kubernetes/manifests.ts';

const MANIFEST_BUILDERS = { Deployment: buildDeployment, StatefulSet: buildStatefulSet };
const SPARE_NODE_COUNT = 3;
const NODE_REGISTRATION_CONCURRENCY = 16;
const CONTROLLER_SETTLE_DELAY_MS = 1000;

/** At the default interval, the lease renewals of hundreds of nodes would saturate a core. */
export const INFREQUENT_HEARTBEATS = { nodeGraceSeconds: 36_000 };

/** Runs `callback` with a cluster and a deployed stack. With `direct`, clients connect without the proxy. */
export async function withDeployedStack(clusterOptions, callback, { direct = true } = {}) {
  const env = await startTestEnvironment({ aws: {}, cluster: clusterOptions, direct });
  try {
    await env.deployStack();
    return await callback(env);
  } finally {
    await env.stop();
  }
}

/** Creates an Auto Scaling group whose nodes are named `NAME-INDEX`. */
export async function createLargeGroup(env, name, nodeCount) {
  const instanceIds = await env.createGroup(name, Array(nodeCount).fill(null));
  await pMap(instanceIds, (instanceId, index) => env.instanceNodes.registerNode(instanceId, `${name}-${index}`), {
    concurrency: NODE_REGISTRATION_CONCURRENCY,
  });
}

/** Returns the name of the node to drain. A distinct `nameSuffix` allows several copies in one cluster. */
export async function deployWorkload(env, implementation, { controllers }, nameSuffix = '') {
  const { cluster } = env;
  const targetNode = `target${nameSuffix}`;
  const spareNodes = range(SPARE_NODE_COUNT).map((index) => `spare-${index}${nameSuffix}`);
  await Promise.all([
    implementation.addTargetNode?.(env, targetNode) ?? cluster.addNode(targetNode),
    env.addNodes(...spareNodes),
  ]);

  const placements = [];
  const pdbs = [];
  let nextSpareIndex = 0;
  for (const controller of controllers.flatMap((spec) => Array(spec.count).fill(spec))) {
    const { kind, namespace, startMs, stopMs, targetPodCount, sparePodCount, pdb } = controller;
    const name = `app-${placements.length}${nameSuffix}`;
    const podCountsByNode = { [targetNode]: targetPodCount };
    for (let podIndex = 0; podIndex < sparePodCount; podIndex++) {
      const spareNode = spareNodes[nextSpareIndex++ % SPARE_NODE_COUNT];
      podCountsByNode[spareNode] = (podCountsByNode[spareNode] ?? 0) + 1;
    }
    placements.push({ manifest: MANIFEST_BUILDERS[kind](name, { namespace, startMs, stopMs }), on: podCountsByNode });
    if (pdb) pdbs.push(buildPdb(name, { namespace, ...pdb }));
  }
  await cluster.placeWorkloads(placements, pdbs);

  // The controllers are still writing Events, and that load must not overlap the measurement.
  await sleep(CONTROLLER_SETTLE_DELAY_MS);
  return targetNode;
}
