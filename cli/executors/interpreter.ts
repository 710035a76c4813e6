import { StateMachine } from 'aws-local-stepfunctions';
import type { TaskEvent } from '../../functions/api/state-migration.ts';

interface State {
  Type: string;
  Resource?: string;
  Catch?: unknown;
  ItemProcessor?: Definition;
}

export interface Definition {
  States: Record<string, State>;
}

export interface TaskResources {
  invokeCluster(event: TaskEvent): Promise<unknown>;
  invokeControl(event: TaskEvent): Promise<unknown>;
  runChild(parameters: never): Promise<unknown>;
}

const listStates = ({ States }: Definition): [name: string, state: State][] =>
  Object.entries(States).flatMap((entry) => [
    entry,
    ...(entry[1].ItemProcessor ? listStates(entry[1].ItemProcessor) : []),
  ]);

function createTaskHandler({ Resource, Catch }: State, resources: TaskResources) {
  const functions: Record<string, TaskResources['invokeCluster']> = {
    '${ClusterFunction}': resources.invokeCluster,
    '${ControlFunction}': resources.invokeControl,
  };
  const invoke = functions[Resource ?? ''] ?? resources.runChild;
  return async (event: never) => {
    try {
      // As in Step Functions, only JSON passes between states.
      return JSON.parse(JSON.stringify(await invoke(event)));
    } catch (error) {
      // The long retries are for throttled or inactive Lambda functions. In process they would only delay the error.
      throw Object.assign(error as Error, { isRetryable: Catch !== undefined });
    }
  };
}

/** Runs an ASL definition in this process. The caller replaces some Wait states with sleeps that a signal can end. */
export async function runStateMachine(
  definition: Definition,
  id: string,
  input: object,
  resources: TaskResources,
  skipsWait: (name: string) => boolean,
): Promise<void> {
  const states = listStates(definition);
  const tasks = states.filter(([, { Type }]) => Type === 'Task');
  const skippedWaits = states.filter(([name, { Type }]) => Type === 'Wait' && skipsWait(name));
  const machine = new StateMachine(definition as never, { validationOptions: { noValidate: true } });
  const { result } = machine.run(input as never, {
    context: { Execution: { Id: id } },
    overrides: {
      taskResourceLocalHandlers: Object.fromEntries(
        tasks.map(([name, state]) => [name, createTaskHandler(state, resources)]),
      ) as never,
      waitTimeOverrides: Object.fromEntries(skippedWaits.map(([name]) => [name, 0])),
    },
  });
  await result.catch((error: Error) => Promise.reject(error.cause ?? error));
}
