import { randomBytes } from 'node:crypto';
import { once } from 'es-toolkit';
import type { Drain } from '../../functions/api/drain-state.ts';
import { SECOND_MS } from '../../functions/api/duration.ts';
import { formatLocalId } from '../../functions/api/execution-ids.ts';
import type { DrainRequest, RolloutRequest } from '../../functions/api/options.ts';
import { drainReportCodec, rolloutReportCodec } from '../../functions/api/reports.ts';
import type { Rollout } from '../../functions/api/rollout-state.ts';
import type { TaskEvent } from '../../functions/api/state-migration.ts';
import type { OperatorCommand } from '../../functions/api/tags.ts';
import type { ClusterContext, ControlContext } from '../../functions/drain/context.ts';
import { getAwaitedApproval } from '../../functions/drain/deadlines.ts';
import { createObservationStore } from '../../functions/drain/node-observations.ts';
import { CLUSTER_TASKS } from '../../functions/handlers/cluster-tasks.ts';
import { CONTROL_TASKS } from '../../functions/handlers/control-tasks.ts';
import { routeTask } from '../../functions/handlers/task-router.ts';
import type { Connection } from '../../functions/kubernetes/client.ts';
import drainDefinition from '../../statemachine/drain.asl.json' with { type: 'json' };
import rolloutDefinition from '../../statemachine/rollout.asl.json' with { type: 'json' };
import { clock } from '../clock.ts';
import { localHost } from '../local-host.ts';
import type { Execution, ExecutionListener } from './execution.ts';
import { type Definition, runStateMachine } from './interpreter.ts';
import { startLeaseRenewal } from './lease-renewal.ts';

/** The sleep runs inside the task that follows the Wait state, so it must fit in that task's TimeoutSeconds. */
const MAX_SLEEP_MS = 30 * SECOND_MS;

interface MachineOptions<State> {
  reportTask: keyof typeof CONTROL_TASKS;
  skipsWait(name: string): boolean;
  beforeTask?(event: TaskEvent): Promise<void>;
  onState(state: State): void;
}

/** Runs the deployed definitions and tasks in this process, over one connection. Operator commands are kept in memory. */
export function startLocalExecution(
  request: RolloutRequest,
  connection: Connection,
  region: string | undefined,
  listener: ExecutionListener,
): Execution {
  const rolloutId = formatLocalId(`${request.action}-${randomBytes(4).toString('hex')}`);
  let targetNames: string[] = [];
  const leases = startLeaseRenewal(connection, rolloutId, () => targetNames);
  const cancellation = new AbortController();
  const commands = new Map<string, OperatorCommand>();
  const interrupts = new Map<string, AbortController>();
  const getInterruptSignal = (id: string) => (interrupts.get(id) ?? cancellation).signal;
  const backgroundWork: Promise<unknown>[] = [];
  const observations = createObservationStore(clock);
  const sharedConnection = { ...connection, close: async () => {} };
  const controlContext: ControlContext = {
    clock,
    defaultPolicy: {},
    getAccount: once(async () => (await import('../../functions/aws/account.ts')).createAccountApi(region)),
    // A failed --exec command takes precedence over a cancellation, so that its node stays cordoned.
    getInstanceStatus: async ({ id }) => ({
      command: cancellation.signal.aborted && commands.get(id) !== 'reject' ? 'cancel' : commands.get(id),
    }),
  };

  /** Resolves to the JSON output of `reportTask`. */
  async function runMachine<State>(
    definition: Definition,
    id: string,
    input: object,
    options: MachineOptions<State>,
  ): Promise<unknown> {
    let output: unknown;
    const clusterContext: ClusterContext = {
      clock,
      connect: async () => sharedConnection,
      local: {
        host: localHost,
        getLeaseExpiry: leases.getExpiry,
        observations,
        onProgress: listener.onDrain,
        runInBackground: (work) => backgroundWork.push(work),
        getInterruptSignal: () => getInterruptSignal(id),
      },
    };
    const observeTask = (runTask: (event: TaskEvent) => Promise<unknown>) => async (event: TaskEvent) => {
      await options.beforeTask?.(event);
      const result = await runTask(event);
      if (event.task === options.reportTask) output = result;
      else options.onState(result as State);
      return result;
    };
    const resources = {
      invokeCluster: observeTask((event) => routeTask(CLUSTER_TASKS, event, clusterContext)),
      invokeControl: observeTask((event) => routeTask(CONTROL_TASKS, event, controlContext)),
      runChild,
    };
    // The Fail state after a failure's report adds nothing to the report.
    await runStateMachine(definition, id, input, resources, options.skipsWait).catch(
      (error: unknown) => output ?? Promise.reject(error),
    );
    return output;
  }

  let pauseEndsAt = 0;
  async function runChild({ Name, Input }: { Name: string; Input: DrainRequest }) {
    if (pauseEndsAt > clock.now()) await clock.sleep(pauseEndsAt - clock.now(), cancellation.signal);
    const id = formatLocalId(Name);
    interrupts.set(id, new AbortController());
    const Output = await runMachine<Drain>(drainDefinition, id, Input, {
      reportTask: 'CompleteLifecycleAction',
      skipsWait: () => true,
      onState: listener.onDrain,
      async beforeTask({ task, input }) {
        if (task !== 'CheckDeadline') return;
        await clock.sleep(Math.min(MAX_SLEEP_MS, (input as Drain).waitSeconds * SECOND_MS), getInterruptSignal(id));
        interrupts.set(id, new AbortController());
      },
    });
    interrupts.delete(id);
    listener.onReport(drainReportCodec.decode(Output));
    return { Output };
  }

  const output = runMachine<Rollout>(rolloutDefinition, rolloutId, request, {
    reportTask: 'ReportResult',
    skipsWait: (name) => name === 'Pause',
    onState(rollout) {
      targetNames = rollout.targets.map(([name]) => name);
      pauseEndsAt = clock.now() + rollout.waitSeconds * SECOND_MS;
      listener.onRollout(rollout);
    },
  });

  return {
    result: output
      .then(rolloutReportCodec.decode)
      .finally(leases[Symbol.dispose])
      .finally(() => Promise.all(backgroundWork)),
    recordCommand: leases.recordCommand,
    async submitApproval(drain, approved) {
      commands.set(drain.id, (approved && getAwaitedApproval(drain)) || 'reject');
      interrupts.get(drain.id)?.abort();
    },
    async cancel() {
      for (const controller of [cancellation, ...interrupts.values()]) controller.abort();
    },
  };
}
