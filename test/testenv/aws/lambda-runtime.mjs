// The Lambda runtime. It is plain JavaScript, so that type stripping adds nothing to a cold start.
// Reports share stdout with the function's logs, so that every log line arrives before its invocation's result.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { pathToFileURL } from 'node:url';

const { env } = process;
const sendReport = (message) => process.stdout.write(`\n${process.argv[2]}${JSON.stringify(message)}\n`);
const serializeError = (error) => ({
  errorType: error?.name ?? typeof error,
  errorMessage: error?.message ?? String(error),
  trace: error?.stack?.split('\n') ?? [],
});

async function loadHandler() {
  const [, file, name] = /^(.*)\.([^.]+)$/.exec(env._HANDLER);
  const paths = ['.mjs', '.js', '.cjs'].map((extension) => join(env.LAMBDA_TASK_ROOT, file + extension));
  const module = await import(pathToFileURL(paths.find(existsSync) ?? paths[0]));
  return module[name] ?? module.default?.[name];
}

const handler = await loadHandler().catch((error) => () => Promise.reject(error));

async function invoke(line) {
  const { payload, deadline, awsRequestId, invokedFunctionArn } = JSON.parse(line);
  const context = {
    awsRequestId,
    invokedFunctionArn,
    callbackWaitsForEmptyEventLoop: true,
    functionName: env.AWS_LAMBDA_FUNCTION_NAME,
    functionVersion: env.AWS_LAMBDA_FUNCTION_VERSION,
    memoryLimitInMB: env.AWS_LAMBDA_FUNCTION_MEMORY_SIZE,
    logGroupName: env.AWS_LAMBDA_LOG_GROUP_NAME,
    logStreamName: env.AWS_LAMBDA_LOG_STREAM_NAME,
    getRemainingTimeInMillis: () => deadline - Date.now(),
  };
  // Current RSS, because Linux inherits the peak from the parent process.
  const getMemoryMb = () => Math.ceil(process.memoryUsage.rss() / 2 ** 20);
  try {
    sendReport({ result: (await handler(payload, context)) ?? null, memoryMb: getMemoryMb() });
  } catch (error) {
    sendReport({ error: serializeError(error), memoryMb: getMemoryMb() });
  }
}

createInterface({ input: process.stdin })
  .on('line', invoke)
  .on('close', () => process.exit());
sendReport({ ready: true });
