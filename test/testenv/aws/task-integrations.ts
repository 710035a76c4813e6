// Runs a Task state's Resource under the state machine's role, and records its history events.
import { formatArn } from './account.ts';
import { buildHistoryEvent } from './execution.ts';
import { AwsError } from './protocols.ts';

const SYNC_RULE_ARN = formatArn('events', 'rule/StepFunctionsGetEventsForStepFunctionsExecutionRule');

/** An error as Retry and Catch see it. */
export class TaskError extends AwsError {}

function authorizeCall(cloud, { machine }, permission, arn, input) {
  const principal = machine.properties.RoleArn;
  const [service, action] = permission.replace('InvokeFunction', 'Invoke').split(':');
  if (input !== undefined) cloud.calls.push({ principal, service, action, input, at: Date.now() });
  cloud.iam.authorize(principal, permission, [{ arn }]);
}

function asTaskError(error, prefix) {
  if (error instanceof TaskError || !(error instanceof AwsError)) return error;
  return new TaskError(`${prefix}.${error.name.replace(/(Exception)?$/, 'Exception')}`, error.message);
}

async function invokeFunction(cloud, execution, resource, payload) {
  const recordEvent = (type, details) => execution.record(buildHistoryEvent(`LambdaFunction${type}`, details));
  recordEvent('Scheduled', { resource, input: JSON.stringify(payload) });
  recordEvent('Started');
  execution.signal.throwIfAborted();
  try {
    authorizeCall(cloud, execution, 'lambda:InvokeFunction', resource, { FunctionName: resource });
    const { result, error } = await cloud.lambda.invoke(resource, payload);
    if (error) throw new TaskError(error.errorType, JSON.stringify(error));
    recordEvent('Succeeded', { output: JSON.stringify(result) });
    return result;
  } catch (cause) {
    const error = asTaskError(cause, 'Lambda');
    recordEvent('Failed', { error: error.name, cause: error.message });
    throw error;
  }
}

function formatChildResult({ arn, stateMachineArn, name, input, output, status, error, cause, startedAt, stoppedAt }) {
  const result = { ExecutionArn: arn, StateMachineArn: stateMachineArn, Name: name, Status: status, Input: input };
  return JSON.stringify({
    ...result,
    Output: output,
    Error: error,
    Cause: cause,
    StartDate: startedAt,
    StopDate: stoppedAt,
  });
}

async function runChildExecution(cloud, execution, parameters) {
  const { StateMachineArn: stateMachineArn, Name: name, Input = {} } = parameters;
  const recordEvent = (type, details) =>
    execution.record(
      buildHistoryEvent(`Task${type}`, { resourceType: 'states', resource: 'startExecution.sync:2', ...details }),
    );
  recordEvent('Scheduled', { parameters: JSON.stringify(parameters) });
  recordEvent('Started');
  execution.signal.throwIfAborted();
  try {
    // Step Functions detects the end of a child execution through a rule that it manages with this role.
    for (const action of ['PutRule', 'PutTargets', 'DescribeRule'])
      authorizeCall(cloud, execution, `events:${action}`, SYNC_RULE_ARN);
    const request = { stateMachineArn, name, input: typeof Input === 'string' ? Input : JSON.stringify(Input) };
    authorizeCall(cloud, execution, 'states:StartExecution', stateMachineArn, request);
    const child = cloud.stepFunctions.start(request);
    recordEvent('Submitted', { output: JSON.stringify({ ExecutionArn: child.summary.arn }) });
    authorizeCall(cloud, execution, 'states:DescribeExecution', child.summary.arn);

    await Promise.race([child.closed, execution.closed]);
    if (child.summary.status === 'RUNNING') {
      authorizeCall(cloud, execution, 'states:StopExecution', child.summary.arn, { executionArn: child.summary.arn });
      child.close('ABORTED', { cause: 'The Task state that started this execution was aborted.' });
    }
    const output = formatChildResult(child.summary);
    if (child.summary.status !== 'SUCCEEDED') throw new TaskError('States.TaskFailed', output);
    recordEvent('Succeeded', { output });
    return JSON.parse(output);
  } catch (cause) {
    const error = asTaskError(cause, 'StepFunctions');
    recordEvent('Failed', { error: error.name, cause: error.message });
    throw error;
  }
}

export function runTask(cloud, execution, resource, input) {
  if (resource.startsWith('arn:aws:lambda:')) return invokeFunction(cloud, execution, resource, input);
  if (resource === 'arn:aws:states:::states:startExecution.sync:2') return runChildExecution(cloud, execution, input);
  throw new Error(`The task resource ${resource} is not supported by the test environment`);
}
