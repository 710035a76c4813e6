import {
  DescribeExecutionCommand,
  paginateGetExecutionHistory,
  paginateListExecutions,
  SFNClient,
  StartExecutionCommand,
  StopExecutionCommand,
} from '@aws-sdk/client-sfn';
import { collectItems, getClientConfig, ignoreAwsError } from './sdk.ts';

/** More than the history events of one task with a few retries. */
const HISTORY_PAGE_SIZE = 25;

export function createStepFunctionsApi(region?: string) {
  const client = new SFNClient(getClientConfig(region));

  async function searchHistory<Result>(executionArn: string, parseOutput: (output: unknown) => Result | undefined) {
    const pages = paginateGetExecutionHistory(
      { client, pageSize: HISTORY_PAGE_SIZE },
      { executionArn, reverseOrder: true },
    );
    for await (const { events = [] } of pages)
      for (const { stateExitedEventDetails } of events) {
        const result = parseOutput(JSON.parse(stateExitedEventDetails?.output ?? 'null'));
        if (result) return result;
      }
    return undefined;
  }

  return {
    /** Resolves to undefined if `name` belongs to an execution that has closed or has another input. */
    startExecution: (stateMachineArn: string, name: string, input: object) =>
      client
        .send(new StartExecutionCommand({ stateMachineArn, name, input: JSON.stringify(input) }))
        .then(({ executionArn }) => executionArn, ignoreAwsError('ExecutionAlreadyExists')),

    stopExecution: (executionArn: string, cause: string) =>
      client.send(new StopExecutionCommand({ executionArn, cause })),

    /** The list is eventually consistent, so it may omit an execution that has just started. */
    listRunningArns: (stateMachineArn: string) =>
      collectItems(
        paginateListExecutions({ client, pageSize: 1000 }, { stateMachineArn, statusFilter: 'RUNNING' }),
        (page) => page.executions?.flatMap(({ executionArn }) => executionArn ?? []),
      ),

    describeExecution: (executionArn: string) =>
      client.send(new DescribeExecutionCommand({ executionArn })).catch(ignoreAwsError('ExecutionDoesNotExist')),

    /** The result of `parseOutput` for the latest state output for which it has one. */
    findLatestOutput: <Result>(executionArn: string, parseOutput: (output: unknown) => Result | undefined) =>
      searchHistory(executionArn, parseOutput).catch(ignoreAwsError('ExecutionDoesNotExist')),
  };
}

export type StepFunctionsApi = ReturnType<typeof createStepFunctionsApi>;
