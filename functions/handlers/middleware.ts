import { setTimeout as sleep } from 'node:timers/promises';
import { Logger } from '@aws-lambda-powertools/logger';
import { injectLambdaContext } from '@aws-lambda-powertools/logger/middleware';
import middy from '@middy/core';
import { SECOND_MS } from '../api/duration.ts';
import { getErrorMessage } from '../api/errors.ts';
import { SETTINGS_VARIABLE, settingsCodec } from '../api/settings.ts';
import type { TaskEvent } from '../api/state-migration.ts';

/** The handler's signal aborts this long before the function's timeout. */
const ABORT_MARGIN_MS = 5 * SECOND_MS;
/** The handler then has this long to return its state, which leaves a second to log the error if it does not. */
const SHUTDOWN_TIMEOUT_MS = ABORT_MARGIN_MS - SECOND_MS;

export const settings = settingsCodec.decode(JSON.parse(process.env[SETTINGS_VARIABLE] ?? '{}'));
export const logger = new Logger({ serviceName: 'spillway', persistentKeys: { cluster: settings.cluster } });

async function failAfterShutdownTimeout(): Promise<never> {
  await sleep(SHUTDOWN_TIMEOUT_MS, undefined, { ref: false });
  throw new DOMException('the task did not return before the timeout of the Lambda function', 'TimeoutError');
}

/** Adds the timeout signal, the log context and error logging. */
export const createHandler = (handleEvent: (event: TaskEvent | null, signal: AbortSignal) => Promise<unknown>) =>
  middy<TaskEvent | null>({ timeoutEarlyInMillis: ABORT_MARGIN_MS, timeoutEarlyResponse: failAfterShutdownTimeout })
    .use(injectLambdaContext(logger, { resetKeys: true }))
    .before(({ event }) => logger.appendKeys({ task: event?.task }))
    .onError(({ error }) => logger.error('task failed', { error: getErrorMessage(error) }))
    .handler((event, _, { signal }) => handleEvent(event, signal));
