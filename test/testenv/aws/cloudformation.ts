// A proxy for moto's CloudFormation. moto receives each template resolved, and stores the stack and its change sets.
// The simulator provisions the resources in dependency order, which moto does not.
//
// A call that changes a stack returns only when the custom resources have answered.
import { isDeepStrictEqual } from 'node:util';
import { parse as parseYaml } from 'yaml';
import { toXml } from './protocols.ts';
import { isCustomResource, resolveTemplate } from './template.ts';

const BOOTSTRAP_STACK = 'CDKToolkit';
const MOTO_RESOURCE_TYPES = new Set([
  'AWS::Events::Rule',
  'AWS::IAM::Policy',
  'AWS::IAM::Role',
  'AWS::Lambda::Function',
  'AWS::Logs::LogGroup',
  'AWS::SNS::Topic',
  'AWS::SQS::Queue',
  'AWS::StepFunctions::StateMachine',
]);

function toMotoResource({ type, properties }) {
  if (!MOTO_RESOURCE_TYPES.has(type))
    return { Type: 'AWS::CloudFormation::WaitConditionHandle', Metadata: { properties } };
  // The VPC's IDs are placeholders, which moto would reject.
  const { VpcConfig: _network, ...Properties } = properties;
  return { Type: type, Properties };
}

const toMotoTemplate = ({ resources, outputs }) => ({
  // So that a change to the outputs alone counts as a change.
  Metadata: { outputs },
  Resources: Object.fromEntries(resources.map((resource) => [resource.logicalId, toMotoResource(resource)])),
});

const parseStackName = (stack) => (stack.startsWith('arn:') ? stack.split('/')[1] : stack);

export function createCloudFormation(cloud) {
  const stacks = new Map();
  const pendingTemplates = new Map();

  async function readTemplate({ TemplateBody, TemplateURL }) {
    const text = TemplateBody ?? (await cloud.moto.readObject(new URL(TemplateURL).pathname)).toString();
    return text.trimStart().startsWith('{') ? JSON.parse(text) : parseYaml(text);
  }

  /** Resolves the request's template, and rewrites the request body for moto. */
  async function prepareTemplate(input, request) {
    if (input.StackName === BOOTSTRAP_STACK) return;
    const template = await readTemplate(input);
    const explicitParameters = (input.Parameters ?? []).filter(({ ParameterValue }) => ParameterValue !== undefined);
    const parameters = Object.fromEntries(
      explicitParameters.map((entry) => [entry.ParameterKey, entry.ParameterValue]),
    );
    const plan = resolveTemplate(template, parseStackName(input.StackName), parameters);
    pendingTemplates.set(parseStackName(input.StackName), { template, ...plan });
    const form = new URLSearchParams(request.body.toString()).entries();
    const otherFields = form.filter(([key]) => !/^(Template(URL|Body)$|Parameters)/.test(key));
    request.body = new URLSearchParams([
      ...otherFields,
      ['TemplateBody', JSON.stringify(toMotoTemplate(plan))],
    ]).toString();
  }

  async function deleteResources(deployedResources, resources) {
    for (const resource of resources.toReversed()) {
      if (isCustomResource(resource.type)) await cloud.customResources.send('Delete', resource);
      if (resource.type === 'AWS::StepFunctions::StateMachine') cloud.stepFunctions.abortExecutions(resource.arn);
      // CloudFormation takes seconds for each resource, so a short invocation ends before its role is deleted.
      if (resource.type === 'AWS::Lambda::Function') await cloud.lambda.waitUntilIdle(resource.name);
      deployedResources.delete(resource.logicalId);
    }
  }

  async function provisionStack(stackName, { template, resources, outputs }) {
    const deployedResources = stacks.get(stackName)?.deployedResources ?? new Map();
    stacks.set(stackName, { template, deployedResources });
    for (const resource of resources) {
      const previous = deployedResources.get(resource.logicalId);
      if (previous && isDeepStrictEqual(previous.properties, resource.properties)) continue;
      if (resource.type === 'AWS::Lambda::Function') await cloud.lambda.install(resource);
      if (isCustomResource(resource.type)) {
        resource.physicalId = await cloud.customResources.send(previous ? 'Update' : 'Create', resource, previous);
        // A new physical ID means replacement.
        if (previous && previous.physicalId !== resource.physicalId)
          await cloud.customResources.send('Delete', previous);
      }
      deployedResources.set(resource.logicalId, resource);
    }
    const desiredIds = new Set(resources.map(({ logicalId }) => logicalId));
    await deleteResources(
      deployedResources,
      [...deployedResources.values()].filter(({ logicalId }) => !desiredIds.has(logicalId)),
    );
    stacks.set(stackName, {
      template,
      outputs,
      deployedResources: new Map([...desiredIds].map((id) => [id, deployedResources.get(id)])),
    });
  }

  async function executeChangeSet({ StackName, ChangeSetName }) {
    const stackName = parseStackName(StackName ?? ChangeSetName);
    if (pendingTemplates.has(stackName)) await provisionStack(stackName, pendingTemplates.get(stackName));
    pendingTemplates.delete(stackName);
  }

  async function deployTemplate(input, request) {
    await prepareTemplate(input, request);
    await executeChangeSet(input);
  }

  // moto has no outputs for a stack that came from a change set.
  const insertOutputs = (xml) =>
    xml.replace(/<StackName>(.*?)<\/StackName>/g, (element, stackName) => {
      const outputs = Object.entries(stacks.get(stackName)?.outputs ?? {});
      const Outputs = outputs.map(([OutputKey, OutputValue]) => ({ OutputKey, OutputValue }));
      return outputs.length ? element + toXml({ Outputs }, 'member') : element;
    });

  return {
    has: (stackName) => stacks.has(stackName),
    /** The deployed resources of `type`, in every stack. */
    resources: (type) =>
      [...stacks.values()].flatMap(({ deployedResources }) =>
        [...deployedResources.values()].filter((resource) => resource.type === type),
      ),
    api: {
      CreateChangeSet: { run: prepareTemplate },
      ExecuteChangeSet: { run: executeChangeSet },
      // The CDK CLI waits for this error after it has deleted a change set.
      DescribeChangeSet: {
        transformResponse: (xml) => xml.replace('<Code>ValidationError<', '<Code>ChangeSetNotFound<'),
      },
      DescribeStacks: { transformResponse: insertOutputs },
      CreateStack: { run: deployTemplate },
      UpdateStack: { run: deployTemplate },
      GetTemplate: {
        run({ StackName }) {
          const stack = StackName && stacks.get(parseStackName(StackName));
          return stack && { TemplateBody: JSON.stringify(stack.template) };
        },
      },
      DeleteStack: {
        async run({ StackName }) {
          const { deployedResources } = stacks.get(parseStackName(StackName)) ?? {};
          if (deployedResources) await deleteResources(deployedResources, [...deployedResources.values()]);
          stacks.delete(parseStackName(StackName));
        },
      },
    },
  };
}
