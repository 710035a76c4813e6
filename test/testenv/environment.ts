// A cluster linked to an AWS account, with Spillway as it ships: from dist/, under its own RBAC role.
import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { AutoScalingClient, TerminateInstanceInAutoScalingGroupCommand } from '@aws-sdk/client-auto-scaling';
import { SFNClient, StartExecutionCommand } from '@aws-sdk/client-sfn';
import { stringify } from 'yaml';
import { startAws } from './aws/aws.ts';
import { getNodeCommand } from './cli-arguments.ts';
import { isReport } from './drain-records.ts';
import { createExecRecorder } from './exec-commands.ts';
import { RUN_GROUP_PREFIX } from './kubernetes/audit.ts';
import { startCluster } from './kubernetes/cluster.ts';
import { createIsolatedEnv, createTempDirectory, repositoryRoot, runCommand, waitUntil } from './processes.ts';

export const CLUSTER_NAME = 'demo';
export const STACK_NAME = `Spillway-${CLUSTER_NAME}`;
export const CLI_PATH = join(repositoryRoot, 'dist', 'spillway.js');
export const CDK_APP_PATH = join(repositoryRoot, 'dist', 'app.js');

/** Applies what `spillway rbac` prints, and returns a kubeconfig with only those permissions. */
export async function applyRbac(cluster, { group = 'spillway', flags = [] } = {}) {
  const { code, stdout, stderr } = await runCommand(process.execPath, [CLI_PATH, 'rbac', ...flags]);
  if (code !== 0) throw new Error(`spillway rbac failed: ${stderr}`);
  await cluster.apply(stdout);
  const kubeconfig = cluster.createKubeconfig({ user: group, groups: [group] });
  await waitUntil(
    'the role to take effect',
    async () => (await runCommand('kubectl', ['--kubeconfig', kubeconfig, 'get', 'nodes'])).code === 0,
  );
  return kubeconfig;
}

/** Runs the CDK app on a `spillway.yaml` with these contents. Returns the cloud assembly's directory. */
export async function synthesizeApp(config) {
  const directory = createTempDirectory('app');
  writeFileSync(join(directory, 'spillway.yaml'), stringify(config));
  const assembly = join(directory, 'cdk.out');
  const { code, stderr } = await runCommand(process.execPath, [CDK_APP_PATH], {
    cwd: directory,
    env: createIsolatedEnv({ CDK_OUTDIR: assembly }),
  });
  if (code !== 0) throw new Error(`The app failed: ${stderr}`);
  return assembly;
}

/** Keeps a Node in step with each instance. `autoRegister` decides whether instances launched later get one. */
function linkInstancesToNodes(aws, cluster) {
  const nodeNames = new Map();
  const pendingOperations = new Set();
  const registrations = new Map();

  function trackOperation(operation) {
    pendingOperations.add(operation);
    return operation.finally(() => pendingOperations.delete(operation));
  }

  function registerNode(instanceId, name, options) {
    nodeNames.set(instanceId, name);
    registrations.set(instanceId, trackOperation(cluster.addNode(name, { instanceId, ...options })));
    return registrations.get(instanceId);
  }

  // An operation that overtook the registration would leave a Node with no instance behind it.
  function onInstanceEvent(eventName, updateNode) {
    aws.on(eventName, ({ instanceId }) => {
      const name = nodeNames.get(instanceId);
      return name && trackOperation(Promise.resolve(registrations.get(instanceId)).then(() => updateNode(name)));
    });
  }

  const instanceNodes = { nodeNames, pendingOperations, registerNode, autoRegister: true, rebootOptions: {} };
  aws.on(
    'launched',
    ({ instanceId, group, zone }) =>
      instanceNodes.autoRegister &&
      registerNode(instanceId, `${group}-${instanceId.slice(-4)}`, { zone, labels: { group } }),
  );
  onInstanceEvent('terminated', (name) => cluster.removeNode(name));
  onInstanceEvent('stopped', (name) => cluster.stopNode(name));
  onInstanceEvent('started', (name) => cluster.startNode(name));
  onInstanceEvent('rebooted', (name) => cluster.rebootNode(name, instanceNodes.rebootOptions));
  return instanceNodes;
}

function createAwsControls(env, aws) {
  const { cluster } = env;
  const autoScaling = new AutoScalingClient(aws.clientConfig);
  const sfn = new SFNClient(aws.clientConfig);
  const instanceNodes = linkInstancesToNodes(aws, cluster);
  const deployedStack = { settings: {} };

  return {
    aws,
    autoScaling,
    sfn,
    instanceNodes,
    deployedStack,

    /** Deploys or updates the stack. `settings` is the cluster's entry in `spillway.yaml`. */
    async deployStack(settings = {}) {
      const assembly = await synthesizeApp({ clusters: [{ name: CLUSTER_NAME, ...settings }] });
      deployedStack.settings = settings;
      return aws.deploy(assembly, STACK_NAME);
    },

    /** Creates an Auto Scaling group with a node for each name, and runs reconciliation. Returns the instance IDs. */
    async createGroup(name, nodes, { tags = {}, node = {}, reconcile = true, ...options } = {}) {
      const autoRegister = instanceNodes.autoRegister;
      instanceNodes.autoRegister = false;
      const instanceIds = aws.createGroup(name, {
        size: nodes.length,
        tags: { [`kubernetes.io/cluster/${CLUSTER_NAME}`]: 'owned', ...tags },
        ...options,
      });
      instanceNodes.autoRegister = autoRegister;
      // A null name is an instance that never registers a Node.
      await Promise.all(
        instanceIds.map(
          (id, index) =>
            nodes[index] && instanceNodes.registerNode(id, nodes[index], { labels: { group: name }, ...node }),
        ),
      );
      if (reconcile) await aws.runScheduledRules();
      return instanceIds;
    },

    scaleIn: (InstanceId) =>
      autoScaling.send(
        new TerminateInstanceInAutoScalingGroupCommand({ InstanceId, ShouldDecrementDesiredCapacity: true }),
      ),

    /** The first closed execution for `instanceId` and `trigger`. It has `report` whether it succeeded or failed. */
    waitForDrain: async (instanceId, trigger = 'hook') =>
      env.attachReport(await aws.waitForExecution(({ name }) => name.startsWith(`${instanceId}-${trigger}-`))),

    /** Starts an execution, as from the console. `machine` is Drain or Rollout. */
    async startExecution(machine, input) {
      const stateMachineArn = (await aws.getStackOutputs(STACK_NAME))[`${machine}MachineArn`];
      const command = new StartExecutionCommand({
        stateMachineArn,
        name: `manual-${randomBytes(4).toString('hex')}`,
        input: JSON.stringify(input),
      });
      return (await sfn.send(command)).executionArn;
    },
    runExecution: async (machine, input) =>
      env.attachReport(await aws.waitForExecution(await env.startExecution(machine, input))),

    attachReport(execution) {
      const lastInvocation = aws.lambda.invocations.findLast(
        ({ payload, result }) => isReport(result) && payload.input?.id === execution.arn,
      );
      return { ...execution, report: execution.output ?? lastInvocation?.result };
    },
  };
}

/**
 * With `aws` (the options of `startAws`), there is an account too. Unless `direct`, Spillway reaches the cluster
 * through `proxy`, where tests can inject faults.
 */
export async function startTestEnvironment({ aws: awsOptions, cluster: clusterOptions, direct = false } = {}) {
  const aws = awsOptions && (await startAws(awsOptions));
  const cluster = await startCluster({ authenticate: aws?.authenticate, ...clusterOptions });
  const proxy = await cluster.startProxy();
  await applyRbac(cluster);
  const { endpoint, caData } = direct ? cluster : proxy;
  const kubeconfig = cluster.createKubeconfig({ user: 'spillway', groups: ['spillway'], server: endpoint });
  const registerCluster = () => aws?.registerCluster(CLUSTER_NAME, { endpoint, caData });
  registerCluster();

  const runningCommands = new Set();
  const cliRuns = [];
  const execRecorder = createExecRecorder();

  /** Credentials with the usual permissions, by which the audit log and the AWS account record the run's `id`. */
  function createRunCredentials(id) {
    const groups = ['spillway', RUN_GROUP_PREFIX + id];
    const { accessKeyId, secretAccessKey, sessionToken } = aws?.assumeRole('admin', id) ?? {};
    return {
      KUBECONFIG: cluster.createKubeconfig({ user: 'spillway', groups, server: endpoint }),
      ...(aws && {
        AWS_ACCESS_KEY_ID: accessKeyId,
        AWS_SECRET_ACCESS_KEY: secretAccessKey,
        AWS_SESSION_TOKEN: sessionToken,
      }),
    };
  }

  const env = {
    cliRuns,
    listExecCommands: execRecorder.listCommands,
    cluster,
    proxy,
    endpoint,
    kubeconfig,
    addNodes: (...names) => Promise.all(names.map((name) => cluster.addNode(name))),

    /** Runs the CLI. With `--stack` it has no kubeconfig. With `--json`, `report` is its parsed output. */
    runCli(args, { env: processEnv, input } = {}) {
      const run = { id: `cli-${cliRuns.length + 1}`, args, startedAt: Date.now() };
      cliRuns.push(run);
      const createCredentials = () =>
        getNodeCommand(args) ? createRunCredentials(run.id) : { KUBECONFIG: kubeconfig };
      const credentials = args.includes('--stack') ? {} : createCredentials();
      const running = runCommand(process.execPath, [CLI_PATH, ...execRecorder.instrumentArguments(args, run.id)], {
        env: { ...(aws?.processEnv ?? createIsolatedEnv()), ...credentials, ...processEnv },
        input,
      });
      runningCommands.add(running);
      // The `--exec` command of a killed run keeps its stderr open, so the result can arrive much later.
      running.child.once('exit', () => Object.assign(run, { endedAt: Date.now() }));
      const parsed = running.then((result) => {
        runningCommands.delete(running);
        const report = args.includes('--json') && result.stdout ? JSON.parse(result.stdout) : undefined;
        Object.assign(run, { code: result.code, report });
        return { ...result, report };
      });
      return Object.assign(parsed, { child: running.child });
    },

    async reset() {
      // A CLI process that a test left running would write to the next test's nodes, which have the same names.
      for (const { child } of runningCommands) child.kill('SIGKILL');
      await Promise.allSettled(runningCommands);
      cliRuns.length = 0;
      execRecorder.reset();
      await proxy.start();
      proxy.intercept();
      if (aws) {
        await aws.reset();
        await Promise.allSettled(env.instanceNodes.pendingOperations);
        env.instanceNodes.nodeNames.clear();
        Object.assign(env.instanceNodes, { autoRegister: true, rebootOptions: {} });
        registerCluster();
      }
      proxy.requests.length = 0;
      await cluster.reset();
    },

    async stop() {
      await aws?.stop().finally(() => Promise.allSettled(env.instanceNodes.pendingOperations));
      await cluster.stop();
    },
  };
  return Object.assign(env, aws && createAwsControls(env, aws));
}
