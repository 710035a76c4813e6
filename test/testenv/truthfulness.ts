// The Truthful invariant: a report's outcome and disruptions are those that the history and the audit log show.
import { getNodeCommand, parseCliOptions } from './cli-arguments.ts';
import { listDisruptions } from './disruptions.ts';
import { assessDowntime } from './downtime.ts';
import { isDrainedOutcome } from './drain-records.ts';
import { getDrainScope } from './drain-scope.ts';
import { listForcedCauses } from './forced-causes.ts';

/** A report lists 64 KB of disruptions, which holds at least this many. */
const MIN_TRUNCATED_DISRUPTIONS = 150;

const formatDisruption = ({ workload, reason }) => `${reason} of ${workload}`;
const isCertain = (finding) => finding.isCertain;
const isTruncated = ({ disruptions = [] }) => disruptions.length >= MIN_TRUNCATED_DISRUPTIONS;

function* checkDisruptions({ drain: { node, report }, predatesWatch }, computed) {
  const reported = (report.disruptions ?? []).map(formatDisruption);
  const possible = computed.map(formatDisruption);
  for (const disruption of computed.filter(isCertain).map(formatDisruption))
    if (!reported.includes(disruption) && !isTruncated(report)) yield `the report of node ${node} omits ${disruption}`;
  for (const disruption of reported)
    if (!possible.includes(disruption) && !predatesWatch)
      yield `the report of node ${node} names ${disruption}, which the history does not show`;
}

function* checkOutcome({ drain: { node, report }, predatesWatch }, forcedCauses) {
  const { outcome, disruptions } = report;
  const subject = `node ${node} has outcome ${outcome}`;
  if (!Array.isArray(disruptions)) yield `${subject}, but its report has no field disruptions`;
  else if (outcome !== 'forced' && (outcome === 'disrupted') !== disruptions.length > 0)
    yield `${subject} with ${disruptions.length} disruptions`;

  const certainCause = forcedCauses.find(isCertain)?.cause;
  if (outcome !== 'forced' && certainCause) yield `${subject}, but ${certainCause}`;
  if (outcome === 'forced' && forcedCauses.length === 0 && !predatesWatch)
    yield `${subject}, but every pod stopped with no PDB or annotation overridden`;
}

function* checkInferredOutcome({ nodes }, { drain: { node, inferredOutcomes }, evictionEndedAt }, causes, disruptions) {
  // The outcome instance-gone has exit code 0 too.
  if (nodes.get(node)?.deletedAt < evictionEndedAt) return;
  const subject = `the run on node ${node} exited with code 0`;
  const certainCause = causes.find(isCertain)?.cause;
  if (certainCause) yield `${subject}, but ${certainCause}`;
  const disruption = disruptions.find(isCertain);
  if (disruption && !inferredOutcomes.includes('disrupted'))
    yield `${subject} under --fail-on disrupted, despite ${formatDisruption(disruption)}`;
}

/** Drains that remove the last replicas at the same time race for which of them reports it, but one has to. */
function* checkSharedDowntimes(evidence) {
  for (const removal of evidence.removals) {
    const witnesses = assessDowntime(evidence, removal)?.witnesses ?? [];
    const drains = [...new Set(witnesses.flatMap((witness) => witness.drains))];
    if (drains.length < 2 || witnesses.some((witness) => witness.drains.length === 0)) continue;
    const disruption = formatDisruption({ workload: removal.pod.workload, reason: 'Downtime' });
    const mayName = ({ report }) =>
      !report || isTruncated(report) || report.disruptions?.map(formatDisruption).includes(disruption);
    const nodeNames = [...new Set(drains.map(({ node }) => node))].sort();
    if (!drains.some(mayName)) yield `no report of the nodes ${nodeNames.join(', ')} names ${disruption}`;
  }
}

function* checkExitCodes({ cliRuns }) {
  for (const { args, code, report } of cliRuns) {
    if (code !== 0 || !getNodeCommand(args)) continue;
    const failsOnDisrupted = parseCliOptions(args).failOn === 'disrupted';
    for (const { name, outcome } of report?.nodes ?? []) {
      const isHidden = outcome === 'disrupted' && (failsOnDisrupted || report.outcome === 'clean');
      if (isHidden || ['forced', 'failed', 'aborted'].includes(outcome))
        yield `${args[0]} exited with code 0 and outcome ${report.outcome}, but node ${name} has outcome ${outcome}`;
    }
  }
}

export function* checkTruthful(evidence) {
  for (const drain of evidence.drains) {
    const { report, inferredOutcomes, action, endedAt, node } = drain;
    if (!(report || inferredOutcomes) || action === 'uncordon' || endedAt < evidence.since) continue;
    if (!evidence.nodes.has(node)) continue;
    const scope = getDrainScope(evidence, drain);
    const disruptions = listDisruptions(evidence, scope);
    if (!report) {
      yield* checkInferredOutcome(evidence, scope, listForcedCauses(evidence, scope), disruptions);
      continue;
    }
    yield* checkDisruptions(scope, disruptions);
    if (isDrainedOutcome(report.outcome)) yield* checkOutcome(scope, listForcedCauses(evidence, scope));
  }
  yield* checkSharedDowntimes(evidence);
  yield* checkExitCodes(evidence);
}
