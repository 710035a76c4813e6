import { countBy, uniq } from 'es-toolkit';
import { type Drain, getNodeLabel } from '../../functions/api/drain-state.ts';
import { SECOND_MS } from '../../functions/api/duration.ts';
import {
  type DrainReport,
  drainReportCodec,
  type NodeStatus,
  type RolloutReport,
} from '../../functions/api/reports.ts';
import type { Rollout, RolloutStateName } from '../../functions/api/rollout-state.ts';
import { ACTIONS } from '../../functions/drain/actions.ts';
import { getAwaitedApproval } from '../../functions/drain/deadlines.ts';
import { formatReducedRoles } from '../../functions/messages/permissions.ts';
import { clock } from '../clock.ts';
import type { ExecutionListener } from '../executors/execution.ts';
import {
  convertToNodeStatus,
  formatDrainReport,
  formatDuration,
  formatPodRecords,
  formatStatusBlock,
} from './drain.ts';
import { type Block, openScreen } from './screen.ts';

type Phase = NodeStatus['phase'];

/** What a rollout is doing while no node is being drained. */
const STATE_LABELS: Partial<Record<RolloutStateName, string>> = {
  PlanRollout: 'planning',
  RunPreflightChecks: 'planning',
  VerifyNodes: 'verifying that the nodes are empty',
  ScaleGroupToZero: 'waiting for the group to empty',
  WaitForEmptyGroup: 'waiting for the group to empty',
  ReleaseNodes: 'restoring nodes',
};

const WAITING_LABELS: Partial<Record<Phase, string>> = { blocked: 'blocked', 'awaiting-approval': 'awaiting approval' };

/** One line for a rollout. `activePhases` has the phase of each node that is in progress. */
export function formatRolloutBlock(rollout: Rollout, doneCount: number, activePhases: Phase[]): Block {
  const { id, request, targets, startedAt, nextState, waitSeconds, nextTargetIndex, batch } = rollout;
  const counts = {
    queued: targets.length - doneCount - activePhases.length,
    ...countBy(activePhases, (phase) => WAITING_LABELS[phase] ?? 'in progress'),
    done: doneCount,
  };
  const isPausing =
    nextState === 'DrainNodes' &&
    waitSeconds > 0 &&
    activePhases.length === 0 &&
    doneCount <= nextTargetIndex - batch.length;
  const fields = [
    ...Object.entries(counts).map(([label, count]) => count > 0 && `${count} ${label}`),
    isPausing ? `pausing for ${formatDuration(waitSeconds * SECOND_MS)}` : STATE_LABELS[nextState],
  ];
  const summary = `${request.action}: ${fields.filter(Boolean).join(', ')}`;
  // The rate so far does not predict how long a PDB or an approval will take.
  const hasEstimate =
    doneCount > 0 && doneCount < targets.length && !activePhases.some((phase) => WAITING_LABELS[phase]);
  const remainingMs = ((clock.now() - startedAt) / doneCount) * (targets.length - doneCount);
  return {
    key: id,
    summary,
    lines: [hasEstimate ? `${summary}, about ${formatDuration(remainingMs)} remaining` : summary],
  };
}

/** The live view of a rollout, and its final summary. `hasCommand` is true with `--exec`. */
export function openRolloutView({ stackName, hasCommand }: { stackName?: string; hasCommand: boolean }) {
  const drains = new Map<string, Drain>();
  // A node that is drained again has two.
  const reports: DrainReport[] = [];
  const hasReport = (name: string) => reports.some((report) => report.name === name);
  let rollout: Rollout | undefined;
  const hasManyTargets = () => (rollout?.targets.length ?? 0) > 1;
  const isRunningCommand = (drain: Drain) => hasCommand && getAwaitedApproval(drain) === 'approve-return';

  function formatDrainBlock(drain: Drain): Block {
    const key = getNodeLabel(drain);
    if (isRunningCommand(drain)) return { key, lines: [`${key}  the command is still running`] };
    const block = formatStatusBlock(convertToNodeStatus(drain, stackName));
    // In process, the prompt already shows this wait.
    return getAwaitedApproval(drain) && !stackName ? { ...block, summary: undefined } : block;
  }

  function listBlocks(): Block[] {
    const active = [...drains.values()];
    const phases = active.map((drain) => (isRunningCommand(drain) ? 'moving' : convertToNodeStatus(drain).phase));
    const header =
      rollout &&
      (hasManyTargets() || ACTIONS[rollout.request.action].retiresGroup || rollout.nextState === 'PlanRollout')
        ? [formatRolloutBlock(rollout, reports.length, phases)]
        : [];
    return [...header, ...active.map(formatDrainBlock)];
  }

  // The output of a command would corrupt a redrawn view.
  const screen = openScreen(listBlocks, process.stderr.isTTY && !hasCommand);

  const listener: ExecutionListener = {
    onRollout(latest) {
      if (!rollout?.warnings.length)
        for (const warning of latest.warnings) screen.writeLines(`expected to block: ${warning}`);
      rollout = latest;
    },
    onDrain(drain) {
      const name = getNodeLabel(drain);
      if (drain.node.tookOverLease && !drains.get(name)?.node.tookOverLease)
        screen.writeLines(`${name}  taking over the lease of another run`);
      drains.set(name, drain);
    },
    onReport(report) {
      drains.delete(report.name);
      reports.push(report);
      screen.writeLines(...formatDrainReport(report, { includesPods: !hasManyTargets() }));
    },
  };

  /** The `nodes` field of `--json`: every target, in rollout order. */
  function formatNodesJson({ problemNodes }: RolloutReport): object[] {
    const reportsByName = Map.groupBy(reports, ({ name }) => name);
    return (rollout?.targets ?? []).map(([name]) => {
      const report = reportsByName.get(name)?.shift();
      if (report) return drainReportCodec.encode({ ...report, failure: undefined });
      return {
        name,
        outcome: 'not-started',
        ...problemNodes.find((node) => node.name === name),
        blockers: [],
        forced: [],
        lost: [],
      };
    });
  }

  function printSummary({ action, summary, detail, counts, problemNodes, resumeToken }: RolloutReport) {
    const unreportedLines = problemNodes
      .filter((node) => !reports.some(({ name, outcome }) => name === node.name && outcome === node.outcome))
      .map((node) => `${node.name}  ${node.outcome}: ${node.summary}`);
    const podLines = (hasManyTargets() ? reports : []).flatMap((report) => {
      const lines = formatPodRecords(report);
      return lines.length > 0 ? [`Forced pods and impacts on ${report.name}:`, ...lines] : [];
    });
    const repeatsNodeReport = reports.length === 1 && !hasManyTargets() && !ACTIONS[action].retiresGroup;
    screen[Symbol.dispose]();
    screen.writeLines(
      ...unreportedLines,
      ...(repeatsNodeReport ? [] : [summary]),
      ...podLines,
      ...formatReducedRoles(reports.map(({ reducedRole }) => reducedRole)),
      ...(detail ? [detail] : []),
      ...(resumeToken && (counts.clean || counts.disrupted || counts.forced)
        ? [`To skip the finished nodes, run the command again with --resume ${resumeToken}`]
        : []),
    );
  }

  /** The targets that may still have a lease of this run. */
  function listUnfinishedNodes(): string[] {
    const names = uniq((rollout?.targets ?? []).map(([name]) => name));
    return rollout && ACTIONS[rollout.request.action].retiresGroup ? names : names.filter((name) => !hasReport(name));
  }

  return {
    screen,
    listener,
    listUnfinishedNodes,
    formatNodesJson,
    printSummary,
    [Symbol.dispose]: screen[Symbol.dispose],
  };
}
