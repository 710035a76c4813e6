// The default event bus: delivers events through the deployed rules, if the target's resource policy allows it.
import { randomUUID } from 'node:crypto';
import { account, formatArn, region } from './account.ts';
import { matchesPattern } from './event-pattern.ts';
import { createInterceptors } from './interceptors.ts';
import { formatFunctionArn } from './lambda.ts';
import { isAllowed } from './policy.ts';
import { AwsError } from './protocols.ts';
import { matchesWildcard } from './wildcard.ts';

const PRINCIPAL = 'events.amazonaws.com';
const ENTRY_LIMIT_BYTES = 256 * 1024;

const addEnvelope = (event) => ({
  version: '0',
  id: randomUUID(),
  account,
  time: new Date().toISOString().replace(/\.\d+/, ''),
  region,
  resources: [],
  ...JSON.parse(JSON.stringify(event)),
});

const getValueAtPath = (path, event) => (path.match(/[^$.[\]]+/g) ?? []).reduce((parent, key) => parent?.[key], event);

function applyInputTransformer({ InputPathsMap = {}, InputTemplate }, event) {
  const text = InputTemplate.replace(/<([\w.-]+)>/g, (placeholder, name, offset) => {
    if (!(name in InputPathsMap)) return placeholder;
    const value = getValueAtPath(InputPathsMap[name], event) ?? '';
    const isQuoted = InputTemplate.slice(0, offset).replace(/\\./g, '').split('"').length % 2 === 0;
    if (!isQuoted) return JSON.stringify(value);
    return typeof value === 'string' ? JSON.stringify(value).slice(1, -1) : JSON.stringify(value).replaceAll('"', '');
  });
  return JSON.parse(text);
}

function buildTargetInput({ Input, InputPath, InputTransformer }, event) {
  if (Input !== undefined) return JSON.parse(Input);
  if (InputTransformer) return applyInputTransformer(InputTransformer, event);
  return InputPath ? getValueAtPath(InputPath, event) : event;
}

export function createEventBridge(cloud) {
  const all = [];
  const interceptors = createInterceptors();
  const listProperties = (type) => cloud.stacks.resources(type).map(({ properties }) => properties);
  const listRules = () => cloud.stacks.resources('AWS::Events::Rule');
  const getRuleState = (rule) => rule.stateOverride ?? rule.properties.State ?? 'ENABLED';
  const listEnabledRules = () => listRules().filter((rule) => getRuleState(rule) !== 'DISABLED');

  const canInvoke = (rule, arn) =>
    listProperties('AWS::Lambda::Permission').some(
      ({ Action, FunctionName, Principal, SourceArn = '*' }) =>
        Principal === PRINCIPAL &&
        formatFunctionArn(FunctionName) === arn &&
        matchesWildcard(Action, 'lambda:InvokeFunction') &&
        matchesWildcard(SourceArn, rule.arn),
    );

  function canPublish(rule, arn) {
    const statements = listProperties('AWS::SNS::TopicPolicy')
      .filter(({ Topics }) => Topics.includes(arn))
      .flatMap(({ PolicyDocument }) => PolicyDocument.Statement)
      .filter(({ Principal }) => Principal === '*' || [Principal.Service].flat().includes(PRINCIPAL));
    const keys = { 'aws:SecureTransport': true, 'aws:SourceAccount': account, 'aws:SourceArn': rule.arn };
    return isAllowed(statements, 'sns:Publish', arn, keys);
  }

  function deliverEvent(rule, target, event) {
    const service = target.Arn.split(':')[2];
    const input = buildTargetInput(target, event);
    const recordDenial = (action) => void cloud.denied.push({ principal: rule.arn, action, resource: target.Arn });
    if (service === 'lambda') {
      return canInvoke(rule, target.Arn)
        ? cloud.lambda.enqueue(target.Arn, input)
        : recordDenial('lambda:InvokeFunction');
    }
    if (service !== 'sns') throw new Error(`Rule targets in ${service} are not supported by the test environment`);
    if (target.RoleArn) cloud.iam.authorize(target.RoleArn, 'sns:Publish', [{ arn: target.Arn }]);
    else if (!canPublish(rule, target.Arn)) return recordDenial('sns:Publish');
    cloud.notifications.push({ topic: target.Arn, message: typeof input === 'string' ? input : JSON.stringify(input) });
  }

  async function invokeTargets(rules, getEvent) {
    const deliveries = rules.flatMap((rule) =>
      (rule.properties.Targets ?? []).map((target) => deliverEvent(rule, target, getEvent(rule))),
    );
    return (await Promise.all(deliveries)).filter(Boolean);
  }

  function routeEvent(event) {
    const matchesRule = ({ properties }) => properties.EventPattern && matchesPattern(properties.EventPattern, event);
    return invokeTargets(listEnabledRules().filter(matchesRule), () => event);
  }

  /** Fills in the envelope, and resolves to the invocations that the event caused without delay. */
  async function emitEvent(partial) {
    const event = addEnvelope(partial);
    all.push(event);
    const fault = await interceptors.getFault(event);
    if (fault === 'drop') return [];
    if (fault === 'duplicate') return (await Promise.all([routeEvent(event), routeEvent(event)])).flat();
    if (!fault) return routeEvent(event);
    cloud.background.schedule(fault.delayMs, () => routeEvent(event));
    return [];
  }

  const publishEvent = (event) => void cloud.background.start(() => emitEvent(event));

  function putEvent({ Source, DetailType, Detail, Resources = [], EventBusName = 'default' }) {
    if (!/(^|\/)default$/.test(EventBusName)) throw new Error('Only the default event bus is simulated');
    if (!Source || !DetailType || !Detail) return { ErrorCode: 'InvalidArgument', ErrorMessage: 'A field is missing.' };
    if (Source.startsWith('aws.')) {
      return { ErrorCode: 'NotAuthorizedForSourceException', ErrorMessage: 'Not authorized for the source.' };
    }
    const id = randomUUID();
    publishEvent({ id, source: Source, 'detail-type': DetailType, resources: Resources, detail: JSON.parse(Detail) });
    return { EventId: id };
  }

  const defineRuleOperation = (apply) => ({
    targets: ({ Name }) => [{ arn: formatArn('events', `rule/${Name}`) }],
    run({ Name }) {
      const rule = listRules().find(({ name }) => name === Name);
      if (!rule) throw new AwsError('ResourceNotFoundException', `Rule ${Name} does not exist on EventBus default.`);
      return apply(rule);
    },
  });
  const defineStateChange = (state) =>
    defineRuleOperation((rule) => {
      rule.stateOverride = state;
      return {};
    });

  return {
    controls: { all, emit: emitEvent, intercept: interceptors.add },
    publishEvent,
    /** Fires every enabled schedule once, and resolves to the invocations. */
    runScheduledRules: () =>
      invokeTargets(
        listEnabledRules().filter(({ properties }) => properties.ScheduleExpression),
        ({ arn }) =>
          addEnvelope({ source: 'aws.events', 'detail-type': 'Scheduled Event', resources: [arn], detail: {} }),
      ),
    reset() {
      all.length = 0;
      interceptors.clear();
      for (const rule of listRules()) rule.stateOverride = undefined;
    },
    api: {
      PutEvents: {
        targets: ({ Entries }) =>
          Entries.map(({ Source, DetailType, EventBusName = 'default' }) => ({
            arn: EventBusName.startsWith('arn:') ? EventBusName : formatArn('events', `event-bus/${EventBusName}`),
            keys: { 'events:source': Source, 'events:detail-type': DetailType },
          })),
        run({ Entries }) {
          if (Entries.length < 1 || Entries.length > 10 || JSON.stringify(Entries).length > ENTRY_LIMIT_BYTES) {
            throw new AwsError('ValidationException', 'Entries must number 1 to 10, and total at most 256 KB.');
          }
          const results = Entries.map(putEvent);
          return { Entries: results, FailedEntryCount: results.filter(({ ErrorCode }) => ErrorCode).length };
        },
      },
      DisableRule: defineStateChange('DISABLED'),
      EnableRule: defineStateChange('ENABLED'),
      DescribeRule: defineRuleOperation((rule) => ({
        Name: rule.name,
        Arn: rule.arn,
        State: getRuleState(rule),
        EventPattern: JSON.stringify(rule.properties.EventPattern),
        ScheduleExpression: rule.properties.ScheduleExpression,
      })),
    },
  };
}
