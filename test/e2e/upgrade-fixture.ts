// Recreates the moments recorded in test/fixtures/format-v1, and resumes executions on the definitions stored there.
import { readFileSync } from 'node:fs';
import { AutoScaling } from '@aws-sdk/client-auto-scaling';
import { EC2 } from '@aws-sdk/client-ec2';
import { SFN } from '@aws-sdk/client-sfn';
import { buildDeployment, buildPdb, buildStatefulSet } from '../testenv/kubernetes/manifests.ts';
import { waitUntil } from '../testenv/processes.ts';

export const readFixture = (name) => readFileSync(new URL(`../fixtures/format-v1/${name}`, import.meta.url), 'utf8');
export const readJsonFixture = (name) => JSON.parse(readFixture(name));

const SNAPSHOTS = readJsonFixture('snapshots.json');
const EVENTS = new Map(
  ['drain', 'rollout'].flatMap((machine) =>
    readJsonFixture(`${machine}-events.json`).map(({ name, event }) => [name, { machine, ...event }]),
  ),
);
const EPOCH_MS_PATTERN = /(?<=:)1799\d{9}\b/g;
const ISO_TIME_PATTERN = /\d{4}-\d\d-\d\dT[\d:.]+Z/g;

/** The workloads of the recording, by their `app` label. Those with a replica on `spare` need no surge. */
const WORKLOADS = {
  web: { manifest: buildDeployment('web'), on: { spare: 1 } },
  cache: {
    manifest: buildDeployment('cache', { podSpec: { volumes: [{ name: 'tmp', emptyDir: {} }] } }),
    on: { spare: 1 },
  },
  db: { manifest: buildStatefulSet('db', { gracePeriodSeconds: 2 }) },
  single: { manifest: buildDeployment('single') },
  slow: { manifest: buildDeployment('slow', { startMs: 600_000 }) },
};

/** Returns a function that copies a recorded value, with its identifiers replaced and its timestamps shifted. */
function createTranslator(replacements, offsetMs) {
  return (value) =>
    JSON.parse(
      replacements
        .reduce((text, [recorded, current]) => text.replaceAll(recorded, current), JSON.stringify(value))
        .replaceAll(EPOCH_MS_PATTERN, (timeMs) => String(Number(timeMs) + offsetMs))
        .replaceAll(ISO_TIME_PATTERN, (time) => new Date(Date.parse(time) + offsetMs).toISOString()),
    );
}

export function useUpgradeFixture(env) {
  /** Returns the current instance ID for each recorded one. */
  async function restoreInstances({ group, instances, nodes }) {
    const autoScaling = new AutoScaling(env.aws.clientConfig);
    const AutoScalingGroupName = group.name;
    const launched = instances.filter(({ lifecycleState }) => lifecycleState !== 'Pending:Wait');
    const nodeNames = launched.map(({ node }) => (nodes.some(({ name }) => name === node) ? node : null));
    const launchedIds = await env.createGroup(group.name, nodeNames, { reconcile: false });
    const instanceIds = new Map(launched.map(({ id }, index) => [id, launchedIds[index]]));
    const filterByState = (state) => instances.filter(({ lifecycleState }) => lifecycleState === state);

    // Before the hooks exist, an instance terminates without a lifecycle action.
    for (const { id } of filterByState('Terminated')) await env.scaleIn(instanceIds.get(id));
    for (const { GlobalTimeout: _, ...hook } of group.hooks) await autoScaling.putLifecycleHook(hook);
    for (const { id } of filterByState('Terminating:Wait')) await env.scaleIn(instanceIds.get(id));

    env.instanceNodes.autoRegister = false;
    await autoScaling.updateAutoScalingGroup({
      AutoScalingGroupName,
      MinSize: group.minSize,
      DesiredCapacity: group.desiredCapacity,
      MaxSize: group.maxSize,
    });
    env.instanceNodes.autoRegister = true;
    for (const { id, node } of filterByState('Pending:Wait')) {
      instanceIds.set(id, env.aws.lifecycleActions.at(-1).instanceId);
      await env.instanceNodes.registerNode(instanceIds.get(id), node);
    }

    if (group.suspendedProcesses.length > 0)
      await autoScaling.suspendProcesses({ AutoScalingGroupName, ScalingProcesses: group.suspendedProcesses });
    for (const [Key, Value] of Object.entries(group.tags))
      await autoScaling.createOrUpdateTags({
        Tags: [{ ResourceId: group.name, ResourceType: 'auto-scaling-group', PropagateAtLaunch: false, Key, Value }],
      });
    return instanceIds;
  }

  async function restorePods({ pods }, isPdbBlocking) {
    if (pods.length === 0) return;
    const placements = Object.entries(Object.groupBy(pods, ({ app }) => app)).map(([app, replicas]) => ({
      manifest: WORKLOADS[app].manifest,
      on: { ...Object.fromEntries(replicas.map(({ node }) => [node, 1])), ...WORKLOADS[app].on },
    }));
    const pdbs = pods.some(({ app }) => app === 'db') ? [buildPdb('db', { minAvailable: isPdbBlocking ? 1 : 0 })] : [];
    await env.cluster.placeWorkloads(placements, pdbs);
  }

  async function restoreSurge({ app, annotations }) {
    const [{ metadata }] = await env.cluster.listPods({ app });
    const replicaSet = await env.cluster.api.get(
      `/apis/apps/v1/namespaces/default/replicasets/${metadata.ownerReferences[0].name}`,
    );
    await env.cluster.api.patch(`/api/v1/namespaces/default/pods/${metadata.name}`, {
      metadata: {
        labels: { 'pod-template-hash': null },
        annotations: { ...annotations, 'spillway/surged': metadata.labels['pod-template-hash'] },
        ownerReferences: replicaSet.metadata.ownerReferences,
      },
    });
    await waitUntil('the replacement pod', async () => (await env.cluster.listPods({ app })).length === 2);
  }

  /**
   * Arranges the cluster and the account as in the snapshot `name`, as if it had been recorded just now. The PDB of
   * `db-0` allows its eviction unless `isPdbBlocking`. Returns `translate`, and the instance IDs by node name.
   */
  async function restoreSnapshot(name, { isPdbBlocking = false } = {}) {
    const recorded = SNAPSHOTS[name];
    // These events were delivered before the recorded moment.
    const resumeEvents = env.aws.events.intercept(() => 'drop');
    await env.addNodes('spare');
    const instanceIds = await restoreInstances(recorded);
    await restorePods(recorded, isPdbBlocking);

    const replacements = [...instanceIds];
    for (const { name: nodeName, uid, bootId } of recorded.nodes) {
      const { metadata, status } = await env.cluster.getNode(nodeName);
      replacements.push([uid, metadata.uid], [bootId, status.nodeInfo.bootID]);
    }
    const translate = createTranslator(replacements, Date.now() - recorded.recordedAt);
    const { nodes, pods, instances } = translate(recorded);

    for (const { name: nodeName, labels, annotations, taints, unschedulable } of nodes)
      await env.cluster.api.patch(`/api/v1/nodes/${nodeName}`, {
        metadata: { labels, annotations },
        spec: { taints, unschedulable },
      });
    for (const pod of pods) if (pod.annotations['spillway/surged']) await restoreSurge(pod);
    for (const { id, state, tags } of instances) {
      Object.assign(env.aws.getInstance(id).tags, tags);
      if (state === 'stopped') await new EC2(env.aws.clientConfig).stopInstances({ InstanceIds: [id] });
    }
    await Promise.all(env.instanceNodes.pendingOperations);
    resumeEvents();
    return { translate, instanceIds: Object.fromEntries(instances.map(({ node, id }) => [node, id])) };
  }

  function renderDefinition(machine) {
    const findArn = (type, word) => env.aws.listResources(type).find(({ logicalId }) => logicalId.includes(word)).arn;
    const substitutions = {
      ClusterFunction: findArn('AWS::Lambda::Function', 'ClusterHandler'),
      ControlFunction: findArn('AWS::Lambda::Function', 'ControlHandler'),
      DrainMachine: findArn('AWS::StepFunctions::StateMachine', 'DrainMachine'),
      Partition: 'aws',
    };
    return JSON.parse(readFixture(`${machine}.asl.json`).replaceAll(/\$\{(\w+)\}/g, (_, key) => substitutions[key]));
  }

  /** Starts one execution on `definition`. Every other execution of the state machine uses the deployed one. */
  async function startWithDefinition(executionArn, definition, input) {
    const [machineName, name] = executionArn.split(':').slice(-2);
    const { arn, properties } = env.aws
      .listResources('AWS::StepFunctions::StateMachine')
      .find((resource) => resource.name === machineName);
    const deployedDefinition = properties.DefinitionString;
    // The interpreter reads the definition once, so restoring it on that read leaves no window for another execution.
    Object.defineProperty(properties, 'DefinitionString', {
      get() {
        Object.defineProperty(properties, 'DefinitionString', { value: deployedDefinition, writable: true });
        return JSON.stringify(definition);
      },
    });
    await new SFN(env.aws.clientConfig).startExecution({ stateMachineArn: arn, name, input: JSON.stringify(input) });
    const findExecution = () => env.aws.listExecutions().find((execution) => execution.arn === executionArn);
    await waitUntil('the execution to enter a state', () => findExecution().states.length > 1);
    if (findExecution().states[0] !== definition.StartAt) throw new Error(`${name} runs on the deployed definition`);
  }

  /**
   * Continues the execution that sent the event `name`, at the state `startAt`: by default, the event's Task state.
   * Returns the execution's ARN.
   */
  async function resumeExecution(name, { translate }, startAt?) {
    const { machine, task, input } = translate(EVENTS.get(name));
    const definition = renderDefinition(machine);
    if (task === definition.StartAt) {
      await startWithDefinition(input.execution, definition, input.input);
      return input.execution;
    }
    const state = { ...input, cluster: { server: env.proxy.endpoint, certificateAuthority: env.proxy.caData } };
    // The Map state adds `results` to the state that Pause passes on.
    if (startAt === 'Pause') delete state.results;
    // A Pass state puts the recorded state into the history, where the CLI reads it.
    definition.States.RecordedState = { Type: 'Pass', Result: state, Next: startAt ?? task };
    await startWithDefinition(input.id, { ...definition, StartAt: 'RecordedState' }, {});
    return input.id;
  }

  /** The closed execution, with the output of its last Task state as `report`, whether it succeeded or failed. */
  async function waitForReport(executionArn) {
    const execution = await env.aws.waitForExecution(executionArn);
    const { events } = await new SFN(env.aws.clientConfig).getExecutionHistory({ executionArn, reverseOrder: true });
    const output = events.find(({ type }) => type === 'TaskStateExited')?.stateExitedEventDetails.output;
    return { ...execution, report: output && JSON.parse(output) };
  }

  return { restoreSnapshot, resumeExecution, waitForReport };
}
