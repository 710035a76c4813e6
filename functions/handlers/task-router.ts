import { InvalidInputError } from '../api/errors.ts';
import { runWithMigration, type TaskEvent } from '../api/state-migration.ts';
import { invocationProblems } from '../messages/problems/drain.ts';

type Tasks<Context> = Record<string, (input: never, context: Context) => unknown>;

/** Runs the task that the event names. The input is a state that Spillway created, or the task validates it. */
export const routeTask = <Context>(tasks: Tasks<Context>, event: TaskEvent | null, context: Context) =>
  runWithMigration(event ?? {}, ({ task: name, input }) => {
    const task = name !== undefined && Object.hasOwn(tasks, name) ? tasks[name] : undefined;
    if (!task) throw new InvalidInputError(invocationProblems.UnknownTask(name));
    if (task.length > 0 && !input) throw new InvalidInputError(invocationProblems.MissingInput(name));
    return task(input as never, context);
  });
