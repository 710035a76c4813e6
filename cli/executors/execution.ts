import type { Drain } from '../../functions/api/drain-state.ts';
import type { DrainReport, RolloutReport } from '../../functions/api/reports.ts';
import type { Rollout } from '../../functions/api/rollout-state.ts';

export interface ExecutionListener {
  onRollout(rollout: Rollout): void;
  onDrain(drain: Drain): void;
  onReport(report: DrainReport): void;
}

/** A running rollout, in process or in Step Functions. */
export interface Execution {
  result: Promise<RolloutReport>;
  submitApproval(drain: Drain, approved: boolean): Promise<unknown>;
  /** Only in process, where the lease can name the process of `--exec`. */
  recordCommand?(drain: Drain, pid: number): Promise<void>;
  cancel(): Promise<unknown>;
}
