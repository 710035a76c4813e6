// Builds the evidence of a hand-written scenario, for the tests of the invariant checks. Times are in milliseconds.
import { collectEvidence } from './evidence.ts';
import { getResourceVersion } from './kubernetes/informer.ts';
import { buildTimeline } from './kubernetes/timeline.ts';

const NODE_NAMES = ['a', 'b', 'c'];
const FIRST_RUN_ID = 'cli-1';

export const getInstanceId = (node) => `i-${node}`;

function buildPod(pod, time) {
  const { name, node = 'a', owner = 'ReplicaSet web', annotations, labels, volumes, createdAt = -1 } = pod;
  const { unschedulableAt = Infinity, boundAt = unschedulableAt === Infinity ? createdAt : Infinity } = pod;
  const { readyAt = boundAt, unreadyAt, removedAt, finishedAt } = pod;
  const [kind, ownerName] = owner?.split(' ') ?? [];
  const isBound = time >= boundAt;
  return {
    metadata: {
      namespace: 'default',
      name,
      uid: `${name} ${createdAt}`,
      annotations,
      labels,
      ownerReferences: kind && [{ kind, name: ownerName, uid: owner, controller: true }],
      ...(time >= removedAt && { deletionTimestamp: 'set', deletionGracePeriodSeconds: 30 }),
    },
    spec: { nodeName: isBound ? node : undefined, volumes },
    status: {
      phase: time >= finishedAt ? 'Succeeded' : isBound ? 'Running' : 'Pending',
      nominatedNodeName: pod.nominatedNodeName,
      conditions: [
        { type: 'Ready', status: time >= readyAt && !(time >= unreadyAt) ? 'True' : 'False' },
        { type: 'PodScheduled', reason: time >= unschedulableAt && !isBound ? 'Unschedulable' : undefined },
      ],
    },
  };
}

const toChange = (collection, at, object, type = 'MODIFIED') => ({
  collection,
  type: at < 0 ? 'FOUND' : type,
  object,
  at,
});

function listPodChanges(pod) {
  const { createdAt = -1, stoppedAt } = pod;
  const times = Object.entries(pod).flatMap(([key, time]) => (key.endsWith('At') && time < Infinity ? time : []));
  return [...new Set([createdAt, ...times])].map((time) =>
    toChange('pods', time, buildPod(pod, time), time === stoppedAt ? 'DELETED' : 'MODIFIED'),
  );
}

function listNodeChanges(name, updates = []) {
  const state = { isCordoned: false, ready: 'True', bootId: 'first' };
  return [{ at: -1 }, ...updates].map(({ at, by, ...fields }) => {
    const { isCordoned, ready, bootId } = Object.assign(state, fields);
    const object = {
      metadata: { name, uid: name, labels: { 'kubernetes.io/hostname': name, 'csi.example/zone': name } },
      spec: { unschedulable: isCordoned },
      status: { conditions: [{ type: 'Ready', status: ready }], nodeInfo: { bootID: bootId } },
    };
    return { ...toChange('nodes', at, object), by };
  });
}

function buildHistory({ pods = [], nodes, volumes = [], replicaFailure }) {
  const ownerReferences = [{ kind: 'Deployment', name: 'web', controller: true }];
  const conditions = replicaFailure ? [{ type: 'ReplicaFailure', status: 'True', message: replicaFailure }] : [];
  return [
    toChange('workloads', -1, { metadata: { uid: 'ReplicaSet web', ownerReferences }, status: { conditions } }),
    ...NODE_NAMES.flatMap((name) => listNodeChanges(name, nodes[name])),
    ...pods.flatMap(listPodChanges),
    ...volumes.map((volume) => toChange('volumes', -1, volume)),
  ]
    .sort((a, b) => a.at - b.at)
    .map((change, index) => {
      const metadata = { ...change.object.metadata, resourceVersion: index + 1 };
      return { ...change, object: { ...change.object, metadata } };
    });
}

/** A request from an execution has no run ID. */
const buildRequest = (by, at, fields) => ({ runId: by.startsWith('cli-') ? by : undefined, at, code: 200, ...fields });

function buildRequests({ pods = [], listTimes = [] }, history, defaultSender) {
  const nodeWrites = history
    .filter(({ by }) => by)
    .map(({ by, at, object }) => {
      const fields = { resource: 'nodes', name: object.metadata.name, resultVersion: getResourceVersion(object) };
      return buildRequest(by, at, { verb: 'patch', ...fields });
    });
  const removals = pods
    .filter(({ removedAt, removedBy }) => removedAt && removedBy !== 'kubectl')
    .map((pod) => {
      const { removedAt, removedBy = defaultSender, isForceDeleted } = pod;
      const { namespace, name, uid } = buildPod(pod, removedAt).metadata;
      const method = isForceDeleted ? { verb: 'delete' } : { verb: 'create', subresource: 'eviction' };
      return buildRequest(removedBy, removedAt - 1, { resource: 'pods', namespace, name, uid, ...method });
    });
  const lists = NODE_NAMES.flatMap((node) =>
    listTimes.map((at) =>
      buildRequest(defaultSender, at, {
        verb: 'list',
        resource: 'pods',
        path: `?fieldSelector=spec.nodeName%3D${node}`,
      }),
    ),
  );
  return [...nodeWrites, ...removals, ...lists].sort((a, b) => a.at - b.at);
}

/** Each of `disruptions` is written as `Downtime Deployment default/web`. */
const buildReport = (name, { outcome = 'clean', disruptions = [] }) => ({
  name,
  outcome,
  summary: outcome,
  disruptions: disruptions?.map((text) => {
    const [reason, ...workload] = text.split(' ');
    return { reason, workload: workload.join(' ') };
  }),
});

function buildCliRun({ command = 'drain a', startedAt = 0, endedAt = 10_000, hasReport = true, ...result }, index) {
  const args = command.split(' ');
  const nodeReport = buildReport(args[1], result);
  const { code = ['clean', 'disrupted'].includes(nodeReport.outcome) ? 0 : 1 } = result;
  const report = { outcome: result.rolloutOutcome ?? nodeReport.outcome, nodes: [nodeReport] };
  return { id: `cli-${index + 1}`, args, startedAt, endedAt, code, report: hasReport ? report : undefined };
}

function buildAccount({ executions = [], calls = [], lifecycleActions = [] }, defaultSender) {
  const records = executions.map(({ trigger, input, startedAt = 0, endedAt = 10_000, ...result }, index) => ({
    execution: {
      arn: `execution-${index + 1}`,
      name: `execution-${index + 1}`,
      stateMachineArn: 'spillway-drain',
      input: { nodes: [getInstanceId('a')], trigger, ...input },
      startedAt,
    },
    invocation: {
      payload: { input: { id: `execution-${index + 1}` } },
      startedAt,
      durationMs: endedAt - startedAt,
      result: buildReport('a', result),
    },
  }));
  return {
    calls: calls.map((call) => ({ functionName: defaultSender, ...call })),
    lifecycleActions,
    lambda: { invocations: records.map(({ invocation }) => invocation) },
    listExecutions: () => records.map(({ execution }) => execution),
    findInstance: () => ({ groupName: 'workers' }),
  };
}

/**
 * `runs` are CLI runs with the IDs `cli-1`, `cli-2` and so on, and `executions` drain node a. A write comes from the
 * first of these unless `by` or `removedBy` names another. By default node a is cordoned at time 100, and the pods of
 * every node are listed at 9000.
 */
export function buildScenario(scenario) {
  const { runs = [], commands = [], pods = [], policy, instanceState = 'running' } = scenario;
  const defaultSender = runs.length > 0 ? FIRST_RUN_ID : 'lambda';
  const nodes = { a: [{ at: 100, isCordoned: true, by: defaultSender }], ...scenario.nodes };
  const history = buildHistory({ ...scenario, nodes });
  const stopTimes = new Map(pods.map((pod) => [buildPod(pod, 0).metadata.uid, pod.stoppedAt]));
  const env = {
    cliRuns: runs.map(buildCliRun),
    aws: buildAccount(scenario, defaultSender),
    instanceNodes: { nodeNames: new Map(NODE_NAMES.map((name) => [getInstanceId(name), name])) },
    deployedStack: { settings: { policy } },
    listExecCommands: () => commands.map((command) => ({ runId: FIRST_RUN_ID, node: 'a', ...command })),
  };
  const observation = {
    history,
    timeline: buildTimeline(history, stopTimes),
    requests: buildRequests({ listTimes: [9000], ...scenario }, history, defaultSender),
    isForceDeleteDue: () => false,
  };
  const instanceStates = new Map([
    ['a', [{ at: 0, state: instanceState, lifecycle: 'InService', groupName: 'workers' }]],
  ]);
  return collectEvidence(env, observation, { instanceStates, since: 0, timeoutMs: Infinity });
}
