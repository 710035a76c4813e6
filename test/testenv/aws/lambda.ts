// Runs the deployed bundles. moto would need Docker for that.
import { randomUUID } from 'node:crypto';
import { cp, mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createIsolatedEnv, runCommand, waitUntil } from '../processes.ts';
import { formatArn } from './account.ts';
import { getWildcardTarget } from './iam.ts';
import { createInterceptors } from './interceptors.ts';
import { createEnvironments } from './lambda-environments.ts';
import { AwsError } from './protocols.ts';

const DEFAULT_CONCURRENCY = 1000;
const ENVIRONMENT_LIMIT_BYTES = 4096;
const ASYNC_RETRY_DELAYS_MS = [60_000, 120_000];
const ERROR_STATUS_CODES = {
  CodeArtifactUserPendingException: 409,
  ResourceConflictException: 409,
  ServiceException: 500,
  TooManyRequestsException: 429,
};

export const formatFunctionArn = (name) => (name.startsWith('arn:') ? name : formatArn('lambda', `function:${name}`));
const createInvokeError = (code) =>
  new AwsError(code, `Lambda rejected the invocation: ${code}`, ERROR_STATUS_CODES[code] ?? 502);

function parseLog(line) {
  try {
    const entry = JSON.parse(line);
    return entry && typeof entry === 'object' ? entry : { message: line };
  } catch {
    return { message: line };
  }
}

/**
 * When the invocation is terminated, and with which error. An injected fault applies even if the handler returns first.
 */
function planTermination(timeoutMs, { killAfterMs, timeoutAfterMs }) {
  if (killAfterMs !== undefined) {
    const error = { errorType: 'Runtime.ExitError', errorMessage: 'Runtime exited with error: signal: killed' };
    return { afterMs: killAfterMs, isInjected: true, error };
  }
  const afterMs = timeoutAfterMs ?? timeoutMs;
  const errorMessage = `Task timed out after ${(afterMs / 1000).toFixed(2)} seconds`;
  return { afterMs, isInjected: timeoutAfterMs !== undefined, error: { errorType: 'Sandbox.Timedout', errorMessage } };
}

export function createLambda(cloud) {
  const interceptors = createInterceptors();
  const localAssets = new Map();
  const pools = [];
  const running = new Set();
  const controls = {
    concurrency: DEFAULT_CONCURRENCY,
    invocations: [],
    logs: [],
    intercept: interceptors.add,
    stopIdleEnvironments: () => Promise.all(pools.map((pool) => pool.stopIdleEnvironments())),
    /** The credentials that a function runs with. */
    getCredentials: (name) => getFunction(name).credentials,
  };

  function getFunction(name) {
    const resource = cloud.stacks.resources('AWS::Lambda::Function').find(({ arn }) => arn === formatFunctionArn(name));
    if (!resource)
      throw new AwsError('ResourceNotFoundException', `Function not found: ${formatFunctionArn(name)}`, 404);
    return resource;
  }

  // Outside the repository, so that a bundle cannot resolve imports from its node_modules.
  async function unpackCode({ S3Bucket, S3Key, ZipFile }) {
    const directory = await mkdtemp(join(cloud.directory, 'function-'));
    if (ZipFile) await writeFile(join(directory, 'index.js'), ZipFile);
    else if (localAssets.has(S3Key)) await cp(localAssets.get(S3Key), directory, { recursive: true });
    else {
      await writeFile(`${directory}.zip`, await cloud.moto.readObject(`/${S3Bucket}/${S3Key}`));
      const { code, stderr } = await runCommand('python', ['-m', 'zipfile', '-e', `${directory}.zip`, directory]);
      if (code !== 0) throw new Error(`Could not unpack ${S3Key}: ${stderr}`);
    }
    return directory;
  }

  async function installFunction(resource) {
    const { Code, Environment, Handler, LoggingConfig, MemorySize = 128, Role, Runtime } = resource.properties;
    if (Buffer.byteLength(JSON.stringify(Environment?.Variables ?? {})) > ENVIRONMENT_LIMIT_BYTES) {
      throw new AwsError('ValidationError', `The environment variables of ${resource.logicalId} exceed 4 KB`);
    }
    resource.credentials = cloud.iam.assume(Role, resource.name);
    resource.environments = createEnvironments({
      env: createIsolatedEnv({
        ...Environment?.Variables,
        _HANDLER: Handler,
        AWS_ACCESS_KEY_ID: resource.credentials.accessKeyId,
        AWS_SECRET_ACCESS_KEY: resource.credentials.secretAccessKey,
        AWS_SESSION_TOKEN: resource.credentials.sessionToken,
        AWS_ENDPOINT_URL: cloud.endpoint,
        AWS_EXECUTION_ENV: `AWS_Lambda_${Runtime}`,
        AWS_LAMBDA_FUNCTION_MEMORY_SIZE: String(MemorySize),
        AWS_LAMBDA_FUNCTION_NAME: resource.name,
        AWS_LAMBDA_FUNCTION_VERSION: '$LATEST',
        AWS_LAMBDA_INITIALIZATION_TYPE: 'on-demand',
        AWS_LAMBDA_LOG_GROUP_NAME: LoggingConfig?.LogGroup ?? `/aws/lambda/${resource.name}`,
        LAMBDA_TASK_ROOT: await unpackCode(Code),
        // As Lambda's Node runtime sizes the heap.
        NODE_OPTIONS: `--max-semi-space-size=${Math.floor(MemorySize / 20)} --max-old-space-size=${Math.ceil(MemorySize * 0.9)}`,
        TZ: 'UTC',
      }),
      onLog(line) {
        const entry = parseLog(line);
        controls.logs.push(entry);
        cloud.cloudWatch.extractMetrics(entry);
      },
    });
    pools.push(resource.environments);
  }

  async function runInvocation({ arn, environments, properties }, invocation, fault) {
    const environment = await environments.acquire();
    if (!environment) throw createInvokeError('ServiceException');
    const timeoutMs = fault?.timeoutMs ?? (properties.Timeout ?? 3) * 1000;
    const termination = planTermination(timeoutMs, fault);
    const isColdStart = !environment.isWarm;
    environment.isWarm = true;
    Object.assign(invocation, {
      cold: isColdStart,
      initMs: isColdStart ? environment.initMs : 0,
      startedAt: Date.now(),
    });

    const timeout = Promise.withResolvers();
    const timer = setTimeout(timeout.resolve, termination.afterMs);
    const request = { payload: invocation.payload, awsRequestId: randomUUID(), invokedFunctionArn: arn };
    let report = await Promise.race([
      environment.send({ ...request, deadline: Date.now() + timeoutMs }),
      timeout.promise,
    ]);
    clearTimeout(timer);
    if (!report || termination.isInjected) {
      void environment.kill();
      report = { error: termination.error };
    }
    environments.release(environment);
    return Object.assign(invocation, report, { durationMs: Date.now() - invocation.startedAt });
  }

  /** Resolves to the invocation's record, with `result` or `error`. Rejects when Lambda does not run it at all. */
  async function invokeFunction(name, payload) {
    const resource = getFunction(name);
    const invocation = { function: resource.name, functionName: resource.name, payload, startedAt: Date.now() };
    controls.invocations.push(invocation);
    const fault = (await interceptors.getFault({ functionName: resource.name, payload })) ?? {};
    const code = fault.error ?? (running.size >= controls.concurrency && 'TooManyRequestsException');
    if (code) {
      Object.assign(invocation, { rejected: true, durationMs: 0, error: { errorType: code } });
      throw createInvokeError(code);
    }
    running.add(invocation);
    return runInvocation(resource, invocation, fault).finally(() => running.delete(invocation));
  }

  function getMaxRetryAttempts(name) {
    const configs = cloud.stacks.resources('AWS::Lambda::EventInvokeConfig').map(({ properties }) => properties);
    return (
      configs.find(({ FunctionName }) => formatFunctionArn(FunctionName) === formatFunctionArn(name))
        ?.MaximumRetryAttempts ?? 2
    );
  }

  /** Retries a rejected invocation until it runs, and a failed one twice. Resolves after the first attempt. */
  function enqueueInvocation(name, payload) {
    const firstAttempt = Promise.withResolvers();
    void cloud.background
      .start(async (signal) => {
        const retryDelaysMs = ASYNC_RETRY_DELAYS_MS.slice(0, getMaxRetryAttempts(name));
        for (let rejectionCount = 0; ;) {
          const attempt = await invokeFunction(name, payload).catch((error) => {
            if (!(error instanceof AwsError)) throw error;
            return { rejected: true, isNotFound: error.status === 404, error: { errorType: error.name } };
          });
          firstAttempt.resolve(attempt);
          if (!attempt.error || attempt.isNotFound) return;
          const delayMs = attempt.rejected ? Math.min(1000 * 2 ** rejectionCount++, 300_000) : retryDelaysMs.shift();
          if (!delayMs) return;
          await sleep(delayMs * cloud.settings.waitScale, undefined, { signal });
        }
      })
      .finally(firstAttempt.resolve);
    return firstAttempt.promise;
  }

  return {
    controls,
    localAssets,
    install: installFunction,
    invoke: invokeFunction,
    enqueue: enqueueInvocation,
    waitUntilIdle: (name) =>
      waitUntil(`${name} to be idle`, () => !running.values().some(({ functionName }) => functionName === name)),
    async reset() {
      interceptors.clear();
      await Promise.all(pools.map((pool) => pool.interrupt()));
      controls.concurrency = DEFAULT_CONCURRENCY;
      controls.invocations.length = 0;
      controls.logs.length = 0;
    },
    api: {
      Invoke: {
        permission: 'InvokeFunction',
        targets: ({ FunctionName }) => [{ arn: formatFunctionArn(FunctionName) }],
        run({ FunctionName, InvocationType, Payload }) {
          const payload = JSON.parse(Payload || '{}');
          if (InvocationType !== 'Event') return invokeFunction(FunctionName, payload);
          void enqueueInvocation(getFunction(FunctionName).arn, payload);
          return { queued: true };
        },
      },
      GetAccountSettings: {
        targets: getWildcardTarget,
        run: () => ({
          AccountLimit: {
            ConcurrentExecutions: controls.concurrency,
            UnreservedConcurrentExecutions: controls.concurrency,
          },
        }),
      },
    },
  };
}
