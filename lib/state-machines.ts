import { ArnFormat, Stack, Validations } from 'aws-cdk-lib';
import * as iam from 'aws-cdk-lib/aws-iam';
import type { IFunction } from 'aws-cdk-lib/aws-lambda';
import { DefinitionBody, StateMachine } from 'aws-cdk-lib/aws-stepfunctions';
import type { Construct } from 'constructs';
import { mapValues } from 'es-toolkit';
import drainDefinition from '../statemachine/drain.asl.json' with { type: 'json' };
import recoveryDefinition from '../statemachine/recovery.asl.json' with { type: 'json' };
import rolloutDefinition from '../statemachine/rollout.asl.json' with { type: 'json' };

/** The state machines have explicit names, so that `control` can have their ARNs without a dependency cycle. */
export function formatMachineArns(scope: Construct, name: string) {
  const formatArn = (resource: string, resourceName: string) =>
    Stack.of(scope).formatArn({ service: 'states', resource, resourceName, arnFormat: ArnFormat.COLON_RESOURCE_NAME });
  return { name, machineArn: formatArn('stateMachine', name), executionsArn: formatArn('execution', `${name}:*`) };
}

export type MachineArns = ReturnType<typeof formatMachineArns>;

export function createStateMachines(
  scope: Construct,
  arns: Record<'drain' | 'rollout' | 'recovery', MachineArns>,
  cluster: IFunction,
  control: IFunction,
) {
  const stack = Stack.of(scope);
  const createMachine = (
    id: string,
    { name }: MachineArns,
    definition: object,
    functions: Record<string, IFunction>,
    substitutions: Record<string, string> = {},
  ) => {
    const machine = new StateMachine(scope, id, {
      stateMachineName: name,
      // cfn-lint accepts a substitution for a whole ARN, but not for a part of one.
      definitionBody: DefinitionBody.fromString(JSON.stringify(definition).replaceAll('${Partition}', stack.partition)),
      definitionSubstitutions: {
        ...mapValues(functions, ({ functionArn }) => functionArn),
        ...substitutions,
      },
    });
    machine.addToRolePolicy(
      new iam.PolicyStatement({
        actions: ['lambda:InvokeFunction'],
        resources: Object.values(functions).map(({ functionArn }) => functionArn),
      }),
    );
    Validations.of(machine).acknowledge(
      {
        id: 'AwsSolutions-SF1',
        reason: 'Standard executions keep their whole history, and the functions log each result.',
      },
      { id: 'AwsSolutions-SF2', reason: 'A drain is one loop over two functions, which a trace would not explain.' },
    );
    return machine;
  };

  const functions = { ClusterFunction: cluster, ControlFunction: control };
  createMachine('RecoveryMachine', arns.recovery, recoveryDefinition, { ControlFunction: control });
  const drain = createMachine('DrainMachine', arns.drain, drainDefinition, functions);
  const rollout = createMachine('RolloutMachine', arns.rollout, rolloutDefinition, functions, {
    DrainMachine: drain.stateMachineArn,
  });
  // Step Functions monitors a child execution through this managed rule.
  const managedRule = stack.formatArn({
    service: 'events',
    resource: 'rule',
    resourceName: 'StepFunctionsGetEventsForStepFunctionsExecutionRule',
  });
  for (const [actions, resource] of [
    [['states:StartExecution'], drain.stateMachineArn],
    [['states:DescribeExecution', 'states:StopExecution'], arns.drain.executionsArn],
    [['events:PutRule', 'events:PutTargets', 'events:DescribeRule'], managedRule],
  ] satisfies [string[], string][])
    rollout.addToRolePolicy(new iam.PolicyStatement({ actions, resources: [resource] }));
  Validations.of(rollout.role).acknowledge({
    id: 'AwsSolutions-IAM5',
    reason: "The wildcard matches the drain state machine's executions.",
  });
  return { drain, rollout };
}
