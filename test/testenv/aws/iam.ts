// Issues credentials for the deployed roles, and authorizes their calls.
import { randomBytes } from 'node:crypto';
import { account, region } from './account.ts';
import { isAllowed } from './policy.ts';
import { AwsError } from './protocols.ts';

// These grant only logging, tracing and network interfaces, none of which goes through the endpoint.
const IRRELEVANT_POLICIES = /:aws:policy\/.*(AWSLambda(Basic|VPCAccess)ExecutionRole|AWSXRayDaemonWriteAccess)$/;
const DENIAL_ERRORS = {
  autoscaling: ['AccessDenied', 403],
  ec2: ['UnauthorizedOperation', 403],
  eks: ['AccessDeniedException', 403],
  lambda: ['AccessDeniedException', 403],
  sns: ['AuthorizationError', 403],
};

/** The target of a call that supports no resource-level permissions. */
export const getWildcardTarget = () => [{ arn: '*' }];

const prefixKeys = (prefix, pairs) => Object.fromEntries(pairs.map(([key, value]) => [`${prefix}/${key}`, value]));

/** A target with the condition keys of its own tags, and of those that the call sets or removes. */
export function buildTaggedTarget(service, arn, tags = {}, requested = []) {
  const requestedPairs = requested.map(({ Key, Value }) => [Key, Value]);
  return {
    arn,
    keys: {
      ...prefixKeys('aws:ResourceTag', Object.entries(tags)),
      ...prefixKeys(`${service}:ResourceTag`, Object.entries(tags)),
      ...prefixKeys('aws:RequestTag', requestedPairs),
      'aws:TagKeys': requested.map(({ Key }) => Key),
    },
  };
}

export function createIam(cloud) {
  const identities = new Map();
  const attachedRoles = new Map();

  function listStatements(roleArn) {
    const role = cloud.stacks.resources('AWS::IAM::Role').find(({ arn }) => arn === roleArn);
    if (!role) return [];
    const { Policies = [], ManagedPolicyArns = [] } = role.properties;
    const policies = ['AWS::IAM::Policy', 'AWS::IAM::ManagedPolicy'].flatMap(cloud.stacks.resources);
    const unknownPolicyArn = ManagedPolicyArns.find(
      (policyArn) => !IRRELEVANT_POLICIES.test(policyArn) && !policies.some(({ arn }) => arn === policyArn),
    );
    if (unknownPolicyArn)
      throw new Error(`The managed policy ${unknownPolicyArn} is not supported by the test environment`);
    const attached = policies
      .filter(({ arn, properties }) => properties.Roles?.includes(role.name) || ManagedPolicyArns.includes(arn))
      .map(({ properties }) => properties);
    return [...Policies, ...attached].flatMap(({ PolicyDocument }) => PolicyDocument.Statement);
  }

  return {
    getIdentity: (accessKeyId) => identities.get(accessKeyId),

    assume(roleArn, functionName) {
      const credentials = {
        accessKeyId: `ASIA${randomBytes(8).toString('hex').toUpperCase()}`,
        secretAccessKey: randomBytes(30).toString('base64'),
        sessionToken: randomBytes(100).toString('base64'),
      };
      identities.set(credentials.accessKeyId, { principal: roleArn, functionName, credentials });
      return credentials;
    },

    /** For a caller with a fixed access key. It gets the permissions of every role attached to it. */
    attachRole(accessKeyId, principal, roleArn) {
      identities.set(accessKeyId, { principal, credentials: {} });
      attachedRoles.set(principal, new Set(attachedRoles.get(principal)).add(roleArn));
    },

    authorize(principal, action, targets) {
      const statements = [...(attachedRoles.get(principal) ?? [principal])].flatMap(listStatements);
      const globalKeys = { 'aws:RequestedRegion': region, 'aws:ResourceAccount': account, 'aws:SecureTransport': true };
      const deniedTarget = targets.find(
        ({ arn, keys }) => !isAllowed(statements, action, arn, { ...globalKeys, ...keys }),
      );
      if (!deniedTarget) return;
      cloud.denied.push({ principal, action, resource: deniedTarget.arn });
      const [code, status] = DENIAL_ERRORS[action.split(':')[0]] ?? ['AccessDeniedException', 400];
      const message = `User: ${principal} is not authorized to perform: ${action} on resource: ${deniedTarget.arn}`;
      throw new AwsError(code, message, status);
    },
  };
}
