// Runs a deployed definition with aws-local-stepfunctions, adapted where that library departs from the service.
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { buildHistoryEvent } from './execution.ts';
import { runTask, TaskError } from './task-integrations.ts';

// The maximum delay of a Node.js timer. The library's default is 60 s, and the service's is effectively unlimited.
const MAX_TIMEOUT_SECONDS = 2_000_000;
const TYPE_TESTS = ['IsPresent', 'IsNull', 'IsNumeric', 'IsString', 'IsBoolean', 'IsTimestamp'];

const createFatalError = (name, message) =>
  Object.assign(new Error(message), { name, isRetryable: false, isCatchable: false });

// The library never matches a type test against false.
function adaptChoice({ Next, ...rule }) {
  const negated = TYPE_TESTS.find((test) => rule[test] === false);
  if (negated) return { Not: { ...rule, [negated]: true }, Next };
  if (rule.Not) return { Not: adaptChoice(rule.Not), Next };
  const list = ['And', 'Or'].find((key) => rule[key]);
  return list ? { [list]: rule[list].map(adaptChoice), Next } : { ...rule, Next };
}

function adaptState(state, waitScale) {
  // The library would treat "$" as a field name.
  for (const holder of [state, ...(state.Catch ?? [])]) if (holder.ResultPath === '$') delete holder.ResultPath;
  for (const retrier of state.Retry ?? []) {
    retrier.IntervalSeconds = (retrier.IntervalSeconds ?? 1) * waitScale;
    retrier.MaxDelaySeconds &&= retrier.MaxDelaySeconds * waitScale;
  }
  if (state.Choices) state.Choices = state.Choices.map(adaptChoice);
  if (state.Type === 'Task' && !state.TimeoutSecondsPath) {
    state.TimeoutSeconds = Math.min(state.TimeoutSeconds ?? Infinity, MAX_TIMEOUT_SECONDS);
  }
}

function* iterateStates(definition) {
  for (const [name, state] of Object.entries(definition.States)) {
    yield [name, state];
    for (const inner of [state.ItemProcessor ?? state.Iterator ?? [], state.Branches ?? []].flat())
      yield* iterateStates(inner);
  }
}

// The library can only replace a Wait with a constant, so a scaled Wait runs as a Task.
function scaleWait(state, waitScale, signal) {
  const Parameters = state.SecondsPath ? { 'seconds.$': state.SecondsPath } : { seconds: state.Seconds };
  Object.assign(state, { Type: 'Task', Parameters, ResultPath: null, TimeoutSeconds: MAX_TIMEOUT_SECONDS });
  return async ({ seconds }) => {
    if (!Number.isInteger(seconds) || seconds < 0)
      throw createFatalError('States.Runtime', `Cannot wait ${seconds} seconds`);
    await sleep(seconds * 1000 * waitScale, undefined, { signal });
  };
}

export function localInterpreter(cloud) {
  const createTaskHandler = (execution, resource) => async (input) => {
    // Yields until the history is recorded, since exceeding a quota closes the execution.
    await nextTurn();
    try {
      execution.signal.throwIfAborted();
      return await runTask(cloud, execution, resource, input);
    } catch (error) {
      if (error instanceof TaskError) throw error;
      if (!execution.signal.aborted) cloud.background.report(error);
      // After an abort the library would still fire every remaining retry.
      throw createFatalError('TestEnvironmentError', error.message);
    }
  };

  async function recordHistory(execution, eventLogs, types) {
    for await (const { type, state, parentState, index } of eventLogs) {
      const recordEvent = (name, details) => execution.record(buildHistoryEvent(name, details));
      const kind = types.get(state?.name);
      if (type === 'StateEntered') recordEvent(kind + type, { name: state.name, input: JSON.stringify(state.input) });
      if (type === 'StateExited' && kind === 'Map') recordEvent('MapStateSucceeded');
      if (type === 'StateExited') recordEvent(kind + type, { name: state.name, output: JSON.stringify(state.output) });
      if (type === 'StateEntered' && kind === 'Map') recordEvent('MapStateStarted');
      if (type.startsWith('MapIteration')) recordEvent(type, { name: parentState.name, index });
    }
  }

  return async (execution) => {
    const { StateMachine } = await import('aws-local-stepfunctions');
    const { machine, summary, signal } = execution;
    if (signal.aborted) return;
    const { waitScale } = cloud.settings;
    // It overwrites StartTime and Input in $$.Execution, and again in each Map iteration.
    const definition = JSON.parse(machine.properties.DefinitionString.replaceAll('$$.Execution', () => '$$.Outermost'));
    const context = {
      Outermost: {
        Id: summary.arn,
        Name: summary.name,
        Input: summary.input,
        RoleArn: machine.properties.RoleArn,
        StartTime: new Date(summary.startedAt).toISOString(),
        RedriveCount: 0,
      },
      StateMachine: { Id: machine.arn, Name: machine.name },
    };

    const types = new Map();
    const handlers = {};
    for (const [name, state] of iterateStates(definition)) {
      types.set(name, state.Type);
      adaptState(state, waitScale);
      if (state.Type === 'Task') handlers[name] = createTaskHandler(execution, state.Resource);
      const isScaledWait = state.Type === 'Wait' && waitScale !== 1 && (state.SecondsPath || state.Seconds);
      if (isScaledWait) handlers[name] = scaleWait(state, waitScale, signal);
    }
    if (definition.TimeoutSeconds) definition.TimeoutSeconds = Math.min(definition.TimeoutSeconds, MAX_TIMEOUT_SECONDS);

    const { abort, result, eventLogs } = new StateMachine(definition, { validationOptions: { noValidate: true } }).run(
      summary.input,
      { context, overrides: { taskResourceLocalHandlers: handlers } },
    );
    signal.addEventListener('abort', abort);
    const [settlement] = await Promise.allSettled([result, recordHistory(execution, eventLogs, types)]);
    if (settlement.status === 'fulfilled') execution.close('SUCCEEDED', { output: settlement.value });
    else if (settlement.reason.name === 'ExecutionTimeoutError')
      execution.close('TIMED_OUT', { error: 'States.Timeout' });
    else execution.close('FAILED', { error: settlement.reason.cause?.name, cause: settlement.reason.cause?.message });
  };
}
