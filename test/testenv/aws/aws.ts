// An AWS account on loopback: moto, behind a simulator for what moto lacks. Nothing in it is specific to Spillway.
import { createIsolatedEnv, createTempDirectory, reservePort } from '../processes.ts';
import { account, region } from './account.ts';
import { createAutoScalingApi } from './auto-scaling.ts';
import { createBackgroundTasks } from './background-tasks.ts';
import { createCloudFormation } from './cloudformation.ts';
import { createCloudWatch } from './cloudwatch.ts';
import { createCustomResources } from './custom-resources.ts';
import { createDeployment } from './deployment.ts';
import { createEc2Api } from './ec2.ts';
import { createEks } from './eks.ts';
import { startEndpoint } from './endpoint.ts';
import { createEventBridge } from './eventbridge.ts';
import { createGroups } from './groups.ts';
import { createIam } from './iam.ts';
import { createInstances } from './instances.ts';
import { createLambda } from './lambda.ts';
import { createLifecycleActions } from './lifecycle-actions.ts';
import { localInterpreter } from './local-interpreter.ts';
import { startMoto } from './moto.ts';
import { createMotoInterpreter } from './moto-interpreter.ts';
import { createSecretsManagerApi } from './secrets-manager.ts';
import { createSnsApi } from './sns.ts';
import { createStepFunctions } from './step-functions.ts';

const INTERPRETERS = { local: localInterpreter, moto: createMotoInterpreter };

// The services call one another, so each gets `cloud` and looks up the others at call time.
async function createCloud(port, interpreter, settings) {
  const directory = createTempDirectory('aws');
  const cloud = { endpoint: `http://127.0.0.1:${port}`, directory, settings, calls: [], denied: [], notifications: [] };
  cloud.moto = await startMoto({ endpointPort: port, directory });
  cloud.background = createBackgroundTasks();
  cloud.stacks = createCloudFormation(cloud);
  cloud.customResources = createCustomResources(cloud);
  cloud.iam = createIam(cloud);
  cloud.cloudWatch = createCloudWatch(cloud);
  cloud.lambda = createLambda(cloud);
  cloud.events = createEventBridge(cloud);
  cloud.stepFunctions = createStepFunctions(cloud, INTERPRETERS[interpreter](cloud));
  cloud.instances = createInstances(cloud);
  cloud.actions = createLifecycleActions(cloud);
  cloud.groups = createGroups(cloud);
  cloud.eks = createEks(cloud);
  return cloud;
}

/**
 * `waitScale` multiplies the sleeps of Wait states and retries, and `hookScale` the timers of lifecycle hooks.
 * Both can be set on the result too, until the next reset.
 */
export async function startAws({ interpreter = 'local', waitScale = 1, hookScale = 1 } = {}) {
  const aws = { account, region, waitScale, hookScale };
  const port = await reservePort();
  const cloud = await createCloud(port, interpreter, aws);
  const endpointServer = await startEndpoint(cloud, port, {
    autoscaling: createAutoScalingApi(cloud),
    cloudformation: cloud.stacks.api,
    ec2: createEc2Api(cloud),
    eks: cloud.eks.api,
    events: cloud.events.api,
    lambda: cloud.lambda.api,
    secretsmanager: createSecretsManagerApi(cloud),
    sns: createSnsApi(cloud),
    states: cloud.stepFunctions.api,
  });

  // The CDK CLI uses path-style S3 URLs only when the host is `localhost`.
  const endpoint = `http://localhost:${port}`;
  const env = createIsolatedEnv({ AWS_ENDPOINT_URL: endpoint, CDK_S3_FORCE_PATH_STYLE: 'true' });
  const credentials = { accessKeyId: env.AWS_ACCESS_KEY_ID, secretAccessKey: env.AWS_SECRET_ACCESS_KEY };
  const clientConfig = { endpoint, region, credentials };

  async function clearState() {
    cloud.background.cancel();
    endpointServer.reset();
    cloud.stepFunctions.reset();
    await cloud.lambda.reset();
    // A function may have started background work just before it was killed.
    cloud.background.cancel();
    cloud.stepFunctions.reset();
    cloud.events.reset();
    cloud.actions.reset();
    cloud.groups.all.clear();
    cloud.instances.all.clear();
    for (const records of [cloud.calls, cloud.denied, cloud.notifications, cloud.cloudWatch.metrics])
      records.length = 0;
    Object.assign(aws, { waitScale, hookScale });
  }

  return Object.assign(aws, {
    endpoint,
    processEnv: env,
    clientConfig,
    getMotoEndpoint: cloud.moto.endpoint,
    ...createDeployment(cloud, { env, clientConfig }),
    listResources: cloud.stacks.resources,

    calls: cloud.calls,
    deniedCalls: cloud.denied,
    assumeRole: cloud.iam.assume,
    intercept: endpointServer.intercept,

    lambda: cloud.lambda.controls,
    metrics: cloud.cloudWatch.metrics,
    listAlarms: cloud.cloudWatch.alarms,
    listExecutions: cloud.stepFunctions.executions,
    waitForExecution: cloud.stepFunctions.waitForExecution,
    events: cloud.events.controls,
    runScheduledRules: cloud.events.runScheduledRules,
    notifications: cloud.notifications,

    ...cloud.groups.controls,
    scheduleMaintenance: cloud.instances.scheduleMaintenance,
    findInstance: (instanceId) => cloud.instances.all.get(instanceId),
    getInstance: cloud.instances.get,
    getLifecycleHooks: (name) => [...cloud.groups.get(name).hooks.values()],
    on: cloud.instances.on,
    lifecycleActions: cloud.actions.all,
    waitForLifecycleCompletion: cloud.actions.waitForCompletion,

    registerCluster: cloud.eks.registerCluster,
    unregisterCluster: cloud.eks.unregisterCluster,
    authenticate: cloud.eks.authenticate,

    /** Keeps stacks, clusters, listeners and warm environments. Like `stop`, it throws any simulator error. */
    async reset() {
      await clearState();
      cloud.background.throwErrors();
    },
    async stop() {
      await clearState();
      await Promise.all([endpointServer.stop(), cloud.lambda.controls.stopIdleEnvironments(), cloud.moto.stop()]);
      cloud.background.throwErrors();
    },
  });
}
