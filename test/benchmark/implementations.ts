// The drain implementations under comparison. Each has:
//   execute(env, nodeName, timeoutMs)  resolves to `{ code, stderr }` and any measurements. The call is timed, unless
//                                      the result includes `durationMs`.
//   auditUser                          its user name in the API server's audit log
//   isBaseline                         true if no target applies to it
//   drainsNode                         false for a command that leaves the pods on the node
import { CLI_PATH } from '../testenv/environment.ts';
import { runCommand } from '../testenv/processes.ts';
import { calculateCost } from './pricing.ts';
import { getMaximum } from './statistics.ts';

export const KUBECTL = {
  name: 'kubectl',
  auditUser: 'kubectl',
  isBaseline: true,
  drainsNode: true,
  execute({ cluster, endpoint }, nodeName, timeoutMs) {
    const kubeconfig = cluster.createKubeconfig({ user: 'kubectl', groups: ['system:masters'], server: endpoint });
    const flags = ['--ignore-daemonsets', '--delete-emptydir-data', '--force', '--kubeconfig', kubeconfig];
    return runCommand('kubectl', ['drain', nodeName, ...flags, `--timeout=${timeoutMs}ms`]);
  },
};

/** Runs the Spillway CLI with `getArguments(nodeName)`. With `measureMemory`, the result includes `peakMemoryMb`. */
export const createCliCommand = (name, getArguments, { measureMemory = false, drainsNode = false } = {}) => ({
  name,
  auditUser: 'spillway',
  drainsNode,
  async execute(env, nodeName, timeoutMs) {
    const nodeFlags = measureMemory ? ['--import', import.meta.resolve('./peak-memory.mjs')] : [];
    const command = runCommand(process.execPath, [...nodeFlags, CLI_PATH, ...getArguments(nodeName), '--json'], {
      env: { ...env.aws.processEnv, KUBECONFIG: env.kubeconfig },
    });
    // Spillway's --timeout would change its force-delete times, so the timeout is enforced externally.
    const killTimer = setTimeout(() => command.child.kill('SIGKILL'), timeoutMs);
    const { code, stderr } = await command.finally(() => clearTimeout(killTimer));
    const peakMemoryKib = Number(/peak-rss-kib=(\d+)/.exec(stderr)?.[1]);
    return { code, stderr, peakMemoryMb: (peakMemoryKib * 1024) / 1e6 };
  },
});

export const createCliDrain = ({ name = 'cli', measureMemory = false } = {}) =>
  createCliCommand(name, (nodeName) => ['drain', nodeName], { measureMemory, drainsNode: true });

/** The largest RSS that a function reported. Lambda's `memoryMb` is in MiB. */
export const getPeakMemoryMb = (invocations) =>
  getMaximum(invocations.filter(({ rejected }) => !rejected).map(({ memoryMb }) => (memoryMb * 2 ** 20) / 1e6));

/** Measures from the lifecycle event to CompleteLifecycleAction, through the deployed rule, functions and definition. */
export const createHookDrain = (name, { isColdStart }) => ({
  name,
  auditUser: 'spillway',
  drainsNode: true,
  isHook: true,
  isColdStart,
  addTargetNode: (env, nodeName) => env.createGroup(nodeName, [nodeName]),
  async execute(env, nodeName) {
    const { aws, instanceNodes } = env;
    const [instanceId] = instanceNodes.nodeNames.entries().find(([, candidate]) => candidate === nodeName);
    // In a deployed stack, the reconciliation that runs every minute keeps the functions warm.
    await (isColdStart ? aws.lambda.stopIdleEnvironments() : aws.runScheduledRules());
    const firstInvocationIndex = aws.lambda.invocations.length;
    await env.scaleIn(instanceId);
    const { startedAt, endedAt } = await aws.waitForLifecycleCompletion(instanceId);
    const execution = await env.waitForDrain(instanceId);
    const invocations = aws.lambda.invocations.slice(firstInvocationIndex);
    const { outcome, summary } = execution.report;
    return {
      code: outcome === 'clean' ? 0 : 1,
      stderr: `outcome ${outcome}: ${summary}`,
      startedAt,
      durationMs: endedAt - startedAt,
      peakMemoryMb: getPeakMemoryMb(invocations),
      ...calculateCost(aws, [execution], invocations),
    };
  },
});

export const IMPLEMENTATIONS = [
  KUBECTL,
  createCliDrain(),
  createHookDrain('warm', { isColdStart: false }),
  createHookDrain('cold', { isColdStart: true }),
];
