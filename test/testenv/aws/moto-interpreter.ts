// Runs a deployed definition in moto's interpreter, and copies its history. moto sends Lambda tasks to the endpoint.
import { setTimeout as sleep } from 'node:timers/promises';
import { localInterpreter } from './local-interpreter.ts';

const POLL_INTERVAL_MS = 200;
// The key that moto signs every task with, whatever the machine's role.
const MOTO_ACCESS_KEY = 'ak';
const STATUS_BY_EVENT_TYPE = {
  ExecutionSucceeded: 'SUCCEEDED',
  ExecutionFailed: 'FAILED',
  ExecutionAborted: 'ABORTED',
  ExecutionTimedOut: 'TIMED_OUT',
};

export function createMotoInterpreter(cloud) {
  const callStepFunctions = (action, input) => cloud.moto.callJson('states', `AWSStepFunctions.${action}`, input);
  const creations = new WeakMap();

  // The interpreter has a store of its own, which moto's CloudFormation does not write to.
  async function createStateMachine({ arn, name, properties }) {
    await cloud.moto.configure({ stepfunctions: { execute_state_machine: true } });
    await callStepFunctions('DeleteStateMachine', { stateMachineArn: arn });
    await callStepFunctions('CreateStateMachine', {
      name,
      definition: properties.DefinitionString,
      roleArn: properties.RoleArn,
    });
  }

  return async (execution) => {
    const { machine, summary, signal } = execution;
    // moto cannot start nested executions. A parent runs locally, and its children on moto.
    if (machine.properties.DefinitionString.includes(':states:startExecution'))
      return localInterpreter(cloud)(execution);
    if (!creations.has(machine)) creations.set(machine, createStateMachine(machine));
    await creations.get(machine);
    cloud.iam.attachRole(MOTO_ACCESS_KEY, 'moto-interpreter', machine.properties.RoleArn);
    const { executionArn } = await callStepFunctions('StartExecution', {
      stateMachineArn: machine.arn,
      name: summary.name,
      input: execution.inputText,
    });

    // The execution has recorded its own start.
    for (let copiedCount = 1; !signal.aborted; await sleep(POLL_INTERVAL_MS)) {
      const { events } = await callStepFunctions('GetExecutionHistory', { executionArn });
      for (const event of events.slice(copiedCount)) {
        copiedCount++;
        if (!STATUS_BY_EVENT_TYPE[event.type]) {
          execution.record({ ...event, timestamp: new Date() });
          continue;
        }
        const { output, error, cause } =
          event.executionSucceededEventDetails ?? event.executionFailedEventDetails ?? {};
        return execution.close(STATUS_BY_EVENT_TYPE[event.type], {
          output: output && JSON.parse(output),
          error,
          cause,
        });
      }
    }
    await callStepFunctions('StopExecution', { executionArn });
  };
}
