import { hash } from 'node:crypto';
import { uniqBy } from 'es-toolkit';
import * as z from 'zod';
import { getErrorMessage } from '../api/errors.ts';
import type { DrainReport } from '../api/reports.ts';
import type { Stack } from './context.ts';

/** The input of the recovery state machine, which notifies of the workloads that have not recovered from a drain. */
export const recoveryRequestSchema = z.object({
  node: z.string(),
  workloads: z.array(z.object({ workload: z.string(), namespace: z.string().min(1) })),
});
export type RecoveryRequest = z.output<typeof recoveryRequestSchema>;

/** It is an execution of its own, so that nothing that waits for the drain waits five minutes more. */
export async function startRecoveryCheck(
  { stepFunctions, settings, log }: Stack,
  drainId: string,
  report: DrainReport,
) {
  const workloads = report.impacts.flatMap(({ workload, pod }) =>
    workload ? { workload, namespace: pod.slice(0, pod.indexOf('/')) } : [],
  );
  const request: RecoveryRequest = { node: report.name, workloads: uniqBy(workloads, ({ workload }) => workload) };
  await stepFunctions
    .startExecution(settings.recoveryMachineArn, `recovery-${hash('sha256', drainId).slice(0, 32)}`, request)
    .catch((error: unknown) => log('error', 'could not start the recovery check', { error: getErrorMessage(error) }));
}
