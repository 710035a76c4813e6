import type { Clock } from '../api/clock.ts';
import type { ClusterEndpoint, Drain, TimeWindow } from '../api/drain-state.ts';
import type { DrainLease } from '../api/node-annotation.ts';
import type { PolicyOptions } from '../api/options.ts';
import type { ControlSettings, MetricName } from '../api/settings.ts';
import type { OperatorCommand } from '../api/tags.ts';
import type { AccountApi } from '../aws/account.ts';
import type { StepFunctionsApi } from '../aws/step-functions.ts';
import type { Connection } from '../kubernetes/client.ts';
import type { Notification } from '../messages/notifications.ts';
import type { PowerState } from '../model/instance.ts';
import type { ObservationStore } from './node-observations.ts';

// What a task gets from its host, which is a Lambda function or the CLI.

/** The process that runs the CLI, and the processes that it can see. */
export interface LocalHost {
  holder: NonNullable<DrainLease['holder']>;
  /** A negative `pid` is a process group. */
  isProcessRunning(pid: number): boolean;
}

/** The context of the tasks that call Kubernetes. */
export interface ClusterContext {
  clock: Clock;
  /** Aborts shortly before the Lambda function times out. */
  signal?: AbortSignal;
  connect(endpoint?: ClusterEndpoint): Promise<Connection>;
  /** Present in process, where a watch has no cost and no payload limit applies. */
  local?: {
    host: LocalHost;
    /** The `expiresAt` of a new lease, which the CLI then renews. */
    getLeaseExpiry(): number;
    observations: ObservationStore;
    onProgress(drain: Drain): void;
    /** The connection stays open until `work` has ended. */
    runInBackground(work: Promise<unknown>): void;
    /** Aborts when an operator command arrives, which ends the pass. */
    getInterruptSignal(): AbortSignal;
  };
}

/** What EC2 and the operator say about a drain's instance. */
export interface InstanceStatus {
  powerState?: PowerState;
  dnsName?: string;
  command?: OperatorCommand;
  /** Set by the event router, `extend` or `expire`. */
  window?: TimeWindow;
}

/** The context of the tasks that call AWS. */
export interface ControlContext {
  clock: Clock;
  defaultPolicy: PolicyOptions;
  /** Loads the AWS SDK on first use, because most CLI runs do not need it. */
  getAccount(): Promise<AccountApi>;
  getInstanceStatus(drain: Pick<Drain, 'id' | 'rolloutId' | 'trigger' | 'node'>): Promise<InstanceStatus>;
  /** Absent in process. */
  stack?: Stack;
}

/** The deployed stack, as the `control` function uses it. */
export interface Stack {
  clock: Clock;
  settings: ControlSettings;
  account: AccountApi;
  stepFunctions: StepFunctionsApi;
  /** Resolves to undefined for a cluster with a kubeconfig. Rejects with ClusterGoneError if EKS does not have it. */
  getClusterEndpoint(): Promise<ClusterEndpoint | undefined>;
  invokeClusterTask<Result>(task: string, input: object): Promise<Result>;
  invokeSelf(event: object): Promise<void>;
  getConcurrencyLimit(): Promise<number>;
  isReconcilerEnabled(): Promise<boolean>;
  disableReconciler(): Promise<void>;
  // The remaining methods never throw, because a drain must not depend on its monitoring.
  addMetric(name: MetricName, value?: number): void;
  addWorkloadMetric(name: MetricName, workload: string): void;
  /** Resolves to false if the notification was not sent. */
  notify(notification: Notification): Promise<boolean>;
  publishResult(detail: object): Promise<void>;
  log(level: 'info' | 'warn' | 'error', message: string, fields?: object): void;
}
