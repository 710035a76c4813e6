// Resolves a CloudFormation template. moto supports neither DefinitionSubstitutions nor most attributes.
import { hash } from 'node:crypto';
import { account, formatArn, region, zones } from './account.ts';
import { AwsError } from './protocols.ts';

// For each type: the property that names it, its ARN, and what Ref returns when that is not the name.
const NAMED_TYPES = {
  'AWS::CloudWatch::Alarm': ['AlarmName', (name) => formatArn('cloudwatch', `alarm:${name}`)],
  'AWS::Events::Rule': ['Name', (name) => formatArn('events', `rule/${name}`)],
  'AWS::IAM::ManagedPolicy': ['ManagedPolicyName', (name) => formatArn('iam', `policy/${name}`), 'arn'],
  'AWS::IAM::Role': ['RoleName', (name, { Path = '/' }) => formatArn('iam', `role${Path}${name}`)],
  'AWS::Lambda::Function': ['FunctionName', (name) => formatArn('lambda', `function:${name}`)],
  'AWS::Logs::LogGroup': ['LogGroupName', (name) => formatArn('logs', `log-group:${name}:*`)],
  'AWS::SNS::Topic': ['TopicName', (name) => formatArn('sns', name), 'arn'],
  'AWS::SQS::Queue': ['QueueName', (name) => formatArn('sqs', name)],
  'AWS::StepFunctions::StateMachine': [
    'StateMachineName',
    (name) => formatArn('states', `stateMachine:${name}`),
    'arn',
  ],
};

export const isCustomResource = (type) => type.startsWith('Custom::') || type === 'AWS::CloudFormation::CustomResource';
const createValidationError = (message) => new AwsError('ValidationError', message);

function substituteDefinition({ DefinitionString, Definition, DefinitionSubstitutions = {}, ...properties }) {
  const text = DefinitionString ?? JSON.stringify(Definition);
  if (!text) throw new Error('Only inline state machine definitions are supported');
  const substituted = text.replace(/\$\{([^}]+)\}/g, (_placeholder, key) => {
    if (!(key in DefinitionSubstitutions))
      throw createValidationError(`DefinitionSubstitutions has no value for ${key}`);
    return DefinitionSubstitutions[key];
  });
  return { ...properties, DefinitionString: substituted };
}

/**
 * Returns the outputs, and the resources in creation order. Custom resources are created as early as their
 * dependencies allow, and so are deleted as late, which exposes a missing dependency.
 */
export function resolveTemplate(template, stackName, parameters = {}) {
  const stackId = formatArn('cloudformation', `stack/${stackName}/00000000-0000-4000-8000-000000000000`);
  const values = {
    ...Object.fromEntries(Object.entries(template.Parameters ?? {}).map(([name, { Default }]) => [name, Default])),
    ...parameters,
    'AWS::AccountId': account,
    'AWS::NoValue': undefined,
    'AWS::Partition': 'aws',
    'AWS::Region': region,
    'AWS::StackId': stackId,
    'AWS::StackName': stackName,
    'AWS::URLSuffix': 'amazonaws.com',
  };
  const resources = new Map();
  const visitedIds = new Set();
  const evaluateCondition = (condition) => condition === undefined || resolveValue(template.Conditions[condition]);
  const resolveRef = (name) => (name in values ? values[name] : getReferencedResource(name).ref);

  function getReferencedResource(logicalId) {
    const resource = resolveResource(logicalId);
    if (isCustomResource(resource.type))
      throw new Error(`References to the custom resource ${logicalId} are not supported`);
    return resource;
  }

  function resolveAttribute(logicalId, name) {
    const resource = getReferencedResource(logicalId);
    if (name.endsWith('Arn') && resource.arn) return resource.arn;
    if (name.endsWith('Name') || name.endsWith('Id')) return resource.name;
    throw new Error(`The attribute ${name} of ${resource.type} is not supported by the test environment`);
  }

  function substituteVariables(argument) {
    const [text, variables = {}] = [argument].flat();
    return text.replace(/\$\{([^}]+)\}/g, (_placeholder, key) => {
      if (key.startsWith('!')) return `\${${key.slice(1)}}`;
      return variables[key] ?? (key.includes('.') ? resolveAttribute(...key.split('.')) : resolveRef(key));
    });
  }

  const intrinsics = {
    Ref: resolveRef,
    'Fn::And': (terms) => terms.every(Boolean),
    'Fn::Base64': (text) => Buffer.from(text).toString('base64'),
    'Fn::Equals': ([left, right]) => String(left) === String(right),
    'Fn::FindInMap': ([map, outer, inner]) => template.Mappings[map][outer][inner],
    'Fn::GetAtt': (path) => resolveAttribute(...path),
    'Fn::GetAZs': () => zones,
    'Fn::Join': ([separator, parts]) => parts.join(separator),
    'Fn::Not': ([term]) => !term,
    'Fn::Or': (terms) => terms.some(Boolean),
    'Fn::Select': ([index, list]) => list[index],
    'Fn::Split': ([separator, text]) => text.split(separator),
    'Fn::Sub': substituteVariables,
  };

  function resolveValue(node) {
    if (Array.isArray(node)) return node.map(resolveValue).filter((item) => item !== undefined);
    if (node === null || typeof node !== 'object') return node;
    const entries = Object.entries(node);
    const [key, argument] = entries.length === 1 ? entries[0] : [''];
    if (key === 'Fn::If') return resolveValue(argument[evaluateCondition(argument[0]) ? 1 : 2]);
    if (key === 'Condition' && typeof argument === 'string') return evaluateCondition(argument);
    if (Object.hasOwn(intrinsics, key)) return intrinsics[key](resolveValue(argument));
    if (key.startsWith('Fn::')) throw new Error(`${key} is not supported by the test environment`);
    return Object.fromEntries(entries.map(([name, value]) => [name, resolveValue(value)]));
  }

  function resolveResource(logicalId) {
    if (resources.has(logicalId)) return resources.get(logicalId);
    if (!template.Resources[logicalId]) throw createValidationError(`Unresolved resource dependencies [${logicalId}]`);
    if (visitedIds.has(logicalId)) throw createValidationError(`Circular dependency between resources: [${logicalId}]`);
    visitedIds.add(logicalId);
    const { Type: type, Properties = {}, DependsOn = [] } = template.Resources[logicalId];
    for (const dependency of [DependsOn].flat()) resolveResource(dependency);
    let properties = resolveValue(Properties);
    if (type === 'AWS::StepFunctions::StateMachine') properties = substituteDefinition(properties);

    const [nameProperty, formatResourceArn, refKind] = NAMED_TYPES[type] ?? [];
    const generated = `${`${stackName}-${logicalId}`.slice(0, 51)}-${hash('sha1', stackName + logicalId).slice(0, 12)}`;
    const name = nameProperty ? (properties[nameProperty] ??= generated) : generated;
    const arn = formatResourceArn?.(name, properties);
    resources.set(logicalId, { stackId, logicalId, type, properties, name, arn, ref: refKind ? arn : name });
    return resources.get(logicalId);
  }

  const enabledResources = Object.entries(template.Resources).filter(([, { Condition }]) =>
    evaluateCondition(Condition),
  );
  for (const [logicalId] of [...enabledResources.filter(([, { Type }]) => isCustomResource(Type)), ...enabledResources])
    resolveResource(logicalId);
  const outputs = Object.entries(template.Outputs ?? {})
    .filter(([, { Condition }]) => evaluateCondition(Condition))
    .map(([key, { Value }]) => [key, resolveValue(Value)]);
  return { resources: [...resources.values()], outputs: Object.fromEntries(outputs) };
}
