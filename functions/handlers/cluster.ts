import { fromEnv } from '@aws-sdk/credential-provider-env';
import { systemClock } from '../api/clock.ts';
import type { ClusterEndpoint } from '../api/drain-state.ts';
import { InvalidInputError } from '../api/errors.ts';
import { inspectWorkloads } from '../drain/tasks/inspect-workloads.ts';
import { type Connection, openConnection } from '../kubernetes/client.ts';
import { createEksConfig } from '../kubernetes/connection/eks-config.ts';
import { invocationProblems } from '../messages/problems/drain.ts';
import { checkLocalVolumes } from '../reconciler/tasks/check-local-volumes.ts';
import { findInstanceNodes } from '../reconciler/tasks/find-instance-nodes.ts';
import { inspectCluster } from '../reconciler/tasks/inspect-cluster.ts';
import { planReboots } from '../reconciler/tasks/plan-reboots.ts';
import { updateNodes } from '../reconciler/tasks/update-nodes.ts';
import { CLUSTER_TASKS } from './cluster-tasks.ts';
import { createHandler, settings } from './middleware.ts';
import { routeTask } from './task-router.ts';

const TASKS = {
  ...CLUSTER_TASKS,
  InspectCluster: inspectCluster,
  UpdateNodes: updateNodes,
  CheckLocalVolumes: checkLocalVolumes,
  PlanReboots: planReboots,
  FindInstanceNodes: findInstanceNodes,
  InspectWorkloads: inspectWorkloads,
};

async function connect(endpoint?: ClusterEndpoint): Promise<Connection> {
  if (settings.kubeconfigSecret) {
    const [{ readSecret }, { parseKubeconfig }] = await Promise.all([
      import('../aws/secrets-manager.ts'),
      import('../kubernetes/connection/kubeconfig.ts'),
    ]);
    return openConnection(parseKubeconfig(await readSecret(settings.kubeconfigSecret)));
  }
  if (!endpoint) throw new InvalidInputError(invocationProblems.MissingCluster());
  const tokenOptions = { ...settings, region: process.env.AWS_REGION ?? '', credentials: fromEnv() };
  return openConnection(createEksConfig(endpoint, tokenOptions));
}

/** The Lambda function that has the Kubernetes identity. */
export const handler = createHandler((event, signal) =>
  routeTask(TASKS, event, { clock: systemClock, signal, connect }),
);
