// The execution environments of one function: a child process each, reused while warm.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';

const RUNTIME_PATH = join(import.meta.dirname, 'lambda-runtime.mjs');
const REPORT_PREFIX = 'runtime-report:';

function startEnvironment({ env, onLog }) {
  const child = spawn(process.execPath, [RUNTIME_PATH, REPORT_PREFIX], { env, cwd: env.LAMBDA_TASK_ROOT });
  const startedAt = Date.now();
  let nextReport = Promise.withResolvers();
  const environment = {
    isAlive: true,
    isWarm: false,
    ready: nextReport.promise.then(() => {
      environment.initMs = Date.now() - startedAt;
    }),
    exited: new Promise((resolve) => child.once('close', (code, signal) => resolve(signal ?? code))),
    /** Resolves to the runtime's report, or to the error that Lambda gives when the process ends first. */
    send(request) {
      if (!environment.isAlive) return nextReport.promise;
      nextReport = Promise.withResolvers();
      child.stdin.write(`${JSON.stringify(request)}\n`);
      return nextReport.promise;
    },
    kill() {
      environment.isAlive = false;
      child.kill('SIGKILL');
      return environment.exited;
    },
  };
  child.stdin.on('error', () => {});
  createInterface({ input: child.stderr }).on('line', onLog);
  createInterface({ input: child.stdout }).on('line', (line) => {
    if (line.startsWith(REPORT_PREFIX)) nextReport.resolve(JSON.parse(line.slice(REPORT_PREFIX.length)));
    else if (line) onLog(line);
  });
  void environment.exited.then((exitStatus) => {
    environment.isAlive = false;
    const crash = {
      error: { errorType: 'Runtime.ExitError', errorMessage: `Runtime exited with error: ${exitStatus}` },
    };
    nextReport.resolve(crash);
    nextReport.promise = Promise.resolve(crash);
  });
  return environment;
}

export function createEnvironments({ env, onLog }) {
  const allEnvironments = new Set();
  const waitingCallers = [];
  let idleEnvironments = [];
  let startingCount = 0;

  // Cold starts are limited to the number of cores, so callers queue for the next new or released environment.
  function assignEnvironments() {
    idleEnvironments = idleEnvironments.filter(({ isAlive }) => isAlive);
    while (waitingCallers.length && idleEnvironments.length) waitingCallers.shift()(idleEnvironments.pop());
    while (startingCount < Math.min(waitingCallers.length, availableParallelism())) {
      startingCount++;
      const environment = startEnvironment({ env: { ...env, AWS_LAMBDA_LOG_STREAM_NAME: randomUUID() }, onLog });
      allEnvironments.add(environment);
      void environment.exited.then(() => allEnvironments.delete(environment));
      void environment.ready.then(() => {
        startingCount--;
        // An environment that exited during init must fail a caller, or a broken bundle would restart indefinitely.
        if (waitingCallers.length) waitingCallers.shift()(environment);
        else idleEnvironments.push(environment);
        assignEnvironments();
      });
    }
  }

  const killAll = (environments) => Promise.all(environments.map((environment) => environment.kill()));
  return {
    acquire() {
      const { promise, resolve } = Promise.withResolvers();
      waitingCallers.push(resolve);
      assignEnvironments();
      return promise;
    },
    release(environment) {
      idleEnvironments.push(environment);
      assignEnvironments();
    },
    stopIdleEnvironments: () => killAll(idleEnvironments),
    /** Kills every busy environment. Queued callers resolve to undefined. */
    interrupt() {
      for (const resolve of waitingCallers.splice(0)) resolve();
      return killAll([...allEnvironments].filter((environment) => !idleEnvironments.includes(environment)));
    },
  };
}
