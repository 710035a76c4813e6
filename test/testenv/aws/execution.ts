// One execution's history and its service quotas, for either interpreter.
import { setMaxListeners } from 'node:events';
import { formatArn } from './account.ts';

export const PAYLOAD_LIMIT_BYTES = 256 * 1024;
const HISTORY_LIMIT = 25_000;
const CLOSING_EVENTS = {
  SUCCEEDED: 'ExecutionSucceeded',
  FAILED: 'ExecutionFailed',
  ABORTED: 'ExecutionAborted',
  TIMED_OUT: 'ExecutionTimedOut',
};

export const formatExecutionArn = (machine, name) => formatArn('states', `execution:${machine.name}:${name}`);

/** A history event, with its details under the key that the API uses for its type. */
export function buildHistoryEvent(type, details) {
  const kind = /State(Entered|Exited)$/.exec(type)?.[0] ?? type;
  return { type, [`${kind[0].toLowerCase()}${kind.slice(1)}EventDetails`]: details };
}

export function openExecution(machine, name, inputText) {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  const completion = Promise.withResolvers();
  const history = [];
  const summary = {
    arn: formatExecutionArn(machine, name),
    stateMachineArn: machine.arn,
    name,
    input: JSON.parse(inputText),
    status: 'RUNNING',
    startedAt: Date.now(),
    states: [],
    transitions: 0,
    historyEvents: 0,
    largestPayloadBytes: 0,
  };

  function appendEvent(event) {
    history.push({ timestamp: new Date(), ...event, id: history.length + 1, previousEventId: history.length });
    summary.historyEvents = history.length;
  }

  function closeExecution(status, { output, error, cause } = {}) {
    if (summary.status !== 'RUNNING') return;
    Object.assign(summary, { status, output, error, cause, stoppedAt: Date.now() });
    appendEvent(buildHistoryEvent(CLOSING_EVENTS[status], { output: JSON.stringify(output), error, cause }));
    controller.abort();
    completion.resolve(summary);
  }

  function recordEvent(event) {
    if (summary.status !== 'RUNNING') return;
    appendEvent(event);
    const entered = event.stateEnteredEventDetails;
    if (entered) summary.states.push(entered.name);
    // Each attempt at a task is billed as a transition.
    if (entered ? event.type !== 'TaskStateEntered' : event.type.endsWith('Scheduled')) summary.transitions++;

    const details = Object.entries(event).find(([key]) => key.endsWith('EventDetails'))?.[1];
    const bytes = Buffer.byteLength(details?.input ?? details?.output ?? details?.parameters ?? '');
    summary.largestPayloadBytes = Math.max(summary.largestPayloadBytes, bytes);
    if (bytes > PAYLOAD_LIMIT_BYTES) {
      closeExecution('FAILED', { error: 'States.DataLimitExceeded', cause: `${event.type} carries ${bytes} bytes.` });
    } else if (history.length >= HISTORY_LIMIT - 1) {
      const cause = `The execution reached the maximum number of history events (${HISTORY_LIMIT}).`;
      closeExecution('FAILED', { error: 'States.Runtime', cause });
    }
  }

  recordEvent(buildHistoryEvent('ExecutionStarted', { input: inputText, roleArn: machine.properties.RoleArn }));
  return {
    machine,
    inputText,
    summary,
    history,
    record: recordEvent,
    close: closeExecution,
    signal: controller.signal,
    closed: completion.promise,
  };
}
