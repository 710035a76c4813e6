import { isEqual, sum } from 'es-toolkit';
import { systemClock } from '../../functions/api/clock.ts';
import { type Drain, getNodeLabel } from '../../functions/api/drain-state.ts';
import { SECOND_MS } from '../../functions/api/duration.ts';
import { getErrorMessage } from '../../functions/api/errors.ts';
import { parseNodeTarget } from '../../functions/api/options.ts';
import type { ReducedRole } from '../../functions/api/permissions.ts';
import { drainReportCodec, type NodeStatus, nodeStatusCodec } from '../../functions/api/reports.ts';
import { describeExecutionStatus } from '../../functions/messages/drain-results.ts';
import { describeOwner } from '../../functions/messages/leases.ts';
import { formatReducedRoles } from '../../functions/messages/permissions.ts';
import { connectToCluster, connectToStack, validateConnectionFlags } from '../connection.ts';
import { EXIT_CODES } from '../exit-codes.ts';
import type { Flags } from '../flags.ts';
import { convertToNodeStatus, formatDrainReport, formatStatusBlock } from '../printers/drain.ts';
import { printJson, printLines } from '../printers/output.ts';
import { formatRolloutBlock } from '../printers/rollout.ts';
import { type Block, openScreen } from '../printers/screen.ts';

interface Status {
  rollouts: Block[];
  nodes: NodeStatus[];
  /** The results of the drains that have ended since the previous read. */
  resultLines: string[];
  reducedRole?: ReducedRole;
}

interface StatusSource extends AsyncDisposable {
  readStatus(): Promise<Status>;
}

async function openStackSource(targets: string[], flags: Flags): Promise<StatusSource> {
  const identifiers = targets.map(parseNodeTarget).map(({ name, instanceId }) => name ?? instanceId ?? '');
  const isRequested = ({ node }: Drain) =>
    targets.length === 0 || identifiers.some((identifier) => [node.name, node.instanceId].includes(identifier));
  const stack = await connectToStack(flags);
  let namesByArn = new Map<string, string>();
  async function readResult([arn, name]: [string, string]): Promise<string[]> {
    const { output, cause, status } = (await stack.stepFunctions.describeExecution(arn)) ?? {};
    return output
      ? formatDrainReport(drainReportCodec.decode(JSON.parse(output)))
      : [cause ?? `${name}  ${describeExecutionStatus(status)}`];
  }
  return {
    async readStatus() {
      const [rollouts, allDrains] = await Promise.all([
        targets.length > 0 ? [] : stack.listRollouts(),
        stack.listDrains(),
      ]);
      const drains = allDrains.filter(isRequested);
      const ended = [...namesByArn].filter(([arn]) => !drains.some(({ id }) => id === arn));
      const resultLines = (await Promise.all(ended.map(readResult))).flat();
      namesByArn = new Map(drains.map((drain) => [drain.id, getNodeLabel(drain)]));
      const listPhases = (id: string) =>
        drains.filter(({ rolloutId }) => rolloutId === id).map((drain) => convertToNodeStatus(drain).phase);
      return {
        rollouts: rollouts.map((rollout) =>
          formatRolloutBlock(rollout, sum(Object.values(rollout.counts)), listPhases(rollout.id)),
        ),
        nodes: drains.map((drain) => ({ ...convertToNodeStatus(drain, stack.name), owner: describeOwner(drain) })),
        resultLines,
      };
    },
    async [Symbol.asyncDispose]() {},
  };
}

async function openClusterSource(targets: string[], flags: Flags): Promise<StatusSource> {
  const [connection, { createStatusReader }] = await Promise.all([
    connectToCluster(flags),
    import('../node-status.ts'),
  ]);
  const readNodeStatuses = createStatusReader(connection.createClient(), targets);
  return {
    readStatus: async () => ({
      rollouts: [],
      ...(await readNodeStatuses()),
      resultLines: [],
    }),
    [Symbol.asyncDispose]: connection.close,
  };
}

const isRunning = ({ rollouts, nodes }: Status) =>
  rollouts.length > 0 || nodes.some(({ phase }) => phase !== 'marked' && phase !== 'drained');
const listBlocks = ({ rollouts, nodes }: Status) => [...rollouts, ...nodes.map(formatStatusBlock)];

async function watchStatus(source: StatusSource, initial: Status): Promise<Status> {
  let status = initial;
  using screen = openScreen(() => listBlocks(status));
  while (isRunning(status)) {
    screen.render();
    // Each drain costs one request, so this limits the rate to 10 requests per second.
    await systemClock.sleep(Math.max(SECOND_MS, (status.nodes.length * SECOND_MS) / 10));
    const previous = status;
    status = await source
      .readStatus()
      .catch((error: unknown) => ({ ...previous, resultLines: [getErrorMessage(error)] }));
    // During an outage every read has the same error.
    if (status.resultLines.length > 0 && !isEqual(status.resultLines, previous.resultLines))
      screen.writeLines(...status.resultLines);
  }
  return status;
}

export async function runStatus(targets: string[], flags: Flags): Promise<number> {
  validateConnectionFlags(flags);
  await using source = await (flags.stack ? openStackSource : openClusterSource)(targets, flags);
  const initial = await source.readStatus();
  printLines(formatReducedRoles([initial.reducedRole]), process.stderr);
  const status = flags.watch ? await watchStatus(source, initial) : initial;
  const lines = listBlocks(status).flatMap((block) => block.lines);
  if (flags.json)
    printJson({
      outcome: isRunning(status) ? 'running' : 'idle',
      rollouts: status.rollouts.map(({ key, summary }) => ({ execution: key, summary })),
      nodes: status.nodes.map(nodeStatusCodec.encode),
      reducedRole: initial.reducedRole,
    });
  else printLines(lines.length > 0 ? lines : ['No drain is running.']);
  return EXIT_CODES.clean;
}
