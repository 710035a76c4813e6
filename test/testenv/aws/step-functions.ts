// The Step Functions API. `interpret` runs an open execution until it closes.
import { randomUUID } from 'node:crypto';
import { waitUntil } from '../processes.ts';
import { formatExecutionArn, openExecution, PAYLOAD_LIMIT_BYTES } from './execution.ts';
import { AwsError, paginate } from './protocols.ts';

const VALID_NAME = /^[^\s<>{}[\]?*"#%\\^|~`$&,;:/\p{Cc}]{1,80}$/u;
const EVENT_PAYLOAD_LIMIT = 248 * 1024;

const toListItem = ({ summary }) => ({
  executionArn: summary.arn,
  stateMachineArn: summary.stateMachineArn,
  name: summary.name,
  status: summary.status,
  startDate: new Date(summary.startedAt),
  stopDate: summary.stoppedAt && new Date(summary.stoppedAt),
});

function describeExecution(execution) {
  const { output, error, cause } = execution.summary;
  return { ...toListItem(execution), input: execution.inputText, output: JSON.stringify(output), error, cause };
}

function buildStatusChangeEvent(execution) {
  const { input, output = null, error = null, cause = null, ...fields } = describeExecution(execution);
  const included = Buffer.byteLength(input + (output ?? '')) <= EVENT_PAYLOAD_LIMIT;
  return {
    source: 'aws.states',
    'detail-type': 'Step Functions Execution Status Change',
    resources: [fields.executionArn],
    detail: {
      ...fields,
      startDate: execution.summary.startedAt,
      stopDate: execution.summary.stoppedAt ?? null,
      input: included ? input : null,
      inputDetails: { included },
      output,
      error,
      cause,
    },
  };
}

const omitExecutionData = (event) =>
  JSON.parse(JSON.stringify({ ...event, timestamp: event.timestamp / 1000 }), (key, value) =>
    key === 'input' || key === 'output' ? undefined : value,
  );

function validateInput(input) {
  if (Buffer.byteLength(input) > PAYLOAD_LIMIT_BYTES) throw new AwsError('ValidationException', 'input is too long');
  try {
    JSON.parse(input);
  } catch (error) {
    throw new AwsError('InvalidExecutionInput', `Invalid State Machine Execution Input: '${error.message}'`);
  }
}

function getPage(items, { maxResults, nextToken }) {
  if (maxResults > 1000) throw new AwsError('ValidationException', 'maxResults must be at most 1000');
  return paginate(items, maxResults || 100, nextToken);
}

export function createStepFunctions(cloud, interpret) {
  const executions = new Map();
  const listSummaries = () => [...executions.values()].map(({ summary }) => summary);

  function getStateMachine(selector) {
    const machine = cloud.stacks.resources('AWS::StepFunctions::StateMachine').find(({ arn }) => arn === selector);
    if (!machine) throw new AwsError('StateMachineDoesNotExist', `State Machine Does Not Exist: '${selector}'`);
    return machine;
  }

  function startExecution({ stateMachineArn, name = randomUUID(), input = '{}' }) {
    const machine = getStateMachine(stateMachineArn);
    if (!VALID_NAME.test(name)) throw new AwsError('InvalidName', `Invalid Name: '${name}'`);
    validateInput(input);
    const existing = executions.get(formatExecutionArn(machine, name));
    if (existing?.summary.status === 'RUNNING' && existing.inputText === input) return existing;
    if (existing) throw new AwsError('ExecutionAlreadyExists', `Execution Already Exists: '${existing.summary.arn}'`);

    const execution = openExecution(machine, name, input);
    executions.set(execution.summary.arn, execution);
    cloud.events.publishEvent(buildStatusChangeEvent(execution));
    void cloud.background.start(async (resetSignal) => {
      await execution.closed;
      if (!resetSignal.aborted) cloud.events.publishEvent(buildStatusChangeEvent(execution));
    });
    void cloud.background
      .start(() => interpret(execution))
      .then(() =>
        execution.close('FAILED', {
          error: 'TestEnvironmentError',
          cause: 'The interpreter returned without closing the execution.',
        }),
      );
    return execution;
  }

  const defineMachineOperation = (run) => ({ targets: ({ stateMachineArn }) => [{ arn: stateMachineArn }], run });
  const defineExecutionOperation = (apply) => ({
    targets: (input) => [{ arn: input.executionArn }],
    run(input) {
      const execution = executions.get(input.executionArn);
      if (!execution) throw new AwsError('ExecutionDoesNotExist', `Execution Does Not Exist: '${input.executionArn}'`);
      return apply(execution, input);
    },
  });

  return {
    start: startExecution,
    executions: listSummaries,
    /** Resolves to the first closed execution that matches `selector`, an ARN or a predicate. */
    waitForExecution(selector = () => true, { timeoutMs = 170_000 } = {}) {
      const predicate = typeof selector === 'string' ? ({ arn }) => arn === selector : selector;
      const findClosedExecution = () =>
        listSummaries().find((summary) => summary.status !== 'RUNNING' && predicate(summary));
      return waitUntil(`the execution ${selector} to close`, findClosedExecution, { timeoutMs, intervalMs: 20 });
    },
    abortExecutions(machineArn) {
      for (const execution of executions.values()) if (execution.machine.arn === machineArn) execution.close('ABORTED');
    },
    reset() {
      for (const execution of executions.values()) execution.close('ABORTED');
      executions.clear();
    },
    api: {
      StartExecution: defineMachineOperation((input) => {
        const { summary } = startExecution(input);
        return { executionArn: summary.arn, startDate: new Date(summary.startedAt) };
      }),
      ListExecutions: defineMachineOperation((input) => {
        const { arn } = getStateMachine(input.stateMachineArn);
        const matching = [...executions.values()]
          .map(toListItem)
          .filter(
            ({ stateMachineArn, status }) => stateMachineArn === arn && status === (input.statusFilter ?? status),
          );
        const { items, next } = getPage(matching.reverse(), input);
        return { executions: items, nextToken: next };
      }),
      DescribeExecution: defineExecutionOperation(describeExecution),
      StopExecution: defineExecutionOperation((execution, { error, cause }) => {
        execution.close('ABORTED', { error, cause });
        return { stopDate: new Date(execution.summary.stoppedAt) };
      }),
      GetExecutionHistory: defineExecutionOperation(({ history }, input) => {
        const { items, next } = getPage(input.reverseOrder ? history.toReversed() : history, input);
        return { events: input.includeExecutionData === false ? items.map(omitExecutionData) : items, nextToken: next };
      }),
    },
  };
}
