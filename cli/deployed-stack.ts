import { mapValues, once } from 'es-toolkit';
import pMap from 'p-map';
import type { Drain } from '../functions/api/drain-state.ts';
import { getErrorMessage, InvalidInputError, RefusedError } from '../functions/api/errors.ts';
import type { Rollout } from '../functions/api/rollout-state.ts';
import { OUTPUT_KEYS } from '../functions/api/settings.ts';
import { parseExecutionState } from '../functions/api/state-migration.ts';
import { getStackOutputs } from '../functions/aws/cloudformation.ts';
import { createStepFunctionsApi } from '../functions/aws/step-functions.ts';
import { stackProblems } from '../functions/messages/problems/cli.ts';

const READ_CONCURRENCY = 8;

async function readOutputs(name: string, region?: string) {
  const outputs = await getStackOutputs(name, region).catch((error: unknown) => {
    throw new RefusedError(stackProblems.StackUnreadable(name, getErrorMessage(error)));
  });
  if (!outputs) throw new InvalidInputError(stackProblems.StackNotFound(name));
  return mapValues(OUTPUT_KEYS, (key) => {
    const matches = outputs.filter(({ OutputKey }) => OutputKey?.includes(key));
    const value = matches[0]?.OutputValue;
    if (!value || matches.length > 1) throw new InvalidInputError(stackProblems.NotOneSpillway(name, matches.length));
    return value;
  });
}

/** A deployed Spillway, which the CLI uses with only AWS credentials. */
export async function findDeployedStack(name: string, region?: string) {
  const outputs = await readOutputs(name, region);
  const stepFunctions = createStepFunctionsApi(region);
  const readState = async <State extends Drain | Rollout>(arn: string) =>
    (await stepFunctions.findLatestOutput(arn, parseExecutionState)) as State | undefined;
  async function listStates<State extends Drain | Rollout>(stateMachineArn: string): Promise<State[]> {
    const arns = await stepFunctions.listRunningArns(stateMachineArn);
    const states = await pMap(arns, (arn) => readState<State>(arn), { concurrency: READ_CONCURRENCY });
    return states.flatMap((state) => state ?? []);
  }
  return {
    ...outputs,
    name,
    region,
    stepFunctions,
    readState,
    getAccount: once(async () => (await import('../functions/aws/account.ts')).createAccountApi(region)),
    listDrains: () => listStates<Drain>(outputs.drainMachineArn),
    listRollouts: () => listStates<Rollout>(outputs.rolloutMachineArn),
  };
}

export type DeployedStack = Awaited<ReturnType<typeof findDeployedStack>>;
