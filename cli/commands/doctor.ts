import { systemClock } from '../../functions/api/clock.ts';
import { getErrorMessage, RefusedError } from '../../functions/api/errors.ts';
import { type Finding, isFailedFinding } from '../../functions/api/reports.ts';
import { formatFindingLines } from '../../functions/messages/findings.ts';
import { stackProblems } from '../../functions/messages/problems/cli.ts';
import { connectToCluster, connectToStack, validateConnectionFlags } from '../connection.ts';
import { EXIT_CODES } from '../exit-codes.ts';
import type { Flags } from '../flags.ts';
import { printJson, printLines } from '../printers/output.ts';

async function checkCluster(flags: Flags): Promise<Finding[]> {
  const [connection, { inspectCluster }] = await Promise.all([
    connectToCluster(flags),
    import('../../functions/reconciler/tasks/inspect-cluster.ts'),
  ]);
  return (await inspectCluster({ exhaustive: true }, { clock: systemClock, connect: async () => connection })).findings;
}

async function checkStack(flags: Flags): Promise<Finding[]> {
  const [{ controlFunctionName, region }, { createLambdaApi }] = await Promise.all([
    connectToStack(flags),
    import('../../functions/aws/lambda.ts'),
  ]);
  return createLambdaApi(region)
    .invokeFunction<Finding[]>(controlFunctionName, { task: 'Doctor' })
    .catch((error: unknown) => {
      throw new RefusedError(stackProblems.InvokeFailed(getErrorMessage(error)));
    });
}

const formatFinding = (finding: Finding) =>
  formatFindingLines(finding).map((line, index) => `${(index === 0 ? finding.level : '').padEnd(4)}  ${line}`);

export async function runDoctor(flags: Flags): Promise<number> {
  validateConnectionFlags(flags);
  const findings = await (flags.stack ? checkStack : checkCluster)(flags);
  const outcome = findings.some(isFailedFinding) ? 'failed' : 'clean';
  if (flags.json) printJson({ outcome, findings });
  else printLines(findings.flatMap(formatFinding));
  return EXIT_CODES[outcome];
}
