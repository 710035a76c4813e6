// A small stack with one resource of each simulated type, for the simulator's own tests.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { App, CfnOutput, CustomResource, Duration, Stack } from 'aws-cdk-lib';
import { CfnAccessEntry } from 'aws-cdk-lib/aws-eks';
import { Rule } from 'aws-cdk-lib/aws-events';
import { LambdaFunction } from 'aws-cdk-lib/aws-events-targets';
import { PolicyStatement } from 'aws-cdk-lib/aws-iam';
import { Code, Function as Lambda, Runtime } from 'aws-cdk-lib/aws-lambda';
import { DefinitionBody, StateMachine } from 'aws-cdk-lib/aws-stepfunctions';

async function handler(event) {
  if (event.ResponseURL) {
    const body = JSON.stringify({ ...event, Status: 'SUCCESS', PhysicalResourceId: 'sample' });
    await fetch(event.ResponseURL, { method: 'PUT', body });
  }
  if (event.sleepMs) await new Promise((resolve) => setTimeout(resolve, event.sleepMs));
  return event.bytes ? 'x'.repeat(event.bytes) : event;
}

const definition = {
  StartAt: 'Pause',
  States: {
    Pause: { Type: 'Wait', SecondsPath: '$.seconds', Next: 'Echo' },
    Echo: { Type: 'Task', Resource: '${Echo}', End: true },
  },
};

/** Returns the directory of the cloud assembly. `extend` may add to the stack first. */
export function synthesizeSampleStack(directory, extend) {
  const code = join(directory, 'code');
  mkdirSync(code, { recursive: true });
  writeFileSync(join(code, 'index.mjs'), `export ${handler.toString()}`);

  const app = new App({ outdir: join(directory, 'assembly') });
  const stack = new Stack(app, 'Sample');
  const echo = new Lambda(stack, 'Echo', {
    runtime: Runtime.NODEJS_24_X,
    handler: 'index.handler',
    code: Code.fromAsset(code),
    timeout: Duration.seconds(10),
    initialPolicy: [
      new PolicyStatement({
        actions: ['autoscaling:CompleteLifecycleAction', 'autoscaling:DescribeAutoScalingGroups'],
        resources: ['arn:aws:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName/*'],
        conditions: { StringEquals: { 'aws:ResourceTag/team': 'ours' } },
      }),
    ],
  });
  const machine = new StateMachine(stack, 'Machine', {
    definitionBody: DefinitionBody.fromString(JSON.stringify(definition)),
    definitionSubstitutions: { Echo: echo.functionArn },
  });
  echo.grantInvoke(machine);
  new Rule(stack, 'Hooks', {
    eventPattern: { source: ['aws.autoscaling'], detail: { AutoScalingGroupName: [{ prefix: 'our' }] } },
    targets: [new LambdaFunction(echo)],
  });
  new CfnAccessEntry(stack, 'Access', {
    clusterName: 'prod',
    principalArn: echo.role.roleArn,
    kubernetesGroups: ['echo'],
  });
  new CustomResource(stack, 'Setup', { serviceToken: echo.functionArn, resourceType: 'Custom::Setup' });
  new CfnOutput(stack, 'FunctionName', { value: echo.functionName });
  new CfnOutput(stack, 'MachineArn', { value: machine.stateMachineArn });
  extend?.({ stack, echo, machine });
  return app.synth().directory;
}
